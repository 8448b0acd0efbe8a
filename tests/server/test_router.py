"""A server of several models, as its clients see it."""

import json
import random
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from raw_http import exchange
from saved_states import HYBRID, complete, prompt_of, shut_down

ENDLESS = {"prompt": "a", "ignore_eos": True, "stream": True}
SHORT = {"prompt": "a", "n_predict": 4, "ignore_eos": True, "temperature": 0, "n_probs": 2}
MIB = 1 << 20


@pytest.fixture
def folder(generated_model, tmp_path):
    path = tmp_path / "models"
    path.mkdir()
    for name, shape in {"a": "tiny-llama", "b": "tiny-qwen3", "c": "tiny-qwen2"}.items():
        shutil.copy(generated_model(shape), path / f"{name}.gguf")
    return path


@pytest.fixture
def route(serve, folder, tmp_path):
    """Serves the folder, with the text of a preset file."""

    def start(*flags, preset="", env=None):
        (tmp_path / "models.ini").write_text(preset)
        sources = ("--models-dir", folder, "--models-preset", tmp_path / "models.ini")
        return serve(*sources, *flags, model=False, env=env)

    return start


def statuses(server):
    return {model["id"]: model["status"] for model in server.ok("/models")["data"]}


def loaded(server):
    return {name for name, status in statuses(server).items() if status["value"] == "loaded"}


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def answer(server, name):
    return server.ok("/completion", SHORT | {"model": name})["completion_probabilities"]


def context_of(server, name):
    return server.ok(f"/props?model={name}&autoload=true")["default_generation_settings"]["n_ctx"]


def failure(server, path, body=None):
    status, reply = server.request(path, body)
    return status, reply["error"]["message"]


def open_stream(server, name):
    connection = server.send("/completion", ENDLESS | {"model": name})
    response = connection.getresponse()
    assert response.readline().startswith(b"data: ")
    return connection, response


def test_a_request_gets_the_answer_of_the_model_that_it_names(route, serve, folder):
    server = route("--models-max", 1, "--slot-save-path", folder, preset="[b]\nalias = bee, wasp")
    assert [model.id for model in server.client().models.list()] == ["a", "b", "c"]
    assert loaded(server) == set()
    alone = {name: answer(serve(model=folder / f"{name}.gguf"), "any name") for name in "ab"}
    assert alone["a"] != alone["b"]
    for name in "aba":
        assert answer(server, name) == alone[name]
        assert loaded(server) == {name}
    assert server.ok("/completion?model=b", SHORT)["completion_probabilities"] == alone["b"]
    messages = [{"role": "user", "content": "Hello"}]
    reply = server.client().chat.completions.create(model="wasp", messages=messages, max_tokens=1)
    assert reply.model == "b"
    assert server.ok("/slots/0?action=erase&model=b", b"")["id_slot"] == 0


def test_the_command_line_wins_over_a_section_over_the_star_over_a_variable(route):
    preset = """
        [a]
        c = 300
        np = 3
        cache-prompt = on
        [*]
        ctx-size = 200
        LLAMA_ARG_N_PARALLEL = 5
        no-slots = true
        [b]
        slots = true
        hf-token = hidden
    """
    variables = {"LLAMA_ARG_CTX_SIZE": 100, "LLAMA_ARG_MODEL": "other.gguf", "LLAMA_ARG_TOP_K": 7}
    server = route("--parallel", 2, "--no-cache-prompt", preset=preset, env=variables)
    assert [context_of(server, name) for name in "abc"] == [300, 200, 200]
    props = server.ok("/props?model=a")
    assert props["total_slots"] == 2
    assert props["default_generation_settings"]["params"]["top_k"] == 7
    prompt = prompt_of(1, 100)
    assert [complete(server, prompt, model="a")[0] for _ in range(2)] == [0, 0]
    assert [server.request(f"/slots?model={name}")[0] == 200 for name in "ab"] == [False, True]
    assert "c = 300\n" in statuses(server)["a"]["preset"]
    assert "hidden" not in json.dumps(server.ok("/models"))


