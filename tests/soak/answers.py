"""Whether a reply is whole, and what of it must equal a cold run's."""

import json
import re
from collections import defaultdict

# These tell of the run, and not of the answer.
VOLATILE = {"id_slot", "call_id", "created", "created_at", "completed_at", "timings", "usage"}
VOLATILE |= {"tokens_cached", "generation_settings"}
# In a stream, these add up to the answer however it is cut into events.
PIECES = {"content", "text", "delta", "thinking", "reasoning_content", "name", "arguments"}
PIECES |= {"partial_json", "finish_reason", "stop_reason", "stop_type", "token", "logprob"}
LAST_EVENTS = {"message_stop", "response.completed", "response.incomplete"}


class Incomplete(Exception):
    pass


def is_stream(reply):
    return reply.headers["Content-Type"] == "text/event-stream"


def events_of(reply):
    return [
        {"type": "done"} if data == "[DONE]" else json.loads(data)
        for data in re.findall(r"^data: (.*)\n\n", reply.data.decode(), re.MULTILINE)
    ]


def last_event_of(reply):
    _, found, data = reply.data.rpartition(b"\ndata: ")
    data = (data if found else data.removeprefix(b"data: ")).strip()
    return {"type": "done"} if data == b"[DONE]" else json.loads(data)


def error_of(reply):
    """The message of a refusal or of a stream that failed, or None for a whole answer.

    Raises Incomplete for a reply that is neither.
    """
    try:
        if reply.status != 200:
            return json.loads(reply.data)["error"]["message"]
        if not is_stream(reply):
            if reply.headers.get_content_type() == "application/json":
                json.loads(reply.data)
            return None
        last = last_event_of(reply)
        if error := last.get("response", last).get("error"):
            return error["message"]
    except (ValueError, KeyError) as error:
        raise Incomplete(f"it is malformed ({error!r}): {reply.data[-200:]}") from error
    if last.get("stop") or last.get("type") in {"done", *LAST_EVENTS}:
        return None
    raise Incomplete(f"the stream has no last event: {reply.data[-200:]}")


def essence_of(reply):
    """The text, calls, endings and every digit of the probabilities."""
    if not is_stream(reply):
        return _without_volatile(json.loads(reply.data))
    pieces = defaultdict(str)
    for event in events_of(reply):
        if event.get("type") != "response.in_progress":  # A heartbeat.
            for choice in event.get("choices", [event]):
                _collect(choice, choice.get("index", 0), pieces)
    return dict(pieces)


def _without_volatile(value):
    if isinstance(value, list):
        return [_without_volatile(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _without_volatile(item)
        for key, item in value.items()
        # A token's id is a number, and any other is a random word.
        if key not in VOLATILE and not (key == "id" and isinstance(item, str))
    }


def _collect(value, choice, pieces):
    if isinstance(value, list):
        for item in value:
            _collect(item, choice, pieces)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in PIECES and isinstance(item, str | float):
                pieces[choice, key] += item if isinstance(item, str) else f"{item!r} "
            elif key not in VOLATILE and not (key == "top_logprobs" and "tokens" in value):
                _collect(item, choice, pieces)
