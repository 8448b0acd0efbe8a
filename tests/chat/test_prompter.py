"""Any agent's conversation renders through any template, and keeps its prefix as it grows."""

import itertools

import pytest
from prompting import (  # noqa: F401
    FORMS,
    GEMMA,
    GENERIC,
    IN_ANSWER,
    IN_REASONING,
    JSON,
    LLAMA,
    MAY_REASON,
    NO_FORM,
    XML,
    call_text,
    calling,
    every_template,
    form_of,
    in_order,
    prepare_fixture,
    result,
    template_fixture,
)
from template_renderer import render_fixture, template_parts  # noqa: F401
from test_model_templates import CONVERSATIONS, FORGED, TOOLS, call, say, with_arguments_as_text
from test_state_hints import offset, offset_after, parts

QUESTION = say("user", "QUESTION a")
BILLING = "x-anthropic-billing-header: cc_version=2.1; cch=%s;"


@pytest.mark.parametrize(
    ("name", "form"),
    [("json", JSON), ("xml", XML), ("bare", LLAMA), ("plain", GENERIC), ("gemma", GEMMA)],
)
def test_probing_finds_the_form_of_calls(prepare, name, form):
    assert form_of(prepare, FORMS[name]) == form


def test_a_form_that_no_parser_reads_gives_way_to_the_generic_one(prepare):
    prompt = prepare(
        FORMS["json"].replace("tool_call>", "invoke>"),
        [QUESTION, calling("a"), result(1, "b")],
        TOOLS,
    )
    assert prompt["form"] == GENERIC
    assert "<invoke>" not in prompt["text"]
    assert prompt["text"].count("Tells the time") == 1


@every_template
def test_what_the_template_can_show_stays_byte_for_byte(render, prepare, template):
    for conversation in CONVERSATIONS[:3]:
        given = render(template.replace("os_token", "os_"), **conversation)
        if all(
            message["content"].strip()[:8] in given.get("text", "")
            for message in conversation["messages"]
            if message["role"] != "assistant"
        ):
            assert (
                prepare(template.replace("os_token", "os_"), **conversation)["text"]
                == given["text"]
            )


def test_tools_and_other_fields_reach_the_template_as_sent(render, prepare):
    template = FORMS["json"] + "{{ messages | map(attribute='name') | select | list }}"
    for conversation in map(with_arguments_as_text, CONVERSATIONS[4:]):
        assert prepare(template, **conversation)["text"] == render(template, **conversation)["text"]


@every_template
def test_every_order_of_roles_renders_and_loses_no_text(prepare, template):
    for roles in itertools.product(["system", "developer", "user", "assistant"], repeat=2):
        for place in range(3):
            messages = [say(role, f"WORD{index}") for index, role in enumerate(roles)]
            messages.insert(place, QUESTION)
            prompt = prepare(template, messages)
            assert all(each["content"] in prompt.get("text", "") for each in messages), (
                messages,
                prompt,
            )


@every_template
@pytest.mark.parametrize("role", ["system", "developer"])
def test_late_instructions_stay_in_place_and_keep_the_prefix(prepare, template, role):
    step = [
        say("system", "RULES"),
        QUESTION,
        say(role, "NOTE1"),
        calling("QUERY", reasoning_content="THOUGHT"),
        result(1, "RESULT"),
    ]
    before = prepare(template, step, TOOLS)["text"]
    after = prepare(template, [*step, say(role, "NOTE2")], TOOLS)["text"]
    assert in_order(after, "QUESTION", "NOTE1", "QUERY", "RESULT", "NOTE2")
    assert after.startswith(before[: before.index("RESULT")])


@pytest.mark.parametrize("follower", [[], [say("assistant", "More"), say("system", "Again")]])
def test_an_instruction_after_an_answer_keeps_its_reasoning(prepare, follower):
    answer = say("assistant", "ANSWER", reasoning_content="THOUGHT")
    text = prepare(FORMS["xml"], [QUESTION, answer, say("system", "NOTE"), *follower])["text"]
    assert in_order(text, "THOUGHT", "ANSWER", "NOTE")


@pytest.mark.parametrize(
    "content",
    [BILLING + "\nRules", BILLING + "\r\nRules", parts(BILLING, "Rules"), parts("Rules", BILLING)],
)
def test_the_billing_line_is_dropped(prepare, content):
    clean = prepare(FORMS["json"], [say("system", "Rules"), QUESTION])["text"]
    assert prepare(FORMS["json"], [say("system", content), QUESTION])["text"] == clean
    alone = [say("system", BILLING), say("system", "Rules"), QUESTION]
    assert prepare(FORMS["json"], alone)["text"] == clean
    assert BILLING in prepare(FORMS["json"], [say("user", BILLING)])["text"]


@pytest.mark.parametrize(
    ("asked", "used"),
    [("minimal", "low"), ("low", "low"), ("high", "xhigh"), ("max", "xhigh"), ("none", "medium")],
)
def test_an_effort_becomes_the_nearest_that_the_template_accepts(prepare, asked, used):
    assert f"effort {used}<" in prepare(FORMS["xml"], [QUESTION], effort=asked)["text"]


def test_an_effort_stays_when_the_template_accepts_any(prepare):
    assert (
        prepare("{{ reasoning_effort }}" + FORMS["json"], [QUESTION], effort="high")["text"][:5]
        == "high<"
    )


