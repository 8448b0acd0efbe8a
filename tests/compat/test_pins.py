"""The comparison itself: additions pass, and removals and changes do not."""

import pytest
from pins import broken_pins, flatten, flatten_stream, pin_for

REPLY = {"id": "cmpl-0123456789abcdef", "n": 1, "p": 0.5, "why": None, "total_ms": 1.5, "meta": {}}
REPLY |= {"choices": [{"text": "a"}]}
PINNED = {path: pin_for(path, value, None) for path, value in flatten(REPLY).items()}


@pytest.mark.parametrize(
    "change",
    [
        {"new": 1},
        {"choices": [{"text": "a", "new": 1}]},
        {"meta": {"new": 1}},
        {"id": "cmpl-fedcba9876543210", "total_ms": 7, "p": 0.50001},
    ],
)
def test_additions_and_what_varies_pass(change):
    assert broken_pins(PINNED, flatten(REPLY | change)) == []


@pytest.mark.parametrize(
    "change",
    [
        {"n": 2},
        {"n": True},
        {"n": 1.0},
        {"p": 0.51},
        {"why": "x"},
        {"total_ms": "1.5"},
        {"total_ms": None},
        {"id": "msg_0123456789abcdef"},
        {"meta": []},
        {"choices": [{"content": "a"}]},
        {"choices": [{"text": "a"}] * 2},
    ],
)
def test_another_value_type_or_name_fails(change):
    assert len(broken_pins(PINNED, flatten(REPLY | change))) == 1


def test_a_stream_may_be_cut_anywhere_and_gain_events_but_not_change_their_order():
    start, end = ("start", {"n": 0}), ("end", {"n": 2})
    pinned = flatten_stream([start, ("part", {"text": "a"}), ("part", {"text": "b"}), end])
    whole = ("part", {"text": "ab"})
    assert not broken_pins(pinned, flatten_stream([start, ("ping", {}), whole, end]))
    assert broken_pins(pinned, flatten_stream([start, end, whole]))
    assert broken_pins(pinned, flatten_stream([start, ("part", {"text": "b"}), end]))
