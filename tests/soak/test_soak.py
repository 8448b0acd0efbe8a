"""A short soak, and that its judges can tell right from wrong."""

import http.client
import json

import pytest
from conftest import CAIRN, clean_environment

from soak.answers import Incomplete, error_of, essence_of
from soak.resources import MIB, Holdings, growth_in
from soak.run import Soak
from soak.servers import Servers
from soak.wire import PATIENCE, Reply


def test_a_short_soak_finds_no_fault(generated_model, tmp_path):
    with Servers(CAIRN, generated_model, clean_environment(), tmp_path) as servers:
        report = Soak(servers, seed=1, pause=1, health_patience=PATIENCE).run(seconds=5)
    assert not report.failed(), str(report)


def stream(*events):
    headers = http.client.HTTPMessage()
    headers["Content-Type"] = "text/event-stream"
    return Reply(200, headers, "".join(f"data: {json.dumps(each)}\n\n" for each in events).encode())


def test_streams_are_equal_however_they_are_cut_but_to_the_last_digit():
    def piece(text, *logprobs):
        return {"content": text, "completion_probabilities": [{"logprob": at} for at in logprobs]}

    whole = essence_of(stream(piece("ab", -0.5, -0.25)))
    assert whole == essence_of(stream(piece("a", -0.5), piece("b", -0.25)))
    assert whole != essence_of(stream(piece("ab", -0.5, -0.25000003)))
    assert whole != essence_of(stream(piece("ac", -0.5, -0.25)))


def test_a_stream_without_its_last_event_is_not_an_answer():
    assert error_of(stream({"content": "a"}, {"stop": True})) is None
    assert error_of(stream({"content": "a"}, {"error": {"message": "why"}})) == "why"
    with pytest.raises(Incomplete):
        error_of(stream({"content": "a"}))


def test_a_slow_leak_shows_through_noise():
    def points(leak=0, threads=0, descriptors=0):
        return [
            Holdings(at % 2 * MIB + at * leak, 5 + at // 19 * threads, 5 + at * descriptors, 1)
            for at in range(20)
        ]

    assert growth_in(points()) == []
    assert growth_in(points(leak=MIB // 6)) == ["memory"]
    assert growth_in(points(threads=1, descriptors=1)) == ["threads", "descriptors"]
