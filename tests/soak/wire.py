"""Requests and replies as bytes on a socket, so that a client can break off anywhere."""

import copy
import http.client
import json
import socket
import struct
import time
from dataclasses import dataclass, field

PATIENCE = 120  # Seconds of silence after which a request is lost.
BROKEN = (OSError, http.client.HTTPException)


@dataclass
class Request:
    kind: str
    path: str
    body: dict | bytes | None = None
    headers: dict = field(default_factory=dict)
    statuses: tuple[int, ...] = (200,)  # What it may get, beside a refusal for overload.
    sequences: int = 0  # How many the engine runs for a whole answer.
    may_prefill: bool = False  # Whether it may run one that no answer shows.
    has_cold_twin: bool = False
    id: str = "none"

    def to_bytes(self):
        body = json.dumps(self.body).encode() if isinstance(self.body, dict) else self.body
        headers = {"Host": "127.0.0.1", "X-Request-Id": self.id} | self.headers
        if body is not None and "Transfer-Encoding" not in headers:
            headers.setdefault("Content-Length", len(body))
        lines = [f"{'GET' if body is None else 'POST'} {self.path} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        return "\r\n".join([*lines, "", ""]).encode() + (body or b"")


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    data: bytes


class Connection:
    def __init__(self, port, is_narrow=False):
        """A narrow one buffers little at either end, so that a slow reader holds the writer up."""
        self.opened = time.monotonic()
        self._socket = socket.socket()
        self._socket.settimeout(PATIENCE)
        self._response = None
        if is_narrow:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1000)
        try:
            self._socket.connect(("127.0.0.1", port))
        except OSError:
            self.close()
            raise

    def send(self, data):
        self._socket.sendall(data)

    def peek(self, count):
        """The next bytes, or none if the server has closed."""
        return self._socket.recv(count, socket.MSG_PEEK)

    def response(self):
        self._response = http.client.HTTPResponse(self._socket)
        self._response.begin()
        return self._response

    def reply(self):
        response = self.response()
        return Reply(response.status, response.headers, response.read())

    def detach(self):
        """A twin that keeps the connection open when this one is closed."""
        twin = copy.copy(self)
        twin._socket = self._socket.dup()
        return twin

    def reset_on_close(self):
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def close(self):
        if self._response:
            self._response.close()
        self._socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def exchange(port, request):
    with Connection(port) as connection:
        connection.send(request.to_bytes())
        return connection.reply()
