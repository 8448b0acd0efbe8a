"""/v1/messages, through Anthropic's SDK, which checks each reply against its own types."""

import json
import re

import anthropic
import pydantic
import pytest
from dialects import events_after_queueing, events_of, prompt_of
from scripted_model import WEATHER, WRITE, call, saying, template_flags, thinking_of_x, thought

PATH = "/v1/messages"
TOOLS = [{"name": tool["name"], "input_schema": tool["parameters"]} for tool in (WEATHER, WRITE)]
ADAPTIVE = {"type": "adaptive"}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}


@pytest.fixture(scope="module")
def server(serve):
    return serve(*template_flags("json"))


@pytest.fixture(scope="module")
def strict_server(serve, generated_model):
    """A hybrid model, whose template refuses late system messages and the effort `high`."""
    return serve(*template_flags("xml"), model=generated_model("tiny-qwen35"))


def client(server, api_key="none"):
    return anthropic.Anthropic(
        base_url=server.url,
        api_key=api_key,
        max_retries=0,
        timeout=120,
        http_client=anthropic.DefaultHttpxClient(trust_env=False),
        _strict_response_validation=True,
    )


def user(*content):
    return {"role": "user", "content": [text(each) for each in content]}


def text(block):
    return {"type": "text", "text": block} if isinstance(block, str) else block


def result(*content, id="1", **fields):
    return {"type": "tool_result", "tool_use_id": id, "content": [*map(text, content)], **fields}


def request(**fields):
    return {"model": "claude", "max_tokens": 400, "messages": [user("Hello")]} | fields


def history(*last):
    """A conversation up to a call, and `last` as the user's reply to it."""
    thinking = {"type": "thinking", "thinking": "Look it up.", "signature": "any"}
    use = {"type": "tool_use", "id": "1", "name": "weather", "input": {"city": "Oslo"}}
    return [user("Weather?"), {"role": "assistant", "content": [thinking, use]}, user(*last)]


def create_whole(server, **fields):
    return client(server).messages.create(**request(**fields))


def create_streamed(server, **fields):
    with client(server).messages.stream(**request(**fields)) as stream:
        return stream.get_final_message()


@pytest.fixture(params=[create_whole, create_streamed], ids=["whole", "streamed"])
def create(request):
    return request.param


def prompt_tokens(usage):
    return usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens


def test_a_chat_gives_one_text_block(server, create):
    message = create(server, system="Be brief.", extra_body=saying("Hé 🪨"))
    assert [(block.type, block.text) for block in message.content] == [("text", "Hé 🪨")]
    assert (message.stop_reason, message.stop_sequence) == ("end_turn", None)


def test_thinking_text_and_calls_go_there_and_back(server, create):
    calls = call("weather", city="Oslo") + "\n" + call("write", text=' a\n"b" ')
    output = thought("Two things.") + "On it.\n" + calls
    fields = {"tools": TOOLS, "thinking": ADAPTIVE}
    first = create(server, **fields, extra_body=saying(output))
    thinking, said, weather, write = first.content
    assert (thinking.thinking, said.text, first.stop_reason) == (
        "Two things.",
        "On it.",
        "tool_use",
    )
    assert thinking.signature
    assert (weather.name, weather.input) == ("weather", {"city": "Oslo"})
    assert (write.name, write.input) == ("write", {"text": ' a\n"b" '})
    results = user(result("Full", id=write.id, is_error=True), result("Rain", id=weather.id))
    answer = {"role": "assistant", "content": [block.to_dict() for block in first.content]}
    fields["messages"] = [user("Hello"), answer, results]
    prompt = prompt_of(server, PATH, fields)
    assert output in prompt
    assert re.search(r"tool\nRain<.*tool\n\[The tool failed.]\nFull<", prompt, re.DOTALL)
    second = create(server, **fields, extra_body=saying("Wet."))
    assert second.content[0].text == "Wet."
    assert second.usage.cache_read_input_tokens >= prompt_tokens(first.usage)


def test_a_stream_opens_and_closes_each_block_in_order(server):
    script = saying(thought("Hm.") + "So:\n" + call("write", text="a"))
    events = events_of(
        server, f"{PATH}?beta=true", request(tools=TOOLS, thinking=ADAPTIVE) | script
    )
    names = " ".join(event.get("delta", {}).get("type", event["type"]) for event in events)
    block = "content_block_start {}content_block_stop "
    deltas = ["(thinking_delta )+signature_delta ", "(text_delta )+", "(input_json_delta )+"]
    blocks = "".join(map(block.format, deltas))
    assert re.fullmatch(f"message_start {blocks}message_delta message_stop", names)


def test_all_that_claude_code_sends_is_accepted(server):
    cached = {"cache_control": {"type": "ephemeral"}}
    deferred = TOOLS[1] | {"strict": True, "defer_loading": True} | cached
    fields = request(
        system=[text("One.") | cached, text("Two.")],
        tools=[deferred, {"type": "web_search_20250305", "name": "web_search"}],
        thinking=ADAPTIVE,
        metadata={"user_id": "a"},
        context_management={"edits": [{"type": "clear_thinking_20251015"}]},
        max_tokens=128000,
    )
    message = client(server).beta.messages.create(**fields, betas=["any"], extra_body=saying("Hi"))
    assert message.content[0].text == "Hi"
    prompt = prompt_of(server, PATH, fields)
    assert "system\nOne.\nTwo.<" in prompt
    assert '"write"' in prompt
    assert "web_search" not in prompt


