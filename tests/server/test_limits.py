"""Each limit refuses by name, and the server goes on."""

import gzip
import json
import re
import select

import pytest
from backports import zstd
from raw_http import (
    ENDLESS,
    LONG_CONTEXT,
    SHORT,
    connect,
    exchange,
    message_of,
    read_to_end,
    start_endless_stream,
    wait_until,
)

LARGEST = 64 * 1024
POST = b"POST /tokenize HTTP/1.1\r\n"


@pytest.fixture(scope="module")
def strict(serve):
    return serve("-c", 256, "--max-body-size", "64K", "--idle-timeout", 1, "--timeout", 1)


def body_of(size):
    return b'{"content": "a"}'.ljust(size)


@pytest.mark.parametrize(
    ("headers", "encode"),
    [
        ({}, bytes),
        ({}, lambda body: iter([body[:100], body[100:]])),
        ({"Content-Type": "multipart/form-data; boundary=x"}, bytes),
        ({"Content-Encoding": "gzip"}, gzip.compress),
        ({"Content-Encoding": "zstd"}, zstd.compress),
    ],
    ids=["plain", "chunked", "mislabelled", "gzip", "zstd"],
)
def test_a_body_may_reach_its_limit_and_no_further(strict, headers, encode):
    for size in [LARGEST + 1, 100 * LARGEST]:
        response = exchange(strict, "POST", "/tokenize", encode(body_of(size)), headers)
        assert response.status == 413 and "--max-body-size" in message_of(response)
    response = exchange(strict, "POST", "/tokenize", encode(body_of(LARGEST)), headers)
    assert json.loads(response.data) == {"tokens": [97]}


@pytest.mark.parametrize("expect", [b"", b"Expect: 100-continue\r\n"])
def test_a_large_body_is_refused_before_it_is_sent(server, expect):
    client = connect(server, POST + expect + b"Content-Length: 999999999999\r\n\r\n")
    assert read_to_end(client).startswith(b"HTTP/1.1 413 ")


def test_an_unknown_encoding_is_named(server):
    response = exchange(server, "POST", "/tokenize", b"{}", {"Content-Encoding": "compress"})
    assert response.status == 415 and "zstd or gzip" in message_of(response)


def test_headers_are_limited_together(server):
    assert server.request("/health", headers={"Cookie": "x" * 60000})[0] == 200
    for lines in [b"A: " + b"x" * 70000, b"A: %s\r\n" % (b"x" * 1000) * 70, b"no end\n" * 10000]:
        assert read_to_end(connect(server, POST + lines)).startswith(b"HTTP/1.1 431 ")


def test_silent_and_trickling_clients_are_dropped(strict):
    silent = connect(strict)
    kept_alive = connect(strict, b"GET /health HTTP/1.1\r\n\r\n")
    slow_head = connect(strict, POST + b"A: ")
    slow_body = connect(strict, POST + b"Content-Length: 60000\r\n\r\n")
    for _ in range(300):
        answered = select.select([slow_head, slow_body], [], [], 0)[0]
        for client in {slow_head, slow_body} - set(answered):
            client.sendall(b" ")
            select.select([client], [], [], 0.1)
    assert len(answered) == 2
    assert re.match(rb"HTTP/1.1 408 .*--idle-timeout", read_to_end(slow_head), re.DOTALL)
    assert re.match(rb"HTTP/1.1 408 .* --timeout", read_to_end(slow_body), re.DOTALL)
    assert read_to_end(silent) == b""
    assert read_to_end(kept_alive).endswith(b'{"status":"ok"}')


def test_requests_that_arrive_together_are_each_answered(server):
    health = b"GET /health HTTP/1.1\r\n"
    client = connect(server, health + b"\r\n" + health + b"Connection: close\r\n\r\n")
    assert read_to_end(client).count(b"200 OK") == 2


def test_a_full_queue_refuses_while_streams_beat_and_health_answers(serve):
    server = serve("-np", 1, "--max-requests", 2, "--sse-ping-interval", 0.05, *LONG_CONTEXT)
    running = start_endless_stream(server)
    queued = server.send("/completion", SHORT | {"stream": True}).getresponse()
    assert [queued.readline() for _ in range(4)] == [b":\n", b"\n"] * 2

    refusal = exchange(server, "POST", "/completion", ENDLESS)
    assert (refusal.status, refusal.getheader("Retry-After")) == (503, "1")
    assert "--max-requests" in message_of(refusal)
    assert server.ok("/health") == {"status": "ok"}
    assert server.ok("/status")["scheduler"]["waiting"] == 1

    running.close()
    assert b'"stop":true' in queued.read()
    wait_until(lambda: server.request("/completion", SHORT)[0] == 200)


def keys(count, prefix=""):
    return {f"{prefix}{number}": 0 for number in range(count)}


@pytest.mark.parametrize(
    "value",
    [keys(16385), [keys(8192)] * 5, keys(4000, "x" * 1200), {"logit_bias": keys(16385)}],
    ids=["one", "several", "long", "nested bias"],
)
def test_too_many_keys_are_refused(server, value):
    status, reply = server.request("/completion", SHORT | {"unknown": value})
    assert status == 400 and "too many keys" in reply["error"]["message"]


def test_a_bias_may_have_any_number_of_keys(server):
    # The first key is wrong, so the reply shows that parsing got to the end.
    status, reply = server.request("/completion", SHORT | {"logit_bias": {"-1": 0} | keys(200000)})
    assert status == 400 and "'logit_bias'" in reply["error"]["message"]
    assert server.ok("/completion", SHORT | {"unknown": keys(16000)})


def test_keys_keep_their_order_and_their_last_value(serve):
    server = serve("--chat-template", "{{ value | tojson }}")
    value = '{"b": 1, "a": [{"z": null, "y": [1.5, -2, true, {}]}, []], "c": "é", "b": [2]}'
    chat = '"messages": [{"role": "user", "content": ""}]'
    body = f'{{{chat}, "chat_template_kwargs": {{"value": {value}}}}}'
    prompt = server.ok("/apply-template", body.encode())["prompt"]
    assert prompt == json.dumps(json.loads(value), ensure_ascii=False)


@pytest.mark.parametrize("nest", ["[" * 5000 + "]" * 5000, '{"a":' * 5000 + "1" + "}" * 5000])
def test_deep_nesting_harms_no_route(server, nest):
    paths = [route[5:] for route in server.ok("/")["routes"] if route.startswith("POST /v1/")]
    assert len(paths) >= 3
    for path in paths:
        response = exchange(server, "POST", path, f'{{"tools": {nest}}}')
        assert response.status in (400, 422) and b"levels deep" in response.data, path
    # Here the nesting is inside a string, which is parsed later.
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": nest}}
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": [call]}]
    assert server.ok("/apply-template", {"messages": [*messages, messages[0]]})
