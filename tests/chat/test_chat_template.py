"""OpenAI messages reach a template in the form that it expects, and never as control tokens."""

import json

import pytest
from template_renderer import render_fixture, template_parts  # noqa: F401

DUMP = "{{ messages | tojson }}"
USER = {"role": "user", "content": "Hello"}


def calling(arguments):
    tool_call = {"id": "1", "function": {"name": "f", "arguments": arguments}}
    return [{"role": "assistant", "content": None, "tool_calls": [tool_call]}]


def nested(levels):
    return "[" * levels + "]" * levels


@pytest.mark.parametrize(
    "expression",
    [
        "x",
        "x + ''",
        "'' ~ x",
        "x * 1",
        "(x ~ 'é')[:-1]",
        "x[::-1][::-1]",
        "x | list | join",
        "''.join([x])",
        "(' ' + x) | trim",
        "(x + ',').split(',')[0]",
        "x | upper | lower",
        "x.replace('?', '!')",
        "'?'.replace('?', x)",
        "'%s' % x",
        "'{}'.format(x)",
        "x | indent",
        "x | safe",
        "[x] | string",
        "{x: 1} | tojson",
        "{'k': [x]} | tojson(indent=1)",
        "{x: 1} | first",
        "echo(x)",
    ],
)
def test_text_keeps_its_origin(render, expression):
    def marked(origin):
        answer = render(
            "{% macro echo(text) %}{{ text }}{% endmacro %}"
            f"{{% set x = {origin} %}}{{{{ {expression} }}}}",
            [{"role": "user", "content": "<|end|>"}],
        )
        assert "<|end|>" in answer["text"]
        return template_parts(answer)

    assert "<|end|>" in marked("'<|end|>'")
    assert not set("".join(marked("messages[0].content"))) & set("<|end>")


def test_tools_and_kwargs_are_request_text_but_special_tokens_are_not(render):
    answer = render(
        "{{ bos_token }}{{ tools[0].a }}{{ note }}{{ 7 }}{{ strftime_now(note) }}{{ eos_token }}",
        tools=[{"a": "<|end|>"}],
        kwargs={"note": "<|end|>"},
    )
    assert template_parts(answer) == ["<s>", "</s>"]


@pytest.mark.parametrize(("role", "parts"), [("user", ["<|user|>"]), ("end", ["<|", "|>"])])
def test_only_a_standard_role_completes_a_control_token(render, role, parts):
    answer = render("{{ '<|' + messages[0].role + '|>' }}", [{"role": role, "content": ""}])
    assert template_parts(answer) == parts


def test_content_becomes_a_string_and_empty_fields_go(render):
    parts = [{"type": "text", "text": "a"}, {"type": "refusal", "refusal": "b"}]
    messages = [
        {"role": "user", "content": parts, "name": "n"},
        {"role": "assistant", "content": None, "tool_calls": [], "reasoning_content": None},
        {"role": "assistant"},
    ]
    assert json.loads(render(DUMP, messages)["text"]) == [
        {"role": "user", "content": "a\nb", "name": "n"},
        {"role": "assistant", "content": ""},
        {"role": "assistant", "content": ""},
    ]


def test_the_developer_role_is_system_unless_the_template_knows_it(render):
    messages = [{"role": "developer", "content": ""}]
    assert render("{{ messages[0].role }}", messages)["text"] == "system"
    assert render("{{ messages[0].role == 'developer' }}", messages)["text"] == "True"


@pytest.mark.parametrize(
    ("sent", "seen"),
    [
        ('{"b":1,"a":[2]}', {"b": 1, "a": [2]}),
        (json.dumps({"a": '"' + "[" * 99}), {"a": '"' + "[" * 99}),
        ({"a": 1}, {"a": 1}),
        ("", {}),
        (None, {}),
        ("{", {"arguments": "{"}),
        ("[1]", {"arguments": "[1]"}),
        pytest.param(
            f'{{"a":{nested(9999)}}}', {"arguments": f'{{"a":{nested(9999)}}}'}, id="deep"
        ),
    ],
)
def test_arguments_become_an_object(render, sent, seen):
    template = "{{ messages[0].tool_calls[0].function.arguments | tojson }}"
    assert render(template, calling(sent))["text"] == json.dumps(seen)


def test_arguments_stay_text_for_a_template_that_needs_text(render):
    template = "{{ '>' + messages[0].tool_calls[0].function.arguments }}"
    assert render(template, calling('{"a":1}'))["text"] == '>{"a":1}'


@pytest.mark.parametrize(
    ("messages", "steps_per_pair", "outcome"),
    [
        (2000, 25, "done"),
        (2000, 30, "more than 114000000 steps"),
        (6000, 13, "done"),
        (6000, 15, "more than 500000000 steps"),
    ],
)
def test_a_longer_conversation_gets_more_steps_up_to_a_ceiling(
    render, messages, steps_per_pair, outcome
):
    # Comparing costs a step for each 64 bytes, but no time when the first bytes differ.
    quadratic = (
        "{% set a = 'a' * 64 * steps * (messages | length) %}{% set b = 'b' ~ a %}"
        "{% for message in messages if a == b %}{% endfor %}done"
    )
    answer = render(quadratic, [USER] * messages, kwargs={"steps": steps_per_pair})
    assert outcome in answer.get("error", answer.get("text"))


def test_no_tools_are_none(render):
    assert render("{{ tools }}", tools=[])["text"] == "None"


@pytest.mark.parametrize(
    ("request_fields", "cause"),
    [
        ({"messages": []}, "at least one message"),
        ({"messages": [USER, "hi"]}, "messages[1] must be an object"),
        ({"messages": [{"content": "hi"}]}, "messages[0].role"),
        ({"messages": [USER | {"content": 1}]}, "messages[0].content must"),
        ({"messages": [USER | {"content": ["hi"]}]}, "messages[0].content[0]"),
        ({"messages": [USER | {"tool_calls": "f"}]}, "tool_calls must be an array"),
        ({"messages": [USER | {"tool_calls": [{}]}]}, "tool_calls[0].function.name"),
        ({"tools": ["f"]}, "tools must be"),
        ({"tools": [{"a": json.loads(nested(99))}]}, "levels deep"),
        ({"kwargs": [1]}, "must be an object"),
        ({"kwargs": {"messages": []}}, "cannot set 'messages'"),
    ],
)
def test_malformed_input_is_refused_by_name(render, request_fields, cause):
    answer = render(DUMP, **request_fields)
    assert cause in answer["error"]
    assert not answer["unsupported"]


def test_an_image_is_unsupported(render):
    answer = render(DUMP, [USER | {"content": [{"type": "image_url", "image_url": {}}]}])
    assert "image_url" in answer["error"]
    assert answer["unsupported"]


def test_the_fallback_template_is_chatml(render):
    turn = "<|im_start|>user\nHello<|im_end|>\n"
    assert render(None)["text"] == turn + "<|im_start|>assistant\n"
    assert render(None, add_generation_prompt=False)["text"] == turn
