"""Runs servers on loopback for the length of a block."""

import http.client
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from programs import CAIRN, Argument, output_of

PATIENCE_SECONDS = 600

Report = dict[str, Any]  # What `cairn replay -o json` prints.


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)

    def get(self, path: str) -> Any:
        """The JSON of a good response, or else None."""
        with closing(self.connect()) as connection:
            try:
                connection.request("GET", path)
                response = connection.getresponse()
                return json.load(response) if response.status == 200 else None
            except OSError:
                return None

    def is_healthy(self) -> bool:
        return self.get("/health") is not None

    def replay(self, trace: Path) -> Report:
        report: Report = json.loads(
            output_of(CAIRN, "replay", trace, "--url", self.url, "--max-tokens", 1, "-o", "json")
        )
        return report


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def comes_true(condition: Callable[[], bool], server: Server) -> bool:
    """Waits for it, unless the server ends first."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if server.process.poll() is not None or time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


@contextmanager
def running(
    command: list[Argument],
    port: int,
    is_ready: Callable[[Server], bool] = Server.is_healthy,
    env: dict[str, str] | None = None,
) -> Iterator[Server]:
    """The server that `command` starts on `port`."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            server = Server(subprocess.Popen(words, stdout=log, stderr=log, env=env), port)
        except OSError as error:
            raise SystemExit(f"cannot run {words[0]}: {error.strerror}") from error
        try:
            if not comes_true(lambda: is_ready(server), server):
                log.seek(0)
                raise SystemExit(f"{' '.join(words)} did not start:\n{log.read()[-2000:]}")
            yield server
        finally:
            server.process.kill()
            server.process.wait()


def serving(command: list[Argument]) -> AbstractContextManager[Server]:
    """A server that takes llama-server's flags, on a free port."""
    port = free_port()
    return running([*command, "--host", "127.0.0.1", "--port", port], port)
