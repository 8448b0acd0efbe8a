"""A hint's tokens survive any change after it, and it lies close to where the prompts diverge."""

import os
import random

import pytest
from template_renderer import render_fixture  # noqa: F401
from test_model_templates import OURS, TOOLS, call, published_templates, read_template, say

ADVICE = "Call a tool when it helps, and answer in plain words when it does not. " * 3
TOOLS_AND_ADVICE = (
    "{% if tools %}{{ tools | tojson }}" + ADVICE + "{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)
# With no control token and no blank between them, messages merge with their neighbours.
RUN_TOGETHER = (
    "{{ tools | tojson if tools }}"
    "{% for i in range(messages | length) %}{{ messages[i].content }}{% endfor %}"
)
BY_INDEX = TOOLS_AND_ADVICE.replace(
    "{% for m in messages %}", "{% for i in range(messages | length) %}{% set m = messages[i] %}"
)
FOLDED = (
    "{% set system = messages[0].content if messages[0].role == 'system' else '' %}"
    "{% for m in messages if m.role != 'system' %}[{{ m.role }}]"
    "{% if loop.PLACE %}{{ tools | tojson if tools }}{{ system | trim }}\n\n{% endif %}"
    "{{ m.content }}{% endfor %}[assistant]"
)
TEMPLATES = {
    "fallback": None,
    "advice": TOOLS_AND_ADVICE,
    "by_index": BY_INDEX,
    "run_together": RUN_TOGETHER,
    "folded_first": FOLDED.replace("PLACE", "first"),
    "folded_last": FOLDED.replace("PLACE", "last"),
} | {path.stem: path.read_text() for path in OURS}

# Each ending merges with a start, in the generated vocabulary and in published ones.
ENDINGS = [" th", " wo", " use", "\n", " ", "?\n", " in", " 東京", " 12"]
STARTS = ["e end", "rld", "r name", "\nnext", " so", "g on", "都", "34"]
# A turn's header or a tool's closing brackets, and the word before them.
MOST_BYTES_EARLY = 100


@pytest.fixture(scope="module")
def encode(render, generated_model):
    model = os.environ.get("CAIRN_TEST_VOCABULARY") or generated_model()
    return lambda template, messages, tools=None: render(template, messages, tools, model=model)


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


def shared_bytes(first, second):
    return len(os.path.commonprefix([first["text"].encode(), second["text"].encode()]))


def offset(prompt, hint):
    return prompt["ends"][hint - 1]


def offset_after(prompt, word):
    return prompt["text"].encode().rindex(word.encode()) + len(word)


def check_hint(prompt, hints, word, variants):
    """One of `hints` follows `word`, and holds for each variant that agrees up to there."""
    place = offset_after(prompt, word)
    variants = [each for each in variants if "text" in each and shared_bytes(prompt, each) >= place]
    if not variants:
        return 0
    divergence = min(shared_bytes(prompt, variant) for variant in variants)
    between = [hint for hint in hints if place - len(word) <= offset(prompt, hint) <= divergence]
    assert between, f"no hint follows {word}"
    for variant in variants:
        assert variant["tokens"][: between[-1]] == prompt["tokens"][: between[-1]], word
    assert divergence - offset(prompt, between[-1]) <= MOST_BYTES_EARLY, word
    return len(variants)


def check_conversations(encode, template, seed):
    """Returns how many variants were compared."""
    choose = random.Random(seed).choice

    def text(word):
        return f"{choose(STARTS)} {word} and{choose(ENDINGS)}"

    def prompt_of(*messages):
        return encode(template, [*opening, *messages], tools)

    def others(*history, roles):
        return [prompt_of(*history, say(role, start)) for role in roles for start in STARTS]

    tools = TOOLS if seed % 2 else None
    opening = [say("system", text("SYSTEMWORD"))] if seed % 3 < 2 else []
    question = say("user", text("QUESTIONWORD"))
    answer = say("assistant", text("ANSWERWORD"))
    compared = 0

    first = prompt_of(question)
    if "SYSTEMWORD" in first.get("text", ""):
        compared += check_hint(first, [first["boundary"]], "SYSTEMWORD", others(roles=["user"]))
    if "text" in first:
        follow_ups = [prompt_of(question, say("assistant", start), question) for start in STARTS]
        compared += check_hint(first, [first["turn_end"]], "QUESTIONWORD", follow_ups)

    pieces = [text("FIRSTWORD"), text("SECONDWORD"), text("THIRDWORD")]
    later = prompt_of(question, answer, say("user", parts(*pieces)))
    if "FIRSTWORD" in later.get("text", ""):
        edits = others(question, answer, roles=["user", "assistant"])
        compared += check_hint(later, later["inner"], "ANSWERWORD", edits)
        for kept, word in [(1, "FIRSTWORD"), (2, "SECONDWORD")]:
            contents = [parts(*pieces[:kept], *rest) for rest in [[], *zip(STARTS)]]
            edits = [prompt_of(question, answer, say("user", content)) for content in contents]
            compared += check_hint(later, later["inner"], word, edits)
    return compared


@pytest.mark.parametrize("name", TEMPLATES)
def test_hints_hold_whatever_follows_them(encode, name):
    assert all(check_conversations(encode, TEMPLATES[name], seed) >= 25 for seed in range(6))


@pytest.mark.parametrize("path", published_templates())
def test_hints_hold_in_published_templates(encode, path):
    if sum(check_conversations(encode, read_template(path), seed) for seed in range(3)) == 0:
        pytest.skip("the template refuses every conversation")


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_chat_without_instructions_has_no_boundary(encode, name):
    turns = [say("user", "one two three"), say("assistant", "four five"), say("user", "six seven")]
    assert encode(TEMPLATES[name], turns)["boundary"] is None
    assert encode(TEMPLATES[name], turns[:1])["inner"] == []


def test_the_boundary_follows_the_tools_and_the_advice_but_not_the_header(encode):
    prompt = encode(TOOLS_AND_ADVICE, [say("user", "one two")], TOOLS)
    assert offset_after(prompt, "when it does") == offset(prompt, prompt["boundary"])


def test_the_boundary_follows_most_of_the_advice_in_a_loop_by_index(encode):
    prompt = encode(BY_INDEX, [say("user", "one two")], TOOLS)
    header = offset_after(prompt, "<|im_start|>user") - len("user")
    assert header - 60 < offset(prompt, prompt["boundary"]) <= header


def test_the_boundary_follows_every_leading_instruction(encode):
    messages = [say("system", "a b"), say("developer", "DEVELOPER c"), say("user", "USER d")]
    prompt = encode(None, [*messages, say("system", "late e")])
    place = offset(prompt, prompt["boundary"])
    assert offset_after(prompt, "DEVELOPER") <= place < offset_after(prompt, "user")


def test_a_system_prompt_that_follows_the_history_is_no_boundary(encode):
    turns = [say("user", "a b"), say("assistant", "ANSWER c"), say("user", "d e")]
    prompt = encode(TEMPLATES["folded_last"], [say("system", "be SHORT f"), *turns])
    assert prompt["boundary"] is None
    places = [offset(prompt, hint) for hint in prompt["inner"]]
    assert places == [offset_after(prompt, "ANSWER"), offset_after(prompt, "SHORT")]


def test_only_the_last_two_parts_get_hints(encode):
    prompt = encode(None, [say("user", parts("ONE a", "TWO b", "THREE c", "FOUR d"))])
    places = [offset(prompt, hint) for hint in prompt["inner"]]
    assert places == [offset_after(prompt, "TWO"), offset_after(prompt, "THREE")]


def test_a_hint_stays_close_in_text_without_blanks(encode):
    prompt = encode(RUN_TOGETHER, [say("system", "東京" * 200), say("user", "a b")])
    assert 1100 < offset(prompt, prompt["boundary"]) < 1200


def test_each_token_knows_its_message(encode):
    messages = [
        say("system", "SYSTEMWORD a"),
        say("user", "QUESTIONWORD b"),
        say("assistant", "", tool_calls=[call(1, "search", '{"query": "ARGUMENTWORD c"}')]),
        say("tool", "RESULTWORD d"),
        say("a secret", "STRANGERWORD e"),
    ]
    prompt = encode(TEMPLATES["turns_with_json_tools"], messages, TOOLS)
    expected = {
        "Tells the time": [None, "tools"],
        "SYSTEMWORD": [0, "system"],
        "<|user": [1, "user"],
        "QUESTIONWORD": [1, "user"],
        "ARGUMENTWORD": [2, "assistant"],
        "RESULTWORD": [3, "tool"],
        "STRANGERWORD": [4, "other"],
    }
    assert prompt["passages"][0][0] == 0
    for word, place in expected.items():
        token = sum(end < offset_after(prompt, word) for end in prompt["ends"])
        assert [each[1:] for each in prompt["passages"] if each[0] <= token][-1] == place, word
