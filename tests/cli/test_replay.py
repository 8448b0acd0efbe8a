import json
import os
import random
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

CHAT = "/v1/chat/completions"


class MockServer(ThreadingHTTPServer):
    """Has one token a character. `reply` gives a generating route's status and body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MockHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.has_tokenizer = True
        self.requests = []
        self.paths = []
        self.reply = lambda body: (200, usage(len(text_of(body)), body.get("reuse", 0)))

    def answer(self, path, body):
        self.paths.append(path)
        if path not in ("/apply-template", "/tokenize"):
            self.requests.append(body)
            return self.reply(body)
        if not self.has_tokenizer:
            return 404, "not found"
        if path == "/tokenize":
            return 200, {"tokens": [ord(character) for character in body["content"]]}
        return 200, {"prompt": text_of(body)}


class MockHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, reply = self.server.answer(self.path, body)
        if status is not None:
            self.send_response(status)
            self.end_headers()
            self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())

    def log_message(self, *arguments):
        pass


def text_of(body):
    return body.get("prompt") or "".join(message["content"] for message in body["messages"])


def usage(prompt, reused):
    return {"usage": {"prompt_tokens": prompt, "prompt_tokens_details": {"cached_tokens": reused}}}


def chat(text, **fields):
    return {"messages": [{"role": "user", "content": text}], **fields}


def record(route, body):
    return {"version": 1, "time": 1.5, "route": route, "body": body}


def lines(*requests):
    return "".join(json.dumps(request, ensure_ascii=False) + "\n" for request in requests)


def events(*data):
    return "".join(f"event: any\r\ndata: {json.dumps(each)}\r\n\r\n" for each in data)


def column(result, name):
    return [request[name] for request in json.loads(result.stdout)["requests"]]


@pytest.fixture
def mock():
    with MockServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def replay(cairn, mock, tmp_path):
    def run(trace, *flags, url=mock.url, output="json", env=None):
        path = tmp_path / "trace.jsonl"
        path.write_bytes(trace if isinstance(trace, bytes) else trace.encode())
        return cairn("replay", path, "--url", url, "-o", output, *flags, env=env)

    return run


def test_totals_set_the_prefill_beside_the_minimum(replay):
    trace = lines(chat("abcdefgh"), chat("abcdefXY", reuse=2), chat("abcd", reuse=3))
    totals = json.loads(replay(trace).stdout)["totals"]
    assert totals.pop("seconds") > 0
    assert totals == {
        **{"requests": 3, "failed": 0, "prompt_tokens": 20, "reused_tokens": 5},
        **{"reuse_percent": 25, "prefilled_tokens": 15, "minimum_tokens": 11, "ratio": 15 / 11},
    }
    table = replay(trace, output="md").stdout
    assert re.search(r"^\| 2 +\| +8 \| +2 \| +6 \|", table, re.MULTILINE)
    assert re.search(r"5 \(25.0%\)\nPrefilled +15\nMinimum +11\nRatio +1.364\n", table)


def test_reusable_is_the_longest_prefix_shared_with_an_earlier_request_of_the_salt(replay):
    chance = random.Random(1)
    prompts = [
        (chance.choice(["", "salt"]), "".join(chance.choices("ab", k=chance.randint(1, 9))))
        for _ in range(80)
    ]
    expected = [
        max(
            [
                len(os.path.commonprefix([text[:-1], old]))
                for its, old in prompts[:at]
                if its == salt
            ],
            default=0,
        )
        for at, (salt, text) in enumerate(prompts)
    ]
    result = replay(lines(*(chat(text, cache_salt=salt) for salt, text in prompts)))
    assert column(result, "reusable_tokens") == expected


def test_what_a_server_does_not_tell_is_unknown(replay, mock):
    mock.has_tokenizer = False
    mock.reply = lambda body: (200, {"usage": {"prompt_tokens": 4}})
    result = replay(lines(chat("abcd"), chat("abcd")), output="md")
    assert result.returncode == 0
    assert re.search(r"\| +4 \| +unknown \| +unknown \|", result.stdout)
    assert re.search(r"Minimum +unknown\nRatio +unknown", result.stdout)
    assert mock.paths == [CHAT, "/apply-template", CHAT]


@pytest.mark.parametrize(
    "reply",
    [
        events({"usage": None}, usage(9, 4)) + "data: [DONE]\n\n",
        {"tokens_cached": 10, "timings": {"cache_n": 4, "prompt_n": 5}},
        events(
            {
                "response": {
                    "usage": {"input_tokens": 9, "input_tokens_details": {"cached_tokens": 4}}
                }
            }
        ),
        events(
            {"message": {"usage": {"input_tokens": 5, "cache_read_input_tokens": 4}}},
            {"usage": {"input_tokens": 5, "output_tokens": 1}},
        ),
    ],
    ids=["openai stream", "llama.cpp", "responses", "anthropic"],
)
def test_each_dialects_counts_are_read(replay, mock, reply):
    mock.reply = lambda body: (200, reply)
    result = replay(lines(chat("123456789")))
    assert (column(result, "prompt_tokens"), column(result, "reused_tokens")) == ([9], [4])


def test_a_miss_reason_stays_text_in_the_table(replay, mock):
    mock.reply = lambda body: (200, usage(1, 0) | {"timings": {"cache_reason": "a|b\n\x1b"}})
    assert column(replay(lines(chat("a"))), "miss_reason") == ["a|b\n\x1b"]
    assert r" a\x7cb\n\x1b |" in replay(lines(chat("a")), output="md").stdout


def test_requests_are_capped_renamed_and_asked_for_usage(replay, mock):
    bodies = [chat("a"), chat("a", max_completion_tokens=2), chat("a", n_predict=-1, stream=True)]
    replay(
        lines(*bodies, record("/completion", {"prompt": "a"})), "--max-tokens", 5, "--model", "m"
    )
    assert mock.requests == [
        chat("a", model="m", max_tokens=5),
        chat("a", model="m", max_completion_tokens=2),
        chat("a", model="m", n_predict=5, stream=True, stream_options={"include_usage": True}),
        {"prompt": "a", "model": "m", "n_predict": 5},
    ]


@pytest.mark.parametrize("status", [200, 400])
def test_a_failed_request_is_named_and_counts_for_nothing(replay, mock, status):
    error = {"error": {"message": "too long"}}
    replies = iter([(status, events(error) if status == 200 else error), (200, usage(3, 0))])
    mock.reply = lambda body: next(replies)
    result = replay(lines(chat("abc"), chat("abc")))
    assert result.returncode == 1
    assert re.search("line 1 failed: .*too long", result.stderr)
    assert column(result, "reusable_tokens") == [None, 0]
    assert json.loads(result.stdout)["totals"]["minimum_tokens"] == 3


def test_a_server_that_goes_away_leaves_the_report_so_far(replay, mock):
    replies = iter([(200, usage(1, 0)), (None, None)])
    mock.reply = lambda body: next(replies)
    result = replay(lines(chat("a"), chat("b"), chat("c")))
    assert result.returncode == 1
    assert f"stopped at line 2: no answer from {mock.url}" in result.stderr
    assert column(result, "line") == [1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_from_windows_reads_like_a_clean_one(replay, mock, encoding):
    bodies = [chat("café 🪨"), chat("b/c//d")]
    text = f"\ufeff\n{lines(bodies[0])} \n{lines(record(CHAT, bodies[1]))}\n".replace("\n", "\r\n")
    result = replay(text.encode(encoding))
    assert column(result, "line") == [2, 4]
    assert mock.requests == bodies


def test_every_bad_line_is_named_before_anything_is_sent(replay, mock):
    bad = [
        [],
        {"a": 1},
        record(CHAT, "x"),
        record("/slots/0", {}),
        record(CHAT, {}) | {"version": 2},
    ]
    result = replay(lines(chat("a"), *bad) + '{"messages": [\n' + lines(chat("b")))
    assert result.returncode == 1
    assert re.findall(r"line (\d)", result.stderr) == list("234567")
    assert "upgrade Cairn" in result.stderr
    assert mock.paths == []
    assert "holds no requests" in replay("\n").stderr


def test_a_record_cut_anywhere_is_left_out_with_a_warning(replay):
    whole = '{"version":1,"time":1.5,"route":"/completion","body":{"prompt":"é\\u00e9","a":true}}'
    data = whole.encode()
    result = replay(b"".join(data[:size] + b"\n" for size in range(1, len(data) + 1)) + b'{"mess')
    assert column(result, "line") == [len(data)]
    assert result.stderr.count("is cut short") == len(data)


@pytest.mark.parametrize("url", ["http://127.0.0.1:{}/v1/", "LOCALHOST:{}"])
def test_a_loopback_url_goes_through_no_proxy(replay, mock, url):
    proxy = {"http_proxy": mock.url, "all_proxy": mock.url, "no_proxy": "", "NO_PROXY": ""}
    replay(lines(chat("a")), url=url.format(mock.server_port), env=proxy)
    assert mock.paths[0] == CHAT  # A proxy would be sent the whole address.


def test_only_a_base_address_is_taken(replay, mock):
    for url in ("file:///trace", f"{mock.url}?a", ""):
        assert "--url must be a base address" in replay(lines(chat("a")), url=url).stderr


def test_cairns_own_tokens_are_those_of_its_prompts(replay, serve):
    server = serve("--api-key", "secret")
    text = {"prompt": "0123456789", "stream": True}
    ids = {"prompt": [ord(digit) for digit in "0123999"]}
    trace = lines(chat("12345"), chat("12399", stream=True))
    trace += lines(record("/v1/completions", text), record("/completion", ids))
    assert "give it with --api-key" in replay(trace, url=server.url).stderr
    result = replay(trace, "--api-key", "secret", "-n", 2, url=server.url)
    assert result.stderr == ""
    # The chats share <|im_start|>, user, a line break and three digits.
    assert column(result, "reusable_tokens") == [0, 6, 0, 4]
    assert column(result, "prompt_tokens")[2:] == [10, 7]
