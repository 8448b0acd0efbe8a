"""Under another `cache_salt` a request reuses and learns nothing, on any path."""

import pytest
from saved_states import HYBRID, KVARN4, complete, prompt_of, shut_down

SECRET = "The key lies under the ninth stair. " * 8
MESSAGES = [{"role": "user", "content": SECRET}]
QUESTIONS = {"q": {"type": "noul", "instructions": "Is it safe?"}}
REQUESTS = {
    "/completion": {"prompt": SECRET, "n_predict": 1},
    "/v1/completions": {"prompt": SECRET, "max_tokens": 1},
    "/v1/chat/completions": {"messages": MESSAGES, "max_tokens": 1, "n": 2},
    "/v1/messages": {"messages": MESSAGES, "max_tokens": 1},
    "/v1/responses": {"input": SECRET, "max_output_tokens": 1},
    "/v1/systemone": {"state": SECRET, "questions": QUESTIONS},
}


def reused_tokens(reply):
    if "timings" in reply:
        return reply["timings"]["cache_n"]
    usage = reply["usage"]
    return usage.get("input_tokens_details", {}).get(
        "cached_tokens", usage.get("cache_read_input_tokens")
    )


@pytest.fixture(scope="module", params=["one model", "router"])
def server(request, serve, generated_model, tmp_path_factory):
    if request.param == "one model":
        return serve(*KVARN4, model=generated_model(HYBRID))
    folder = tmp_path_factory.mktemp("models")
    (folder / "tiny.gguf").symlink_to(generated_model())
    return serve("-c", 2048, "--models-dir", folder, model=False)


@pytest.mark.parametrize("route", REQUESTS)
def test_each_route_reuses_only_within_a_salt(server, route):
    def reused(salt):
        body = REQUESTS[route] | {"model": "tiny", "id_slot": 0, "cache_salt": f"{route} {salt}"}
        return reused_tokens(server.ok(route, body))

    assert [reused(salt) > 0 for salt in "abab"] == [False, False, True, True]


def test_a_miss_does_not_tell_how_near_a_guess_came(serve):
    server = serve("-c", 2048)

    def observe(guess, salt):
        before = server.ok("/status")
        timings = server.ok("/completion", {"prompt": guess, "n_predict": 1, "cache_salt": salt})
        after = server.ok("/status")
        counts = {
            name: after[group][name] - before[group][name]
            for group in ["state", "cache", "admission"]
            for name in after[group]
            if name != "hit_rate"
        }
        return counts, {name: it for name, it in timings["timings"].items() if "cache" in name}

    secret = prompt_of(1)
    observe(secret, "owner")
    wrong = observe(prompt_of(2), "first")
    assert observe(secret, "second") == wrong
    assert observe(secret[:300] + prompt_of(3, 300), "third") == wrong
    assert observe(secret, "owner") != wrong


def test_the_disk_shares_no_file_between_salts(serve, generated_model, tmp_path):
    def run(salt):
        flags = (*KVARN4, "--cache-dir", tmp_path / "cache")
        server = serve(*flags, model=generated_model(HYBRID), env={"XDG_CACHE_HOME": tmp_path})
        reused = complete(server, prompt_of(1), cache_salt=salt)[0]
        shut_down(server)
        return reused > 0, len(list(tmp_path.rglob("*.page")))

    _, pages = run("a")
    assert pages > 0
    assert [run("b"), run("a")] == [(False, 2 * pages), (True, 2 * pages)]


def test_a_slot_file_restores_under_its_own_salt(serve, tmp_path):
    server = serve("-c", 2048, "--slot-save-path", tmp_path, env={"XDG_CACHE_HOME": tmp_path})
    complete(server, prompt_of(1), cache_salt="owner", id_slot=0)
    for action in ["save", "erase", "restore"]:
        server.ok(f"/slots/0?action={action}", {"filename": "slot", "cache_salt": "other"})
    reused = [complete(server, prompt_of(1), cache_salt=salt)[0] for salt in ["other", "", "owner"]]
    assert reused == [0, 0, 599]


def test_the_shared_ngram_table_drafts_only_within_a_salt(serve):
    server = serve("-c", 2048, "--spec-type", "ngram-mod", "--spec-dm-controller", "off")
    secret = prompt_of(1)
    complete(server, secret, cache_salt="owner")

    def drafted(salt):
        body = {"prompt": secret[:300], "n_predict": 8, "ignore_eos": True, "cache_salt": salt}
        # The first token is sampled before any draft, so it has to be the secret's next.
        body["logit_bias"] = {str(secret[300]): 100}
        return server.ok("/completion", body)["timings"].get("draft_n", 0) > 0

    assert [drafted(salt) for salt in ["other", "", "owner"]] == [False, False, True]


def test_no_route_that_reports_shows_a_salt_or_a_prompt(serve):
    server = serve("-c", 2048, "--metrics")
    server.ok("/v1/chat/completions", REQUESTS["/v1/chat/completions"] | {"cache_salt": "pepper"})
    paths = [route[4:] for route in server.ok("/")["routes"] if route.startswith("GET ")]
    assert {"/status", "/slots", "/metrics", "/props"} <= set(paths)
    pages = [server.send(path).getresponse().read() for path in paths]
    for page in [*pages, server.log().encode()]:
        assert b"pepper" not in page and b"ninth stair" not in page
