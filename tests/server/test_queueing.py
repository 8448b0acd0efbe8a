"""Who waits for whom, and what a request is told when it cannot be served."""

import json

from raw_http import ENDLESS, LONG_CONTEXT, exchange, start_endless_stream, wait_until


def decisions(count):
    questions = {f"q{at}": {"type": "noul", "instructions": f"Is {at} odd?"} for at in range(count)}
    return {"state": "Some numbers.", "questions": questions}


def waiting_in(server, query=""):
    return server.ok(f"/status{query}")["scheduler"]["waiting"]


def test_a_request_does_not_wait_for_all_the_questions_before_it(serve):
    server = serve("-np", 1, "-ub", 64, *LONG_CONTEXT)
    blocker = start_endless_stream(server)
    asked = server.send("/v1/systemone", decisions(40))
    wait_until(lambda: waiting_in(server) > 0)
    later = server.send("/completion", ENDLESS | {"stream": True}).getresponse()
    blocker.close()

    # It never gives up the only place, so the count stands still from its first token.
    while not later.readline().startswith(b"data: "):
        pass
    assert 0 < server.ok("/status")["requests"]["finished"] <= 8  # Two turns of four.
    later.close()

    answers = json.load(asked.getresponse())["answers"]
    assert list(answers) == [f"q{at}" for at in range(40)]
    last = decisions(40)["questions"]["q39"]
    alone = server.ok("/v1/systemone", decisions(0) | {"questions": {"q39": last}})["answers"]
    assert answers["q39"]["noul"] == alone["q39"]["noul"]
    assert ["option_mass" in answer for answer in answers.values()] == [True] + [False] * 39


def test_a_routes_own_503_says_when_to_try_again(serve, generated_model, tmp_path):
    preset = tmp_path / "models.ini"
    preset.write_text(f"[a]\nmodel = {generated_model()}\nstop-timeout = 0")
    router = serve("--models-preset", preset, "-np", 1, *LONG_CONTEXT, model=False)
    running = router.send("/completion?model=a", ENDLESS | {"stream": True}).getresponse()
    assert running.readline().startswith(b"data: ")
    busy = exchange(router, "GET", "/slots?model=a&fail_on_no_slot=1")
    assert (busy.status, busy.getheader("Retry-After")) == (503, "1")

    asked = router.send("/v1/systemone?model=a", decisions(200))
    wait_until(lambda: waiting_in(router, "?model=a") > 0)
    router.ok("/models/unload", {"model": "a"})
    ended = asked.getresponse()
    assert (ended.status, ended.getheader("Retry-After")) == (503, "1")
    assert "unloaded the model" in json.load(ended)["error"]["message"]
    running.close()
