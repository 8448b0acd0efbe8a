"""What the tests of the Messages and Responses APIs share."""

import json
from contextlib import closing


def read_events(response):
    """Each event of a stream as it arrives. Its name must be its type, and no line a comment."""
    assert response.status == 200, response.read()
    while name := response.readline():
        event = json.loads(response.readline().removeprefix(b"data: "))
        assert name.decode() == f"event: {event['type']}\n"
        assert response.readline() == b"\n"
        yield event


def events_of(server, path, body):
    with closing(server.send(path, body | {"stream": True})) as connection:
        return list(read_events(connection.getresponse()))


def prompt_of(server, path, body):
    return server.ok(f"{path}/apply-template", body)["prompt"]


def events_after_queueing(serve, path, body, count):
    """The events of a request that has to wait for a slot until `count` of them have come."""
    server = serve("-c", 65536, "-np", 1, "--sse-ping-interval", 0.02)
    endless = {"prompt": "a", "ignore_eos": True, "stream": True}
    with closing(server.send("/completion", endless)) as blocker:
        blocked = blocker.getresponse()
        assert blocked.readline()
        with closing(server.send(path, body | {"stream": True})) as connection:
            events = read_events(connection.getresponse())
            early = [next(events) for _ in range(count)]
            blocked.close()
            blocker.close()
            return early + list(events)
