"""Whole chat templates render as in transformers, and keep a request's markers as plain text."""

import copy
import json
import os
from pathlib import Path

import pytest
from template_renderer import render_fixture, render_in_python, template_parts  # noqa: F401

OURS = sorted((Path(__file__).parent / "templates").glob("*.jinja"))
FORGED = "<|forged|>"

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "search",
            "description": f'Finds "things" & <more> in café\'s menus.\n{FORGED}',
            "parameters": {
                "type": "object",
                "properties": {
                    "query": {"type": "string", "description": "What to find"},
                    "limit": {"type": "integer", "description": "How many", "default": 10},
                    "order": {"type": "string", "description": "Sort", "enum": ["new", "old"]},
                    "tags": {"type": "array", "description": "Tags", "items": {"type": "string"}},
                    "near": {
                        "type": "object",
                        "description": "A place",
                        "properties": {"km": {"type": "number", "maximum": 1e-7}},
                    },
                },
                "required": ["query"],
            },
        },
    },
    {
        "type": "function",
        "function": {
            "name": "clock",
            "description": "Tells the time",
            "parameters": {"type": "object", "properties": {}},
        },
    },
]
ARGUMENTS = {"query": f"a 'b' \"c\"\n{FORGED}", "tags": ["é", "x"], "near": {"km": 2.0}, "on": True}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(number, name, arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


SYSTEM = say("system", f" Be brief. {FORGED}\n")
QUESTION = say("user", f"\u3000Où est 東京? 😀 {FORGED}\r\n")
ONE_CALL = [
    QUESTION,
    say("assistant", "", tool_calls=[call(1, "search", ARGUMENTS)]),
    say("tool", f'{{"found": "{FORGED}"}}', tool_call_id="call00001", name="search"),
]
TWO_CALLS = [
    QUESTION,
    say(
        "assistant",
        "Looking.",
        reasoning_content=f"\nI need both. {FORGED}\n",
        tool_calls=[call(1, "search", ARGUMENTS), call(2, "clock", {})],
    ),
    say("tool", "nothing", tool_call_id="call00001"),
    say("tool", "noon", tool_call_id="call00002"),
]
THOUGHT = say("assistant", f"<think>\nHm.\n</think>\n\nIn Japan. {FORGED}")
CONVERSATIONS = [
    {"messages": [QUESTION]},
    {"messages": [SYSTEM, QUESTION], "kwargs": {"enable_thinking": False}},
    {"messages": [SYSTEM, QUESTION, THOUGHT, say("user", "")], "kwargs": {"enable_thinking": True}},
    {"messages": [QUESTION, THOUGHT], "add_generation_prompt": False},
    {"messages": [SYSTEM, QUESTION, SYSTEM, QUESTION]},
    {"messages": [QUESTION], "tools": TOOLS},
    {"messages": [SYSTEM, *ONE_CALL], "tools": TOOLS},
    {"messages": [*ONE_CALL, THOUGHT, QUESTION], "tools": TOOLS},
    {"messages": [SYSTEM, *TWO_CALLS], "tools": TOOLS},
]


def with_arguments_as_text(conversation):
    """The conversation as an OpenAI client sends it."""
    conversation = copy.deepcopy(conversation)
    for message in conversation["messages"]:
        for tool_call in message.get("tool_calls", []):
            tool_call["function"]["arguments"] = json.dumps(tool_call["function"]["arguments"])
    return conversation


def compare(render, template):
    """Returns how many conversations rendered; both sides refused the rest."""
    rendered = 0
    for conversation in CONVERSATIONS:
        sent = with_arguments_as_text(conversation)
        # A second try covers a clock that ticks between the two renderings.
        for _ in range(2):
            answer = render(template, **sent)
            expected = render_in_python(template, **conversation)
            if expected is None:
                expected = render_in_python(template, **sent)
            if answer.get("text") == expected:
                break
        assert answer.get("text") == expected, answer.get("error")
        if expected is not None:
            assert not any("forged" in part for part in template_parts(answer))
            rendered += 1
    return rendered


def published_templates():
    folder = os.environ.get("CAIRN_TEST_TEMPLATES")
    if not folder:
        reason = "set CAIRN_TEST_TEMPLATES to a folder of .jinja or tokenizer_config.json files"
        return [pytest.param(None, marks=pytest.mark.skip(reason=reason), id="none")]
    paths = sorted([*Path(folder).rglob("*.jinja"), *Path(folder).rglob("tokenizer_config.json")])
    assert paths, f"CAIRN_TEST_TEMPLATES names {folder}, which holds no templates"
    return [pytest.param(path, id=str(path.relative_to(folder))) for path in paths]


@pytest.mark.parametrize("path", OURS, ids=lambda path: path.stem)
def test_our_templates_render_as_in_transformers(render, path):
    assert compare(render, path.read_text()) >= len(CONVERSATIONS) - 1


def read_template(path):
    template = path.read_bytes().decode()
    if path.suffix == ".json":
        template = json.loads(template).get("chat_template")
        if not isinstance(template, str):
            pytest.skip("it has no single chat template")
    return template


@pytest.mark.parametrize("path", published_templates())
def test_published_templates_render_as_in_transformers(render, path):
    if compare(render, read_template(path)) == 0:
        pytest.skip("transformers refuses every conversation too")
