"""What the server gives the web page: its files, /cache, and the progress of a prompt."""

import json
from pathlib import Path

import pytest
from raw_http import LONG_CONTEXT, exchange

WEB = Path(__file__).parents[2] / "src" / "server" / "web"
BROWSER = {"Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"}


def is_page(server, headers=BROWSER):
    response = exchange(server, "GET", "/", headers=headers)
    assert response.status == 200 and "Accept" in response.getheader("Vary")
    if response.getheader("Content-Type").startswith("text/html"):
        return True
    assert "GET /health" in json.loads(response.data)["routes"]
    return False


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        (BROWSER["Accept"], True),
        ("application/json; q=0.5, TEXT/HTML", True),
        ("*/*", False),
        ("application/json, text/html;q=0.9", False),
        ("text/html;q=0", False),
        (None, False),
    ],
)
def test_only_a_client_that_prefers_html_gets_the_page(server, accept, expected):
    assert is_page(server, {"Accept": accept} if accept else {}) == expected


@pytest.mark.parametrize(
    ("flags", "env", "expected"),
    [
        (["--no-webui"], {}, False),
        (["--ui", "off"], {}, False),
        ([], {"LLAMA_ARG_WEBUI": 0}, False),
        ([], {"LLAMA_ARG_NO_WEBUI": 1}, False),
        (["--webui"], {"LLAMA_ARG_NO_WEBUI": 1}, True),
    ],
)
def test_the_page_can_be_turned_off(serve, flags, env, expected):
    server = serve(*flags, env=env)
    assert is_page(server) == expected
    assert exchange(server, "GET", "/web/main.js").status == (200 if expected else 404)


def test_the_files_are_embedded_whole_and_nothing_else_is_open(serve):
    server = serve("--api-key", "secret")
    files = [path for path in WEB.rglob("*.*") if path.suffix in {".js", ".css", ".svg"}]
    paths = {f"/web/{path.relative_to(WEB)}": path for path in files} | {"/": WEB / "index.html"}
    for path, source in paths.items():
        response = exchange(server, "GET", path, headers=BROWSER)
        assert response.data == source.read_bytes(), path
        policy = response.getheader("Content-Security-Policy")
        assert policy.startswith("default-src 'none';") and "unsafe" not in policy
    for path in ["/cache", "/web/", "/web/jsconfig.json", "/web/../props", "/web/main.js/"]:
        assert exchange(server, "GET", path, headers=BROWSER).status == 401, path
    assert exchange(server, "POST", "/web/main.js").status == 401
    assert exchange(server, "GET", "/web/main.js", headers={"Host": "other.example"}).status == 403
    # Under a name that the API refuses, the page still loads and can show that refusal.
    response = exchange(server, "GET", "/web/main.js", headers={"Origin": "http://box.example"})
    assert (response.status, response.getheader("Access-Control-Allow-Origin")) == (200, None)


def test_the_cache_route_has_the_trees_shape_and_sizes_and_no_text(serve):
    server = serve("-c", 1024, "--memory-budget", 512)
    trunk = [5] * 200
    for prompt, salt in [(trunk + [6] * 100, ""), (trunk + [7] * 150, ""), (trunk, "pepper")]:
        body = {"prompt": prompt, "n_predict": 0, "cache_salt": salt}
        timings = server.ok("/completion", body)["timings"]
    cache = server.ok("/cache")  # It waits for the last step, which /status may not.
    state = server.ok("/status")["state"]

    nodes = cache["tree"]["nodes"]

    def path_to(index):
        return [] if index is None else [*path_to(nodes[index]["parent"]), nodes[index]["n_tokens"]]

    parents = {node["parent"] for node in nodes}
    paths = [path_to(index) for index in range(len(nodes)) if index not in parents]
    salted, first, second = sorted(paths, key=max)
    assert [salted[-1], first[-1], second[-1]] == [199, 299, 349]  # No last token is kept.
    assert max(set(first) & set(second)) == 200
    assert sum(node["parent"] is None for node in nodes) == 2
    assert sum(node["role"] is not None for node in nodes) == state["entries"]
    assert sum(node["added_bytes"] for node in nodes) == state["bytes"]
    assert sum(node["bytes"] for node in nodes) > state["bytes"]

    assert sum(part["bytes"] for part in cache["budget"]) == 512 << 20
    assert [(each["n_tokens"], each["cache_n"]) for each in cache["requests"]] == [
        (300, 0),
        (350, 200),
        (200, 0),
    ]
    assert cache["misses"][-1].items() > timings["cache_miss"].items()
    assert "pepper" not in json.dumps(cache)


def test_the_cache_route_keeps_to_the_latest_states_requests_and_misses(serve):
    server = serve("-c", 256)
    for number in range(300):
        prompt = [10 + number // 20, 10 + number % 20] + [5] * (40 if number < 299 else 60)
        server.ok("/completion", {"prompt": prompt, "n_predict": 0})
    cache = server.ok("/cache")
    entries = server.ok("/status")["state"]["entries"]
    states = [node for node in cache["tree"]["nodes"] if node["role"]]
    assert (len(states), cache["tree"]["omitted_states"]) == (256, entries - 256)
    assert (len(cache["requests"]), len(cache["misses"])) == (120, 20)
    assert cache["requests"][-1]["n_tokens"] == 62
    assert max(node["n_tokens"] for node in states) == 61


@pytest.mark.parametrize("route", ["/completion", "/v1/completions", "/v1/chat/completions"])
def test_progress_comes_on_request_and_before_the_answer(server, route):
    text = f"Progress of {route}"
    body = {"prompt": text, "messages": [{"role": "user", "content": text}], "max_tokens": 2}
    assert "prompt_progress" not in json.dumps(server.events(route, body))
    events = server.events(route, body | {"return_progress": True})
    events = [event for event in events if event != "[DONE]"]
    reports = [event["prompt_progress"] for event in events if "prompt_progress" in event]
    timings = events[-1]["timings"]
    total = timings["cache_n"] + timings["prompt_n"]
    assert reports[-1].items() > {"total": total, "cache": total - 1, "processed": total}.items()
    opening = 1 if "chat" in route else 0
    assert all("prompt_progress" in event for event in events[opening:][: len(reports)])


def test_progress_grows_while_a_long_prompt_is_read(serve):
    body = {"prompt": [5] * 500_000, "stream": True, "return_progress": True}
    connection = serve(*LONG_CONTEXT, "-ub", 16).send("/completion", body)
    lines = (line for line in connection.getresponse() if line.startswith(b"data: "))
    read = [json.loads(next(lines)[6:])["prompt_progress"]["processed"] for _ in range(3)]
    connection.close()
    assert read[0] < read[1] < read[2] < 500_000
