import json
import resource
import stat
import time
from concurrent.futures import ThreadPoolExecutor

CHAT = "/v1/chat/completions"


def chat(text, **fields):
    return {"messages": [{"role": "user", "content": text}], "max_tokens": 1, **fields}


def records(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_generating_requests_are_recorded_privately_and_without_keys(serve, tmp_path):
    path = tmp_path / "trace.jsonl"
    server = serve("--record-trace", path, "--api-key", "secret")
    key = {"Authorization": "Bearer secret"}
    text = {"prompt": "a\nb", "n_predict": 1}
    start = time.time()
    pretty = json.dumps(chat("é", api_key="secret"), indent=2).encode()
    assert server.request(CHAT, pretty, key)[0] == 200
    assert server.request("/tokenize", {"content": "a"}, key)[0] == 200
    assert server.request(CHAT, chat("a stranger's"))[0] == 401
    assert server.request(CHAT, b"{", key)[0] == 400
    assert server.request("/completion", text, key)[0] == 200
    recorded = records(path)
    assert all(start - 0.001 <= each.pop("time") <= time.time() for each in recorded)
    assert recorded == [
        {"version": 1, "route": CHAT, "body": chat("é")},
        {"version": 1, "route": "/completion", "body": text},
    ]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_two_busy_servers_write_whole_lines_to_one_trace(serve, tmp_path):
    path = tmp_path / "trace.jsonl"
    servers = [serve("--record-trace", path) for _ in range(2)]
    bodies = [chat("a", user=f"{number:02}" * 50000) for number in range(24)]
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda server, body: server.ok(CHAT, body), servers * 12, bodies))
    assert sorted((each["body"] for each in records(path)), key=lambda body: body["user"]) == bodies


def test_a_failed_write_costs_only_its_own_record(serve, cairn, tmp_path):
    path = tmp_path / "trace.jsonl"
    earlier = json.dumps(chat("a", user="a" * 20000))
    path.write_text(earlier)
    path.chmod(0o644)
    server = serve("--record-trace", path)
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (len(earlier) + 60, limits[1]))
    server.ok(CHAT, chat("cut"))
    assert "a request is missing from the trace: cannot write" in server.log()
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    server.ok(CHAT, chat("whole"))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

    result = cairn("replay", path, "--url", server.url, "-o", "json")
    assert [each["line"] for each in json.loads(result.stdout)["requests"]] == [1, 3]
    assert f"line 2 of {path} is cut short" in result.stderr


def test_a_file_that_cannot_be_a_trace_is_refused_untouched(cairn, generated_model, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("my notes")
    for path, cause in ((notes, "is no UTF-8 trace"), (tmp_path / "no" / "t", "cannot open")):
        flags = ("-m", generated_model(), "--port", 0, "--record-trace", path)
        assert cause in cairn("serve", *flags, timeout=20).stderr
    assert notes.read_text() == "my notes"
