"""Stopping: SIGTERM lets requests finish, and every way out exits with 0 and keeps the cache."""

import json
import signal

import pytest
from raw_http import (
    LONG_CONTEXT,
    SHORT,
    connect,
    exchange,
    message_of,
    start_endless_stream,
    wait_until,
)
from saved_states import complete, prompt_of

PATIENT = ("--drain-timeout", 1000)


def start_draining(server):
    server.process.send_signal(signal.SIGTERM)
    wait_until(lambda: server.request("/health")[0] == 503)


def test_running_and_queued_requests_finish_and_new_ones_are_refused(serve):
    server = serve("-np", 1, *PATIENT, *LONG_CONTEXT)
    running = start_endless_stream(server)
    queued = server.send("/completion", SHORT)
    wait_until(lambda: server.ok("/status")["scheduler"]["waiting"] == 1)
    start_draining(server)

    assert "draining" in message_of(exchange(server, "GET", "/health"))
    refusal = exchange(server, "POST", "/completion", SHORT)
    assert (refusal.status, refusal.getheader("Retry-After")) == (503, "1")
    steps = server.ok("/status")["scheduler"]["steps"]
    wait_until(lambda: server.ok("/status")["scheduler"]["steps"] > steps)

    running.close()
    assert json.load(queued.getresponse())["tokens_predicted"] == 2
    assert server.process.wait(timeout=60) == 0


@pytest.mark.parametrize(
    ("flags", "signals"),
    [
        (PATIENT, [signal.SIGINT]),
        (PATIENT, [signal.SIGTERM, signal.SIGTERM]),
        (PATIENT, [signal.SIGTERM, signal.SIGINT]),
        (("--drain-timeout", 1), [signal.SIGTERM]),
    ],
    ids=["interrupt", "twice", "then interrupt", "timeout"],
)
def test_a_stop_tells_its_clients_and_writes_the_cache(serve, tmp_path, flags, signals):
    settings = ("--cache-dir", tmp_path, "--idle-timeout", 1000, *LONG_CONTEXT)
    server = serve(*flags, *settings)
    half_a_request = connect(server, b"POST /completion HTTP/1.1\r\nHalf: a ")
    response = start_endless_stream(server)
    # A busy server writes no states, so this one can reach the disk only by the stop.
    complete(server, prompt_of(0))
    if len(signals) > 1:
        start_draining(server)
    server.process.send_signal(signals[-1])
    assert b"the server is stopping" in response.read().strip().splitlines()[-1]
    assert server.process.wait(timeout=60) == 0
    half_a_request.close()
    assert f"curl {server.url}/v1/chat/completions" in server.process.stdout.read()
    assert complete(serve(*settings), prompt_of(0))[0] > 500
