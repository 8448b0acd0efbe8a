"""Gemma 4's calls and reasoning, through each dialect."""

import json

import pytest
from dialects import events_of, prompt_of
from scripted_model import WEATHER, saying, template_flags

QUESTION = {"role": "user", "content": "Weather?"}
CALLS = "".join(
    f'<|tool_call>call:weather{{city:<|"|>{city}<|"|>}}<tool_call|>' for city in ["Oslo", "Lima"]
)
SAID = saying(f"<|channel>thought\nHm.\n<channel|>Wait.{CALLS}")
SAID |= {"chat_template_kwargs": {"enable_thinking": True}}
ARGUMENTS = [{"city": "Oslo"}, {"city": "Lima"}]
RESULTS = '<|tool_response>response:weather{value:<|"|>Rain<|"|>}<tool_response|>' * 2
TURN = f"<|turn>model\n<|channel>thought\nHm.\n<channel|>Wait.{CALLS}{RESULTS}"
CHAT = {"messages": [QUESTION], "tools": [{"type": "function", "function": WEATHER}]}


@pytest.fixture(scope="module")
def gemma(serve):
    return serve(*template_flags("gemma"))


def test_chat_completions_round_trip(gemma):
    choice = gemma.ok("/v1/chat/completions", CHAT | SAID)["choices"][0]
    calls = choice["message"]["tool_calls"]
    assert choice["finish_reason"] == "tool_calls"
    assert [json.loads(call["function"]["arguments"]) for call in calls] == ARGUMENTS
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "Rain"} for call in calls]
    sequel = CHAT | {"messages": [QUESTION, choice["message"], *results]}
    assert gemma.ok("/apply-template", sequel)["prompt"].endswith(TURN)


def test_messages_round_trip(gemma):
    tool = {"name": "weather", "input_schema": WEATHER["parameters"]}
    body = {"messages": [QUESTION], "tools": [tool], "max_tokens": 400}
    blocks = gemma.ok("/v1/messages", body | SAID)["content"]
    assert [block["type"] for block in blocks] == ["thinking", "text", "tool_use", "tool_use"]
    assert [block["input"] for block in blocks[2:]] == ARGUMENTS
    events = events_of(gemma, "/v1/messages", body | SAID)
    fragments = [event.get("delta", {}).get("partial_json", "") for event in events]
    assert "".join(fragments) == "".join(map(json.dumps, ARGUMENTS))

    results = [
        {"type": "tool_result", "tool_use_id": block["id"], "content": "Rain"}
        for block in blocks[2:]
    ]
    turns = [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
    assert prompt_of(gemma, "/v1/messages", body | {"messages": [QUESTION, *turns]}).endswith(TURN)


def test_responses_round_trip(gemma):
    body = {"input": [QUESTION], "tools": [{"type": "function"} | WEATHER]}
    items = events_of(gemma, "/v1/responses", body | SAID)[-1]["response"]["output"]
    assert [json.loads(item["arguments"]) for item in items[2:]] == ARGUMENTS
    results = [
        {"type": "function_call_output", "call_id": item["call_id"], "output": "Rain"}
        for item in items[2:]
    ]
    sequel = body | {"input": [QUESTION, *items, *results]}
    assert prompt_of(gemma, "/v1/responses", sequel).endswith(TURN)


def test_a_named_choice_yields_a_call_that_fits_the_schema(gemma):
    named = {"tool_choice": {"type": "function", "function": {"name": "weather"}}, "seed": 1}
    (call,) = gemma.ok("/v1/chat/completions", CHAT | named)["choices"][0]["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) in ARGUMENTS


@pytest.mark.parametrize(
    ("limit", "length"),
    [
        ({"reasoning_budget_tokens": 5}, 5),
        (
            {
                "reasoning_loop_min_tokens": 24,
                "reasoning_loop_min_coverage": 12,
                "reasoning_loop_check_interval": 8,
            },
            24,
        ),
    ],
)
def test_the_budget_and_the_loop_guard_close_the_channel(gemma, limit, length):
    begun = {"role": "assistant", "content": "<|channel>thought\n"}
    body = {"messages": [QUESTION, begun], "reasoning_effort": "low", "max_tokens": length + 15}
    body |= {"logit_bias": {str(ord("x")): 100}} | limit
    message = gemma.ok("/v1/chat/completions", body)["choices"][0]["message"]
    assert message["reasoning_content"] == "x" * length
    assert set(message["content"]) == {"x"}
