"""Conversations through the ChatPrompter, with one template of ours for each form of call."""

import json
from pathlib import Path

import pytest
from test_model_templates import TOOLS, call, published_templates, read_template, say

FOLDER = Path(__file__).parent / "templates" / "forms"
FORMS = {path.stem: path.read_text() for path in sorted(FOLDER.glob("*.jinja"))}
# As ToolForm and OutputStart number them.
NO_FORM, JSON, XML, LLAMA, GENERIC, GEMMA = range(6)
MAY_REASON, IN_REASONING, IN_ANSWER = range(3)

every_template = pytest.mark.parametrize(
    "template",
    [*(pytest.param(FOLDER / f"{name}.jinja", id=name) for name in FORMS), *published_templates()],
    indirect=True,
)


@pytest.fixture(scope="module", name="prepare")
def prepare_fixture(render, generated_model):
    def prepare(template, messages, tools=None, kwargs=None, **options):
        return render(template, messages, tools, kwargs, model=generated_model(), options=options)

    return prepare


@pytest.fixture(name="template")
def template_fixture(request, render):
    template = read_template(request.param)
    if "error" in render(template):
        pytest.skip("the template cannot render a lone question")
    return template


def calling(*queries, **more):
    calls = [
        call(number, "search", json.dumps({"query": query}))
        for number, query in enumerate(queries, 1)
    ]
    return say("assistant", "", tool_calls=calls, **more)


def result(number, content):
    return say("tool", content, tool_call_id=f"call0000{number}")


def gemma_text(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{gemma_text(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(gemma_text, value)) + "]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else json.dumps(value)


def call_text(form, name, arguments):
    """A call as a model writes it."""
    if form == GEMMA:
        return f"<|tool_call>call:{name}{gemma_text(arguments)}<tool_call|>"
    if form == LLAMA:
        return json.dumps({"name": name, "parameters": arguments}, ensure_ascii=False)
    body = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    if form == XML:
        body = f"<function={name}>\n"
        for key, value in arguments.items():
            text = value if isinstance(value, str | bool) else json.dumps(value, ensure_ascii=False)
            body += f"<parameter={key}>\n{text}\n</parameter>\n"
        body += "</function>"
    return f"<tool_call>\n{body}\n</tool_call>"


def form_of(prepare, template):
    return prepare(template, [say("user", "Hi")], TOOLS)["form"]


def in_order(text, *words):
    places = [text.find(word) for word in words]
    return -1 not in places and places == sorted(places)
