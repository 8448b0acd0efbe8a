"""What the tests of access, limits and stopping share: whole responses, and bytes on a socket."""

import http.client
import json
import socket
import time

# With this context the request outlasts any test.
LONG_CONTEXT = ("-c", 1_000_000)
ENDLESS = {"prompt": "a", "ignore_eos": True}
SHORT = {"prompt": "a", "n_predict": 2, "ignore_eos": True}


def exchange(server, method, path, body=None, headers=None):
    """The response, with its bytes in `data`."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    payload = json.dumps(body) if isinstance(body, dict) else body
    connection.request(method, path, payload, headers or {})
    response = connection.getresponse()
    response.data = response.read()
    connection.close()
    return response


def message_of(response):
    return json.loads(response.data)["error"]["message"]


def connect(server, opening=b""):
    client = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    client.sendall(opening)
    return client


def read_to_end(client):
    with client, client.makefile("rb") as incoming:
        return incoming.read()


def start_endless_stream(server):
    """Returns once the request is running."""
    response = server.send("/completion", ENDLESS | {"stream": True}).getresponse()
    assert response.readline().startswith(b"data: ")
    return response


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)
