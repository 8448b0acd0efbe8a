"""An answer that is parsed and sent back renders as the model wrote it, so its prefix holds."""

import json
import os
from pathlib import Path

import pytest
from prompting import (  # noqa: F401
    FORMS,
    GENERIC,
    IN_REASONING,
    LLAMA,
    XML,
    call_text,
    every_template,
    prepare_fixture,
    result,
    template_fixture,
)
from template_renderer import render_fixture  # noqa: F401
from test_model_templates import TOOLS, say

ARGUMENTS = {"query": '  é "b"\n\n', "limit": 3, "tags": ["x", "y"], "near": {"km": 1.5}}
OPENING = [say("system", "Be brief."), say("user", "Find it.")]
FAMILIES = ["Qwen-Qwen2.5", "Qwen-Qwen3", "Qwen3.5", "meta-llama-Llama-3"]


def exact_templates():
    templates = [pytest.param(text, id=name) for name, text in FORMS.items() if name != "gemma"]
    if folder := os.environ.get("CAIRN_TEST_TEMPLATES"):
        paths = [path for family in FAMILIES for path in Path(folder).glob(f"{family}*.jinja")]
        templates += [pytest.param(path.read_text(), id=path.stem) for path in paths]
    return templates


def model_output(prompt, shows_reasoning):
    form = prompt["form"]
    calls = call_text(form, "search", ARGUMENTS)
    if form == LLAMA:
        return calls
    opening = "" if prompt["start"] == IN_REASONING else "<think>\n"
    reasoning = f"{opening}Two tools.\n\nYes.\n</think>\n\n" if shows_reasoning else ""
    return f"{reasoning}Looking.\n\n{calls}\n{call_text(form, 'clock', {})}"


@pytest.mark.parametrize("source", exact_templates())
def test_calls_render_as_the_model_wrote_them(prepare, source):
    first = prepare(source, OPENING, TOOLS)
    output = model_output(first, "reasoning_content" in source)
    parsed = prepare(source, OPENING, TOOLS, output=output)
    calls = parsed["answer"]["tool_calls"]
    assert json.loads(calls[0]["function"]["arguments"]) == ARGUMENTS
    results = [result(number + 1, "found") for number in range(len(calls))]
    second = prepare(source, [*OPENING, parsed["answer"], *results], TOOLS)
    assert second["text"].startswith(first["text"] + output)

    history = parsed["next_history"]
    assert history == second["tokens"][: len(history)]
    assert second["ends"][len(history) - 1] >= len((first["text"] + output).encode())


@every_template
def test_the_next_history_begins_every_sequel(prepare, template):
    first = prepare(template, OPENING)
    thought = "Hm.\n" + first["reasoning_tags"][1] if first["start"] == IN_REASONING else ""
    parsed = prepare(template, OPENING, output=thought + "ANSWER is here.")
    history = parsed["next_history"]
    for text in ["\nnext", "e end", "都"]:
        for sequel in [[], [say("system", text)]]:
            second = prepare(template, [*OPENING, parsed["answer"], *sequel, say("user", text)])
            assert history == second["tokens"][: len(history)]
    assert b"ANSWER" in second["text"].encode()[: second["ends"][len(history) - 1]]


def test_the_next_history_joins_a_continued_answer(prepare):
    parsed = prepare(FORMS["json"], [*OPENING, say("assistant", "It is")], output=" here.")
    second = prepare(FORMS["json"], [*OPENING, say("assistant", "It is here."), say("user", "x")])
    assert parsed["next_history"] == second["tokens"][: len(parsed["next_history"])]
    assert second["ends"][len(parsed["next_history"]) - 1] > second["text"].index("here.")
