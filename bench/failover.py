"""Kills a worker in the middle of an agent's turn, and records what the clients see."""

import http.client
import json
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleet import Router, workers_of
from servers import Server, comes_true

OTHER_CLIENTS = 4
OTHERS_TOKENS = 500

Json = dict[str, Any]


@dataclass(frozen=True)
class Failover:
    victim: str
    streams: list[
        tuple[str, bool]
    ]  # Each one's worker and whether it ended well; the agent's first.
    earlier_tokens: int  # The prompt of the agent's turn before.
    retry: Json  # The answer to the turn that failed.
    retry_seconds: float  # From the kill.


def post(router: Server, body: Json, session: str) -> http.client.HTTPResponse:
    connection = router.connect()
    headers = {"Content-Type": "application/json", "X-Session-Id": session, "Connection": "close"}
    connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
    response = connection.getresponse()
    if response.status != 200:
        raise SystemExit(f"the router answered {response.status}: {response.read()!r}")
    return response


def ask(router: Server, body: Json, session: str) -> Json:
    with post(router, body, session) as response:
        answer: Json = json.load(response)
    return answer


class Stream:
    """An answer whose first event has arrived."""

    def __init__(self, router: Server, body: Json, session: str) -> None:
        self.response = post(router, body | {"stream": True, "ignore_eos": True}, session)
        first = next(line for line in self.response if line.startswith(b"data: "))
        self.worker: str = json.loads(first.removeprefix(b"data: "))["model"]

    def ends_well(self) -> bool:
        with self.response:
            try:
                return self.response.read().endswith(b"data: [DONE]\n\n")
            except (OSError, http.client.HTTPException):
                return False


def small_talk(client: int, tokens: int) -> Json:
    return {"messages": [{"role": "user", "content": f"{client} " * 20}], "max_tokens": tokens}


def has_written_its_turn(worker: Server) -> bool:
    status = worker.get("/status")
    # The system prompt's state goes first, and at once.
    return bool(status["disk"]["writes"] > status["state"]["boundary_entries"])


def fail_over(model: Path, start_router: Router, trace: Path) -> Failover:
    """The agent's turns are the trace's first two. The client retries once, and at once."""
    earlier, turn = (json.loads(line)["body"] for line in trace.read_text().splitlines()[:2])
    with (
        tempfile.TemporaryDirectory() as shared,
        workers_of(model, "--cache-dir", shared) as workers,
        start_router(workers) as router,
    ):
        answer = ask(router, earlier, "agent")
        victim = workers[answer["model"]]
        if not comes_true(lambda: has_written_its_turn(victim), victim):
            raise SystemExit("the worker did not write the conversation to the disk tier")
        streams = [Stream(router, turn | {"max_tokens": None}, "agent")]
        for client in range(OTHER_CLIENTS):
            streams.append(Stream(router, small_talk(client, OTHERS_TOKENS), f"client-{client}"))

        victim.process.kill()
        killed = time.monotonic()
        victim.process.wait()
        retry = ask(router, turn, "agent")
        retry_seconds = time.monotonic() - killed
        for client in range(OTHER_CLIENTS):
            ask(router, small_talk(client, 1), f"client-{client}")
        outcomes = [(stream.worker, stream.ends_well()) for stream in streams]
    return Failover(
        answer["model"], outcomes, answer["usage"]["prompt_tokens"], retry, retry_seconds
    )
