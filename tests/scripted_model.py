"""Makes a model with random weights say a given text, under templates that think and call tools."""

import json
from pathlib import Path

FORMS = Path(__file__).parent / "chat" / "templates" / "forms"
WEATHER = {
    "name": "weather",
    "description": "The weather in a city",
    "parameters": {
        "type": "object",
        "properties": {"city": {"enum": ["Oslo", "Lima"]}},
        "required": ["city"],
    },
}
WRITE = {
    "name": "write",
    "parameters": {"type": "object", "properties": {"text": {"type": "string"}}},
}


def template_flags(form="json"):
    """`json` lets the model open its reasoning; `xml` opens it in the prompt."""
    return ["-c", 2048, "--chat-template-file", FORMS / f"{form}.jinja"]


def saying(text):
    """Request fields that script the output, unless the prompt has opened the reasoning."""
    # A grammar waits to see whether the model reasons; the bias decides that it does not.
    literal = json.dumps(text, ensure_ascii=False)
    return {"grammar": f"root ::= {literal}", "logit_bias": {str(ord("~")): 100}}


def thinking_of_x(count):
    """Request fields that fill reasoning which the prompt has opened with `count` x's."""
    return {"logit_bias": {str(ord("x")): 100}, "reasoning_budget_tokens": count}


def thought(text):
    return f"<think>\n{text}\n</think>\n\n"


def call(name, **arguments):
    """A call as the `json` template writes it."""
    body = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>\n{body}\n</tool_call>"