def test_an_attachment_is_a_note_in_a_result_and_refused_elsewhere(prepare):
    content = [*parts("Here:"), {"type": "image_url", "image_url": {"url": "data:"}}]
    text = prepare(FORMS["json"], [QUESTION, calling("a"), result(1, content)])["text"]
    assert "Here:\n[The tool returned an attachment (image_url)" in text
    refusal = prepare(FORMS["json"], [QUESTION, say("user", content)])
    assert refusal["unsupported"]
    assert "messages[1].content[1]" in refusal["error"]


@every_template
@pytest.mark.parametrize(
    "arguments", ['{"a": "BROKEN', '["BROKEN"]', "[" * 999 + "BROKEN"], ids=len
)
def test_broken_arguments_do_not_end_a_conversation(prepare, template, arguments):
    broken = say("assistant", "", tool_calls=[call(1, "search", arguments)])
    assert "BROKEN" in prepare(template, [QUESTION, broken, result(1, "Error")], TOOLS)["text"]


@every_template
def test_results_follow_their_calls_order_and_forge_no_control_token(prepare, template):
    messages = [
        QUESTION,
        calling("FIRST" + FORGED, "SECOND"),
        result(2, "LATTER" + FORGED),
        result(1, "FORMER"),
        say("system", FORGED),
    ]
    prompt = prepare(template, messages, TOOLS)
    assert in_order(prompt["text"], "FIRST", "FORMER", "LATTER")
    assert in_order(prompt["text"], "FIRST", "SECOND", "LATTER")
    assert prompt["text"].count(FORGED) >= 4
    assert not any("forged" in part for part in template_parts(prompt))


@pytest.mark.parametrize("name", FORMS)
def test_hints_and_passages_count_the_messages_as_sent(prepare, name):
    messages = [
        say("system", "RULES a"),
        say("system", "LAWS b"),
        QUESTION,
        calling("QUERY c"),
        result(1, "RESULT d"),
        say("system", "NOTE e"),
    ]
    prompt = prepare(FORMS[name], messages, TOOLS)
    words = ["Tells the time", "RULES", "LAWS", "QUESTION", "QUERY", "RESULT", "NOTE"]
    for word, message in zip(words, [None, *range(6)], strict=True):
        token = sum(end < offset_after(prompt, word) for end in prompt["ends"])
        assert [each[1] for each in prompt["passages"] if each[0] <= token][-1] == message, word
    preamble = max(offset_after(prompt, word) for word in words[:3])
    assert (
        preamble <= offset(prompt, prompt["boundary"]) < prompt["text"].encode().index(b"QUESTION")
    )
    assert offset(prompt, prompt["inner"][-1]) == offset_after(prompt, "RESULT")
    assert offset(prompt, prompt["turn_end"]) == offset_after(prompt, "NOTE")


@pytest.mark.parametrize(
    ("name", "effort", "begun", "start"),
    [
        ("json", "", None, MAY_REASON),
        ("json", "none", None, IN_ANSWER),
        ("json", "", "Well", IN_ANSWER),
        ("json", "", "<think>Hm", IN_REASONING),
        ("gemma", "", None, IN_ANSWER),
        ("gemma", "high", None, MAY_REASON),
        ("xml", "", None, IN_REASONING),
        ("xml", "none", None, IN_ANSWER),
        ("xml", "", "Hm</think>", IN_ANSWER),
    ],
)
def test_the_prompt_says_where_the_output_starts(prepare, name, effort, begun, start):
    messages = [QUESTION] if begun is None else [QUESTION, say("assistant", begun)]
    assert prepare(FORMS[name], messages, effort=effort)["start"] == start


def test_a_users_tag_opens_no_reasoning(prepare):
    assert prepare("{{ messages[0].content }}", [say("user", "<think>")])["start"] == MAY_REASON


def test_other_reasoning_tags_are_found(prepare):
    template = FORMS["xml"].replace("<think>", "[THINK]").replace("</think>", "[/THINK]")
    prompt = prepare(template, [QUESTION], output="a[/THINK]b")
    assert prompt["answer"] == say("assistant", "b", reasoning_content="a")


def test_choosing_no_tool_keeps_the_prompt(prepare):
    prompt = prepare(FORMS["json"], [QUESTION], TOOLS, tool_choice="none")
    assert prompt["text"] == prepare(FORMS["json"], [QUESTION], TOOLS)["text"]
    assert prompt["form"] == NO_FORM


def test_a_costly_template_renders_but_is_not_probed(prepare):
    costly = "{% set a = 'a' * 9999 %}{% for i in range(9999) if a == a %}{% endfor %}"
    answer = prepare(costly + FORMS["json"], [say("user", "Hi")], TOOLS)
    assert (answer["form"], "Hi" in answer["text"]) == (GENERIC, True)


def test_calls_in_a_result_do_not_sort_the_results_again(prepare):
    calls = calling("a", "b", "c")
    odd = result(1, "ONE") | {"tool_calls": calls["tool_calls"][::-1]}
    messages = [say("user", "Hi"), calls, odd, result(3, "THREE"), result(2, "TWO")]
    assert in_order(prepare(FORMS["json"], messages, TOOLS)["text"], "ONE", "TWO", "THREE")