def test_a_stop_sequence_does_not_cut_a_call(server, create):
    said = saying(call("write", text="a END b"))
    message = create(server, tools=TOOLS, stop_sequences=["END"], extra_body=said)
    assert (message.content[0].input, message.stop_reason) == ({"text": "a END b"}, "tool_use")


def test_stop_sequences_and_limits_are_reported(server, create):
    stopped = create(server, stop_sequences=["never", "END"], extra_body=saying("one END two"))
    assert stopped.content[0].text == "one "
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", "END")
    cut = create(server, max_tokens=2, extra_body=saying("one two three four"))
    assert (cut.stop_reason, cut.usage.output_tokens) == ("max_tokens", 2)


def test_a_call_that_is_cut_off_does_not_end_in_tool_use(server, create):
    script = saying(call("write", text="q" * 400))
    message = create(server, tools=TOOLS, max_tokens=100, extra_body=script)
    assert (message.content[0].name, message.stop_reason) == ("write", "max_tokens")


@pytest.mark.parametrize("choice", [{"type": "any"}, {"type": "tool", "name": "weather"}])
def test_a_call_can_be_forced(server, choice):
    tools = TOOLS[:1] if choice["type"] == "any" else TOOLS
    message = create_whole(
        server, tools=tools, tool_choice=choice | {"disable_parallel_tool_use": True}
    )
    [use] = message.content
    assert (use.name, use.input["city"] in ("Oslo", "Lima")) == ("weather", True)


def test_with_the_choice_none_nothing_is_a_call(server):
    output = call("weather", city="Oslo")
    choice = {"type": "none"}
    message = create_whole(server, tools=TOOLS, tool_choice=choice, extra_body=saying(output))
    assert [block.text for block in message.content] == [output]


class Verdict(pydantic.BaseModel):
    is_wet: bool
    is_cold: bool


def test_output_follows_a_schema(server):
    message = client(server).messages.parse(**request(), output_format=Verdict)
    assert isinstance(message.parsed_output, Verdict)


def test_thinking_ends_at_its_budget(strict_server, create):
    thinking = {"type": "enabled", "budget_tokens": 5}
    script = {"logit_bias": thinking_of_x(5)["logit_bias"]}
    message = create(strict_server, thinking=thinking, max_tokens=40, extra_body=script)
    assert [block.type for block in message.content] == ["thinking", "text"]
    assert message.content[0].thinking == "xxxxx"


@pytest.mark.parametrize(
    ("thinking", "ending"),
    [(None, "</think>\n\n"), ({"type": "disabled"}, "</think>\n\n"), (ADAPTIVE, "<think>\n")],
)
def test_the_model_thinks_only_if_asked(strict_server, thinking, ending):
    assert prompt_of(strict_server, PATH, request(thinking=thinking)).endswith(ending)


@pytest.mark.parametrize(("asked", "given"), [("low", "low"), ("high", "xhigh"), ("max", "xhigh")])
def test_an_effort_becomes_one_that_the_template_takes(strict_server, asked, given):
    body = request(output_config={"effort": asked})
    assert f"effort {given}<" in prompt_of(strict_server, PATH, body)


def test_counted_tokens_are_those_of_usage_with_none_counted_twice(server, create):
    fields = {"system": "Count. " * 20, "tools": TOOLS, "messages": history(result("Rain"))}
    counted = client(server).messages.count_tokens(model="claude", **fields).input_tokens
    usages = [create(server, **fields, max_tokens=1).usage for _ in range(2)]
    assert [prompt_tokens(usage) for usage in usages] == [counted, counted]
    assert usages[1].cache_read_input_tokens > usages[1].input_tokens > 0


@pytest.mark.parametrize("joined", [False, True], ids=["own block", "first line"])
def test_the_billing_line_does_not_reach_the_prompt(server, joined):
    line = "x-anthropic-billing-header: cc_version=2.1; cch=a1b2c;"
    system = f"{line}\nBe brief." if joined else [text(line), text("Be brief.")]
    plain = prompt_of(server, PATH, request(system="Be brief."))
    assert prompt_of(server, PATH, request(system=system)) == plain


@pytest.mark.parametrize("as_reminder", [False, True], ids=["system message", "reminder"])
def test_notes_after_each_result_keep_reasoning_and_the_prefix(strict_server, as_reminder):
    def step(number):
        note = f"<system-reminder>Note {number}</system-reminder>"
        if as_reminder:
            return history(result("Rain"), note)[1:]
        return [*history(result("Rain"))[1:], {"role": "system", "content": note}]

    fields = {"system": "Be brief.", "tools": TOOLS, "thinking": ADAPTIVE, "max_tokens": 1}
    short = [user("Weather?"), *step(1)]
    first = create_whole(strict_server, messages=short, **fields)
    second = create_whole(strict_server, messages=short + step(2), **fields)
    assert second.usage.cache_read_input_tokens >= 0.95 * prompt_tokens(first.usage)
    prompt = prompt_of(strict_server, PATH, fields | {"messages": short + step(2)})
    assert re.findall(r"Look it up|Note \d", prompt) == [
        "Look it up",
        "Note 1",
        "Look it up",
        "Note 2",
    ]