def test_a_folder_lists_each_model_once_and_nothing_else(route, folder):
    for name in (
        "big-00001-of-00002.gguf",
        "big-00002-of-00002.gguf",
        "mmproj-F16.gguf",
        "notes.txt",
        "._a.gguf",
        "sight/MMPROJ-F16.gguf",
        "nested/a-mmproj.gguf",
    ):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    shutil.copy(folder / "b.gguf", folder / "nested" / "weights.gguf")
    server = route()
    assert list(statuses(server)) == ["a", "b", "big", "c", "nested"]
    assert answer(server, "nested") == answer(server, "b")


def test_a_name_in_a_request_is_never_a_path_or_a_download(route, folder):
    server = route("--offline")
    for name in (str(folder / "a.gguf"), "a.gguf", "../models/a", "acme/Tiny"):
        for path in ("/completion", "/models/load"):
            status, message = failure(server, path, SHORT | {"model": name})
            assert (status, message.split(";")[0]) == (404, f'there is no model "{name}"')
    assert failure(server, "/completion", SHORT)[0] == 400
    assert loaded(server) == set()


def test_without_a_key_no_request_reaches_a_model(route):
    server = route("--api-key", "secret")
    assert server.request("/health")[0] == 200
    assert server.request("/models")[0] == 401
    assert server.request("/props?model=a")[0] == 401
    assert server.request("/health", {"model": "a"})[0] in (401, 405)
    assert "GET /health" in server.ok("/?model=a")["routes"]
    assert "loading" not in server.log()


def test_an_unknown_route_loads_nothing_once_the_routes_are_known(route):
    server = route()
    answer(server, "a")
    assert failure(server, "/nowhere", {"model": "b"})[0] == 404
    assert failure(server, "/completion?model=b")[0] == 405
    assert loaded(server) == {"a"}


def test_a_wrong_method_is_answered_with_the_right_one(route):
    server = route()
    answer(server, "a")
    for method, path, allowed in [("GET", "/completion", "POST"), ("POST", "/models", "GET")]:
        response = exchange(server, method, path)
        assert (response.status, response.getheader("Allow")) == (405, allowed)


def test_a_failed_load_harms_no_other_model_and_can_be_retried(route, folder):
    whole = (folder / "b.gguf").read_bytes()
    (folder / "b.gguf").write_bytes(whole[:100])
    server = route("--models-max", 1)
    answer(server, "a")
    status, message = failure(server, "/completion", SHORT | {"model": "b"})
    assert status == 500
    assert '"b" failed to load' in message and "b.gguf" in message
    assert statuses(server)["b"]["failed"]
    assert loaded(server) == {"a"}
    (folder / "b.gguf").write_bytes(whole)
    answer(server, "b")
    assert "failed" not in statuses(server)["b"]


def test_without_autoload_only_what_was_asked_for_is_loaded(route):
    server = route("--no-models-autoload", preset="[a]\nload-on-startup = true")
    answer(server, "a")
    assert failure(server, "/completion", SHORT | {"model": "b"})[0] == 400
    assert server.ok("/models/load", {"model": "b"}) == {"success": True}
    answer(server, "b")
    assert failure(server, "/models/load", {"model": "b"})[0] == 400
    assert server.ok("/models/unload", {"model": "a"}) == {"success": True}
    wait_until(lambda: loaded(server) == {"b"})
    assert failure(server, "/models/unload", {"model": "a"})[0] == 400
    server.ok("/props?model=c&autoload=true")
    assert loaded(server) == {"b", "c"}


def test_a_get_loads_no_model_unless_it_asks_to(route):
    server = route("--models-max", 1, "--metrics")
    answer(server, "a")
    for path in ("/metrics", "/props", "/slots", "/status"):
        status, message = failure(server, f"{path}?model=b")
        assert status == 400 and "not loaded" in message
    assert server.ok("/props?model=a")
    assert loaded(server) == {"a"}
    assert server.ok("/props?model=b&autoload=true")
    assert loaded(server) == {"b"}


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/responses", "/responses"])
def test_an_early_refusal_is_in_the_routes_dialect(route, serve, folder, path):
    (folder / "b.gguf").write_bytes(b"GGUF")
    flags = ("--api-key", "secret", "--max-body-size", 1)
    router, single = route(*flags), serve(*flags)
    key = {"X-Api-Key": "secret"}
    for status, headers in [(401, {}), (413, key | {"Content-Length": str(2 * MIB)})]:
        expected = single.request(path, b"", headers)
        assert expected[0] == status
        assert router.request(path, b"", headers) == expected
    status, reply = router.request(path, {"model": "b"}, key)
    assert status == 500 and "failed to load" in reply["error"]["message"]
    assert (reply.keys(), reply["error"].keys()) == (
        expected[1].keys(),
        expected[1]["error"].keys(),
    )


