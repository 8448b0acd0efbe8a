"""Checks on a server whose clients have fallen still."""

import time
from contextlib import ExitStack

from soak.resources import Holdings, holdings_of
from soak.servers import MOST_REQUESTS
from soak.wire import BROKEN, PATIENCE, Connection, Request


def eventually(holds):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def await_stillness(target, idle_sockets, report):
    """Every connection must end and every request leave, though deaf readers still hold on."""
    server = target.server
    if not eventually(lambda: holdings_of(server.process.pid).sockets <= idle_sockets):
        report.fail("growth", f"{target.name} keeps sockets that no request needs")
    if not eventually(lambda: _requests_in(target) == 0):
        report.fail("counts", f"{target.name} counts requests that no client waits for")


def check_places(target, report):
    """Each place in the queue must be free, and one more request be refused."""
    if not eventually(lambda: _fills_exactly(target.server.port)):
        report.fail(
            "overload",
            f"{target.name} does not admit {MOST_REQUESTS} and refuse the next with Retry-After",
        )


def unload_models(target, report):
    server = target.server
    for model in target.models:
        server.request("/models/unload", {"model": model})
    if not eventually(lambda: {each["value"] for each in _statuses(server)} == {"unloaded"}):
        report.fail("counts", f"{target.name} cannot unload its models")


def least_holdings(targets, seconds):
    """Of each target, since a health check or a write to disk may be under way at any moment."""
    looks = []
    deadline = time.monotonic() + seconds
    while not looks or time.monotonic() < deadline:
        looks.append([holdings_of(target.server.process.pid) for target in targets])
        time.sleep(0.1)
    return [Holdings(*map(min, zip(*each, strict=True))) for each in zip(*looks, strict=True)]


def _statuses(server):
    return [model["status"] for model in server.ok("/models")["data"]]


def _requests_in(target):
    count = sum(each["requests"] for each in _statuses(target.server)) if target.swaps else 0
    for model in target.models:
        status, reply = target.server.request(f"/status?model={model}")
        if status == 200:
            count += reply["scheduler"]["running"] + reply["scheduler"]["waiting"]
    return count


def _fills_exactly(port):
    head = Request("", "/tokenize", b"", {"Expect": "100-continue", "Content-Length": 2}).to_bytes()
    try:
        with ExitStack() as stack:
            for _ in range(MOST_REQUESTS):
                connection = stack.enter_context(Connection(port))
                connection.send(head)
                if connection.peek(12) != b"HTTP/1.1 100":
                    return False
            connection = stack.enter_context(Connection(port))
            connection.send(head)
            refusal = connection.reply()
            return refusal.status in (429, 503) and "Retry-After" in refusal.headers
    except BROKEN:
        return False
