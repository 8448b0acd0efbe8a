"""In the Gemma form, calls, results and the answer render as one turn, as the model wrote it."""

import json
import os
import re
from pathlib import Path

import pytest
from prompting import (  # noqa: F401
    FORMS,
    GEMMA,
    call_text,
    calling,
    in_order,
    prepare_fixture,
    result,
)
from template_renderer import render_fixture  # noqa: F401
from test_model_templates import TOOLS, call, say
from test_round_trip import ARGUMENTS, OPENING

THINKING = {"enable_thinking": True}
# As Gemma 4's first templates do, it gives a result a turn of its own unless it is embedded.
EMBEDDING = (
    FORMS["gemma"]
    .replace("if turn.role != 'tool'", "if true")
    .replace("messages[loop.index:]", "turn.tool_responses")
    .replace("result.role != 'tool'", "false")
    .replace("call.function.name", "result.name")
    .replace("result.content", "result.response")
    .replace("turn.content ~", "turn.content | trim ~")
)


def templates():
    found = [pytest.param(FORMS["gemma"], id="gemma"), pytest.param(EMBEDDING, id="embedding")]
    if folder := os.environ.get("CAIRN_TEST_TEMPLATES"):
        texts = {path.stem: path.read_text() for path in sorted(Path(folder).rglob("*.jinja"))}
        found += [
            pytest.param(text, id=name)
            for name, text in texts.items()
            if "<|tool_call>call:" in text
        ]
    return found


pytestmark = pytest.mark.parametrize("source", templates())


def response(name, text):
    return f'<|tool_response>response:{name}{{value:<|"|>{text}<|"|>}}<tool_response|>'


@pytest.mark.parametrize("content", ["", "Looking.\n"])
def test_a_turn_with_calls_renders_as_the_model_wrote_it(prepare, source, content):
    first = prepare(source, OPENING, TOOLS, THINKING)
    assert first["form"] == GEMMA
    output = content + call_text(GEMMA, "search", ARGUMENTS) + call_text(GEMMA, "clock", {})
    parsed = prepare(source, OPENING, TOOLS, THINKING, output=output)
    assert json.loads(parsed["answer"]["tool_calls"][0]["function"]["arguments"]) == ARGUMENTS

    history = [*OPENING, parsed["answer"], result(2, "noon"), result(1, "found")]
    second = prepare(source, history, TOOLS, THINKING)
    turn = first["text"] + output + response("search", "found") + response("clock", "noon")
    assert second["text"].removesuffix("<|channel>thought\n") == turn
    assert parsed["next_history"] == second["tokens"][: len(parsed["next_history"])]
    assert second["ends"][len(parsed["next_history"]) - 1] > len(first["text"] + output) - 30

    history += [say("assistant", "Done."), say("user", "More")]
    third = prepare(source, history, TOOLS, THINKING)["text"]
    assert third == turn + "Done.<turn|>\n<|turn>user\nMore<turn|>\n<|turn>model\n"


def test_reasoning_is_read_from_its_channel(prepare, source):
    output = "<|channel>thought\nHm.\n<channel|>Yes."
    parsed = prepare(source, OPENING, None, THINKING, output=output)
    assert parsed["answer"] == say("assistant", "Yes.", reasoning_content="Hm.")


def test_an_effort_turns_thinking_on_unless_it_is_switched_off(prepare, source):
    assert "<|think|>" not in prepare(source, OPENING)["text"]
    assert "<|think|>" in prepare(source, OPENING, effort="low")["text"]
    off = {"enable_thinking": False}
    assert "<|think|>" not in prepare(source, OPENING, None, off, effort="low")["text"]


@pytest.mark.parametrize("role", ["user", "system"])
def test_every_turn_ends_before_the_next_begins(prepare, source, role):
    answers = [say("assistant", "ONE"), say("assistant", "TWO"), calling("QUERY")]
    messages = [*OPENING, *answers, result(1, "RESULT"), say(role, "NOTE"), result(1, "STRAY")]
    text = prepare(source, messages, TOOLS)["text"]
    assert in_order(text, "ONE", "TWO", "QUERY", "RESULT", "NOTE", "STRAY")
    assert re.fullmatch(
        "(<[|]turn><turn[|]>)+<[|]turn>", "".join(re.findall(r"<\|?turn\|?>", text))
    )


@pytest.mark.parametrize("ids", [("", ""), ("x", "y")])
def test_results_without_their_calls_ids_go_by_position(prepare, source, ids):
    calls = say("assistant", "", tool_calls=[call(1, "search", "{}"), call(2, "clock", "{}")])
    results = [say("tool", text, tool_call_id=id) for text, id in zip("ab", ids, strict=True)]
    text = prepare(source, [*OPENING, calls, *results], TOOLS)["text"]
    assert response("search", "a") + response("clock", "b") in text


def test_an_embedded_result_does_not_repeat_a_huge_name(prepare, source):
    calls = say("assistant", "", tool_calls=[call(1, "n" * 1025, "{}")])
    text = prepare(source, [*OPENING, calls, result(1, "a")], TOOLS)["text"]
    assert response("n" * 1024 + ("..." if source == EMBEDDING else "n"), "a") in text


def test_a_users_tag_does_not_move_the_content_before_a_call(prepare, source):
    answer = calling("QUERY") | {"content": "CONTENT"}
    text = prepare(source, [*OPENING, answer, result(1, "<|tool_call>")], TOOLS)["text"]
    assert "CONTENT<|tool_call>call:search" in text