def test_a_stream_keeps_its_model_and_others_wait_for_it(route):
    server = route("--models-max", 1, "-c", 1_000_000)
    connection, response = open_stream(server, "a")
    leaver = server.send("/completion", SHORT | {"model": "b"})
    waiter = server.send("/completion", SHORT | {"model": "c"})
    wait_until(lambda: all(status["requests"] == 1 for status in statuses(server).values()))
    leaver.close()
    wait_until(lambda: statuses(server)["b"]["value"] == "unloaded")
    assert server.ok("/health") == {"status": "ok"}
    assert loaded(server) == {"a"}
    response.close()
    connection.close()
    assert json.load(waiter.getresponse())["tokens_predicted"] == 4
    assert re.findall(r'loading "(\w)"', server.log()) == ["a", "c"]
    shut_down(server)


def test_unloading_ends_a_stream_after_the_stop_timeout(route):
    server = route("-c", 1_000_000, preset="[*]\nstop-timeout = 0")
    _, response = open_stream(server, "a")
    server.ok("/models/unload", {"model": "a"})
    last_event = response.read().decode().split("data: ")[-1]
    assert json.loads(last_event)["error"]["code"] == 503
    assert "unloaded the model" in last_event
    wait_until(lambda: loaded(server) == set())


def test_a_reload_applies_changes_and_keeps_the_rest(route, folder, tmp_path):
    server = route(preset="[b]\nc = 100")
    assert [context_of(server, name) for name in "abc"][1] == 100
    (tmp_path / "models.ini").write_text("[b]\nc = many")
    status, message = failure(server, "/models/reload", {})
    assert status == 400 and "line 2" in message
    assert loaded(server) == {"a", "b", "c"}

    (tmp_path / "models.ini").write_text("[b]\nc = 200")
    (folder / "c.gguf").rename(folder / "d.gguf")
    assert server.ok("/models/reload", {}) == {"success": True}
    assert list(statuses(server)) == ["a", "b", "d"]
    assert context_of(server, "b") == 200
    server.wait_for_log('unloaded "c"')
    assert 'unloaded "a"' not in server.log()


def test_states_on_disk_survive_a_swap(route, folder, generated_model, tmp_path):
    shutil.copy(generated_model(HYBRID), folder / "hybrid.gguf")
    server = route("--models-max", 1, "-c", 2048, "--cache-dir", tmp_path / "states")
    prompt = prompt_of(1)
    reused, first = complete(server, prompt, model="hybrid")
    assert reused == 0
    assert complete(server, prompt, model="a")[0] == 0
    assert loaded(server) == {"a"}
    reused, again = complete(server, prompt, model="hybrid")
    assert reused >= 512
    assert again == first


@pytest.mark.unsanitized
def test_all_models_together_stay_within_the_memory_budget(serve, generated_model, tmp_path):
    budget_mib = 120
    path = generated_model("tiny-large-state")
    preset = tmp_path / "models.ini"
    preset.write_text(f"[*]\nm = {path}\nc = 1024\nub = 64\n[a]\n[b]\n[large]\nc = 8192")
    flags = ("--models-preset", preset, "--memory-budget", budget_mib, "--models-max", 2)
    server = serve(*flags, model=False)

    def fill(name):
        for seed in range(16):
            prompt = random.Random(seed).choices(range(256), k=360)
            server.ok("/completion", {"model": name, "prompt": prompt, "n_predict": 1})

    with ThreadPoolExecutor(2) as clients:
        list(clients.map(fill, "ab"))
    assert loaded(server) == {"a", "b"}
    fill("large")
    assert loaded(server) == {"large"}  # By their number, two could stay.
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    peak_mib = int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024 / MIB
    assert 0.8 * budget_mib < peak_mib < 1.1 * budget_mib
