"""Routes, their fields, their streams and the metrics stay, and go on meaning what they did."""

import json
import re
from contextlib import closing

import pytest
from exchanges import EXCHANGES, HI, SAYS
from pins import MODEL, check, flatten, flatten_stream

# What is the server's own choice.
CHOSEN = r" id_slot|sequence_number|^speculation|^warning|^message$|^chat_template"


@pytest.fixture(scope="module", name="server")
def server_fixture(serve, tmp_path_factory):
    folder = tmp_path_factory.mktemp("states")
    flags = ["--slot-save-path", folder, "--cache-dir", folder, "--metrics"]
    return serve("-c", 2048, "-a", "tiny", *flags, model=MODEL)


def fields_of(server, path, body=None):
    with closing(server.send(path, body)) as connection:
        response = connection.getresponse()
        text = response.read().decode()
    kind = response.getheader("Content-Type").partition(";")[0]
    head = {"(status)": response.status, "(type)": kind}
    if kind != "text/event-stream":
        return head | flatten(json.loads(text))
    events = re.findall(r"^(?:event: (.*)\n)?data: (.*)\n\n", text, re.MULTILINE)
    return head | flatten_stream(
        (data, None) if data == "[DONE]" else (name or "event", json.loads(data))
        for name, data in events
    )


@pytest.mark.parametrize(
    ("file", "name"), [(file, name) for file, names in EXCHANGES.items() for name in names]
)
def test_a_request_gets_the_answer_that_it_always_got(server, file, name):
    check(file, name, fields_of(server, *EXCHANGES[file][name]), CHOSEN)


def test_every_route_stays(server):
    index = server.ok("/")
    check("routes", "one model", {"name": index["name"]} | dict.fromkeys(index["routes"], True))


def test_a_request_keeps_its_id(server):
    with closing(server.send("/health", headers={"X-Request-Id": "mine"})) as connection:
        headers = connection.getresponse().headers
    assert (headers["X-Request-Id"], headers["Request-Id"]) == ("mine", "mine")


def test_reuse_is_counted_as_before(server):
    body = SAYS | {"prompt": "a" * 200, "cache_prompt": True, "cache_salt": "reuse"}
    for name in ["first", "repeated"]:
        reply = server.ok("/v1/completions", body)
        counts = {"usage": reply["usage"], "timings": reply["timings"]}
        check("reuse", name, flatten(counts), "cache_source")


def test_slots_keep_their_fields(server):
    server.ok("/completion", SAYS | {"prompt": "Hi", "id_slot": 0, "cache_prompt": True})
    for action in ["save", "restore", "erase"]:
        fields = fields_of(server, f"/slots/0?action={action}", {"filename": "a.bin"})
        check("llama", action, fields, "n_written|n_read|n_prefilled")
    check("llama", "slots", flatten(server.ok("/slots")[0]))


def test_status_keeps_its_counters(server):
    check("monitoring", "status", flatten(server.ok("/status")), ".")


def test_streamed_experts_keep_their_counters(serve, generated_model):
    model = generated_model("tiny-qwen35moe", "F32")
    server = serve("-c", 256, "--metrics", "--expert-cache", 1, model=model)
    server.ok("/completion", {"prompt": [5, 6], "n_predict": 2})
    check("monitoring", "experts", flatten(server.ok("/status")["experts"]), "^(?!split$)")
    with closing(server.send("/metrics")) as connection:
        text = connection.getresponse().read().decode()
    types = re.findall(r"^# TYPE (cairn:experts\S+) (\S+)", text, re.MULTILINE)
    check("monitoring", "experts' metric types", {f"{name} is a": kind for name, kind in types})


def test_the_view_of_the_cache_keeps_its_fields(serve):
    server = serve("-c", 256, model=MODEL)
    server.ok("/completion", SAYS | {"prompt": "a" * 200, "cache_prompt": True})
    view = server.ok("/cache")
    view["tree"]["nodes"] = view["tree"]["nodes"][0]
    view["budget"] = view["budget"][0]
    check("monitoring", "cache", flatten(view), "^tree|^budget|explanation")


def test_metrics_keep_their_names_types_labels_and_counts(serve):
    server = serve("-c", 256, "--metrics", model=MODEL)
    for _ in range(2):
        server.ok("/completion", SAYS | {"prompt": "a" * 200, "cache_prompt": True})
    with closing(server.send("/metrics")) as connection:
        text = connection.getresponse().read().decode()
    types = dict(re.findall(r"^# TYPE (\S+) (\S+)", text, re.MULTILINE))
    check("monitoring", "metric types", {f"{name} is a": kind for name, kind in types.items()})
    samples = {name: float(value) for name, value in re.findall(r"^([^#]\S*) (\S+)$", text, re.M)}
    # Of the labelled series one of each stands for all, since their number is not promised.
    samples = {name: n for name, n in samples.items() if not re.search(r'="(?!1"|\+Inf)', name)}
    exact = r"(prompt_tokens|prompt_tokens_cached|tokens_predicted)_total$|n_tokens_max$"
    check("monitoring", "samples", samples, f"^(?!.*({exact}))")


def test_a_server_of_several_models_keeps_its_routes(serve):
    server = serve("--models-dir", MODEL.parent, "-c", 256, model=False)
    model = {"model": MODEL.stem}
    for name, path, body in [
        ("props", "/props", None),
        ("models", "/models", None),
        ("load", "/models/load", model),
        ("tokenize", "/tokenize", model | {"content": "a"}),
        ("loaded models", "/v1/models", None),
        ("an unknown model", "/v1/chat/completions", {"model": "other", "messages": HI}),
        ("unload", "/models/unload", model),
        ("reload", "/models/reload", {}),
    ]:
        check("router", name, fields_of(server, path, body), r"args$|preset$|requests$")