def test_what_a_user_says_after_a_result_is_a_turn_of_its_own(server):
    prompt = prompt_of(server, PATH, request(messages=history(result("Rain"), "Stop.")))
    assert "tool\nRain<|im_end|>\n<|im_start|>user\nStop.<" in prompt


@pytest.mark.parametrize("reply", [[result("Shot:", IMAGE)], [result("Shot:"), IMAGE]])
def test_an_image_from_a_tool_becomes_a_note(server, reply):
    prompt = prompt_of(server, PATH, request(messages=history(*reply)))
    assert "Shot:\n[The tool returned an attachment (image)" in prompt


def test_a_text_document_is_read(server):
    source = {"type": "text", "media_type": "text/plain", "data": "Stones."}
    document = {"type": "document", "title": "Cairns", "source": source}
    assert "Cairns\nStones.\nWhy?" in prompt_of(
        server, PATH, {"messages": [user(document, "Why?")]}
    )


def test_a_miss_names_the_message_that_changed(server):
    for question in ("Which way? " * 9, "How far? " * 9):
        message = create_whole(server, system="Guide.", messages=[user(question)], max_tokens=1)
    miss = message.timings["cache_miss"]
    assert (miss["reason"], miss["message"], miss["role"]) == ("diverged", 1, "user")


def test_an_overflow_has_the_words_that_claude_code_parses(server, create):
    messages = [user("q" * 3000)]
    count = client(server).messages.count_tokens(model="claude", messages=messages).input_tokens
    with pytest.raises(anthropic.BadRequestError) as raised:
        create(server, messages=messages)
    message = f"prompt is too long: {count} tokens > 2048 maximum"
    error = {"type": "invalid_request_error", "message": message}
    assert raised.value.body == {"type": "error", "error": error}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": []}, "at least one message"),
        ({"messages": ["Hi"]}, "'messages[0]' must be an object"),
        ({"messages": [{"role": "tool", "content": "a"}]}, "messages[0]: 'role' must be one of"),
        ({"messages": [{"role": "user"}]}, "messages[0]: 'content' is missing"),
        ({"system": "a", "messages": [user("a", IMAGE)]}, "messages[0]: content[1]: Cairn cannot"),
        ({"messages": [user({"type": "tool_result"})]}, "'tool_use_id' is missing"),
        ({"system": 3}, "'system' must be"),
        ({"tools": [{"input_schema": {}}]}, "tools[0]: 'name' is missing"),
        ({"tools": TOOLS, "tool_choice": {"type": "tool", "name": "absent"}}, "absent"),
        ({"thinking": {"type": "enabled", "budget_tokens": "a"}}, "thinking: 'budget_tokens'"),
        ({"output_config": {"format": {"type": "json_schema"}}}, "format: 'schema' is missing"),
        ({"stop_sequences": [1]}, "'stop_sequences'"),
    ],
)
def test_a_bad_request_names_its_cause(server, fields, cause):
    status, body = server.request(PATH, request(**fields))
    error = anthropic.types.ErrorResponse.model_validate(body).error
    assert (status, error.type) == (400, "invalid_request_error")
    assert cause in error.message


def test_a_wrong_key_is_refused_in_this_dialect(serve):
    server = serve("-c", 256, "--api-key", "secret")
    with pytest.raises(anthropic.AuthenticationError) as raised:
        client(server, "wrong").messages.create(**request())
    assert raised.value.body["type"] == "error"
    assert (
        client(server, "secret").messages.create(**request(max_tokens=1)).usage.output_tokens == 1
    )


def test_a_waiting_stream_gets_pings(serve):
    events = events_after_queueing(serve, PATH, request(max_tokens=1), 3)
    assert [event["type"] for event in events[:3]] == ["message_start", "ping", "ping"]
    assert events[-1]["type"] == "message_stop"


def test_a_recorded_session_replays_with_its_reusable_tokens(serve, server, cairn, tmp_path):
    trace = tmp_path / "trace.jsonl"
    recording = serve(*template_flags("json"), "--record-trace", trace)
    first = create_whole(recording, messages=[user("Weather?")], thinking=ADAPTIVE, max_tokens=1)
    client(recording).messages.count_tokens(model="claude", messages=[user("Not recorded")])
    create_streamed(recording, messages=history(result("Rain")), max_tokens=1)
    replayed = cairn("replay", trace, "--url", server.url, "-o", "json")
    assert replayed.returncode == 0, replayed.stderr
    reusable = [each["reusable_tokens"] for each in json.loads(replayed.stdout)["requests"]]
    assert reusable == [0, prompt_tokens(first.usage)]
