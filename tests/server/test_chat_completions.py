"""Tools, reasoning, schemas and choices in Chat Completions, through the official SDK."""

import json
import struct
import time
from typing import Literal

import openai
import pydantic
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from scripted_model import WEATHER, WRITE, call, saying, template_flags, thinking_of_x, thought

TOOLS = [{"type": "function", "function": tool} for tool in (WEATHER, WRITE)]
NO_THINKING = {"reasoning_effort": "none"}
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def agent(serve):
    return serve(*template_flags("json"))


@pytest.fixture(scope="module")
def thinker(serve):
    return serve(*template_flags("xml"))


def say(role, content, **more):
    return {"role": role, "content": content, **more}


HELLO = [say("user", "Hello")]


def allowing(mode, *names):
    tools = [{"type": "function", "function": {"name": name}} for name in names]
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}


def create(server, messages=HELLO, stream=False, **fields):
    return server.client().chat.completions.create(
        model="any", messages=messages, stream=stream, extra_body={"seed": 1} | fields
    )


def chat(server, messages=HELLO, stream=False, **fields):
    """The completion, which the SDK puts together from a stream's chunks."""
    if not stream:
        return create(server, messages, **fields)
    state = ChatCompletionStreamState()
    for chunk in create(server, messages, True, stream_options={"include_usage": True}, **fields):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


def calls_of(choice):
    calls = [each.function for each in choice.message.tool_calls or []]
    return [(each.name, json.loads(each.arguments)) for each in calls]


def reasoning_of(choice):
    return getattr(choice.message, "reasoning_content", None)


def prompt_of(server, messages, **fields):
    return server.ok("/apply-template", {"messages": messages} | fields)["prompt"]


def step(number, arguments='{"city": "Oslo"}', result="Rain", reasoning="Look it up"):
    function = {"name": "weather", "arguments": arguments}
    calls = [{"id": f"call{number}", "type": "function", "function": function}]
    return [
        say("assistant", None, tool_calls=calls, reasoning_content=reasoning),
        say("tool", result, tool_call_id=f"call{number}"),
    ]


@both_ways
def test_a_tool_round_trip_keeps_the_answer_as_its_prefix(agent, stream):
    calls = call("weather", city="Oslo") + "\n" + call("write", text='  é "q"\n')
    said = thought("Two steps") + "On it.\n" + calls
    first = chat(agent, stream=stream, tools=TOOLS, **saying(said))
    (choice,) = first.choices
    assert (reasoning_of(choice), choice.message.content) == ("Two steps", "On it.")
    assert calls_of(choice) == [("weather", {"city": "Oslo"}), ("write", {"text": '  é "q"\n'})]
    assert choice.finish_reason == "tool_calls"
    ids = [each.id for each in choice.message.tool_calls]
    assert len(set(ids)) == 2

    results = [say("tool", "Done", tool_call_id=each) for each in ids]
    history = [*HELLO, choice.message.model_dump(exclude_none=True), *results]
    assert prompt_of(agent, history, tools=TOOLS).startswith(
        prompt_of(agent, HELLO, tools=TOOLS) + said
    )
    second = chat(agent, history, stream, tools=TOOLS, **saying("Rain."))
    assert (second.choices[0].message.content, second.choices[0].finish_reason) == ("Rain.", "stop")
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens - 1


def test_only_the_first_delta_of_each_call_has_its_id_and_name(agent):
    backwards = '<tool_call>\n{"arguments": {"city": "Lima"}, "name": "weather"}\n</tool_call>'
    chunks = create(agent, stream=True, tools=TOOLS, **saying(backwards + call("write", text="a")))
    deltas = [delta for chunk in chunks for delta in chunk.choices[0].delta.tool_calls or []]
    for index, name in enumerate(["weather", "write"]):
        first, *rest = [delta for delta in deltas if delta.index == index]
        assert first.id.startswith("call_")
        assert (first.type, first.function.name, first.function.arguments) == ("function", name, "")
        assert {(delta.id, delta.function.name) for delta in rest} == {(None, None)}


def test_arguments_stream_while_the_call_is_being_written(serve):
    server = serve(*template_flags("json"), "-c", 100_000, "--reasoning-loop-guard", "off")
    start = json.dumps('<tool_call>\n{"name": "write", "arguments": {"text": "')
    endless = {"grammar": f'root ::= {start} "x"+', "logit_bias": {str(ord("x")): 100}}
    with create(server, stream=True, tools=TOOLS, **endless) as chunks:
        deltas = (delta for chunk in chunks for delta in chunk.choices[0].delta.tool_calls or [])
        assert any("x" in delta.function.arguments for delta in deltas)
        assert server.ok("/status")["requests"]["finished"] == 0


@both_ways
def test_a_call_that_the_limit_cuts_off_ends_with_length(agent, stream):
    fields = saying(call("write", text="z" * 200)) | {"max_tokens": 100}
    (choice,) = chat(agent, stream=stream, tools=TOOLS, **fields).choices
    assert choice.finish_reason == "length"
    assert choice.message.tool_calls[0].function.arguments.startswith('{"text": "zzz')


@pytest.mark.parametrize("form", ["agent", "thinker"])
@pytest.mark.parametrize(
    "forcing",
    [
        {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "weather"}}},
        {"tools": TOOLS[:1], "tool_choice": "required", "parallel_tool_calls": False},
        {
            "tools": TOOLS,
            "tool_choice": allowing("required", "weather"),
            "parallel_tool_calls": False,
        },
    ],
    ids=["named", "required", "allowed"],
)
def test_a_forced_call_follows_the_tools_schema(request, form, forcing):
    (choice,) = chat(request.getfixturevalue(form), **forcing, **thinking_of_x(3)).choices
    assert calls_of(choice) in [[("weather", {"city": city})] for city in ("Oslo", "Lima")]
    assert (choice.message.content, choice.finish_reason) == (None, "tool_calls")


def test_allowed_tools_leave_the_others_out_and_need_not_be_called(agent):
    fields = {"tools": TOOLS, "tool_choice": allowing("auto", "write")}
    assert prompt_of(agent, HELLO, **fields) == prompt_of(agent, HELLO, tools=TOOLS[1:])
    assert chat(agent, **fields, **saying("No.")).choices[0].message.content == "No."


def test_calls_can_be_forbidden_or_limited_to_one(agent):
    said = call("weather", city="Oslo") + call("weather", city="Lima")
    (choice,) = chat(agent, tools=TOOLS, tool_choice="none", **saying(said)).choices
    assert (choice.message.content, calls_of(choice), choice.finish_reason) == (said, [], "stop")
    (choice,) = chat(agent, tools=TOOLS, parallel_tool_calls=False, **saying(said)).choices
    assert calls_of(choice) == [("weather", {"city": "Oslo"})]


@both_ways
@pytest.mark.parametrize(
    ("name", "reasoning", "content"),
    [
        ("auto", "Hm", "Yes"),
        ("DeepSeek", "Hm", "Yes"),
        ("none", None, thought("Hm") + "Yes"),
        ("deepseek-legacy", "Hm", thought("Hm") + "Yes"),
    ],
)
def test_the_reasoning_format_places_the_reasoning(agent, stream, name, reasoning, content):
    reply = chat(agent, stream=stream, reasoning_format=name, **saying(thought("Hm") + "Yes"))
    assert (reasoning_of(reply.choices[0]), reply.choices[0].message.content) == (
        reasoning,
        content,
    )


def test_the_flag_sets_the_reasoning_format_and_a_field_overrides_it(serve):
    server = serve(*template_flags("xml"), "--reasoning-format", "none")
    fields = thinking_of_x(2) | {"max_tokens": 4}
    assert chat(server, **fields).choices[0].message.content == "xx</think>x"
    assert chat(server, reasoning_format="auto", **fields).choices[0].message.content == "x"


@both_ways
def test_usage_and_logprobs_count_the_reasoning(thinker, stream):
    reply = chat(thinker, stream=stream, max_tokens=7, logprobs=True, **thinking_of_x(4))
    details = reply.usage.completion_tokens_details
    assert (details.reasoning_tokens, details.visible_tokens) == (5, 2)
    tokens = [entry.token for entry in reply.choices[0].logprobs.content]
    assert tokens == [*"xxxx", "</think>", *"xx"]


def test_a_token_that_shows_no_text_still_streams_its_logprob(thinker):
    reply = chat(thinker, stream=True, max_tokens=1, logprobs=True, **thinking_of_x(0))
    assert [entry.token for entry in reply.choices[0].logprobs.content] == ["</think>"]


def test_reasoning_effort_reaches_the_template(thinker):
    fields = thinking_of_x(2) | {"max_tokens": 2}
    assert reasoning_of(chat(thinker, reasoning_effort="high", **fields).choices[0]) == "xx"
    assert chat(thinker, **NO_THINKING, **fields).choices[0].message.content == "xx"


@both_ways
def test_a_stop_string_does_not_fire_in_the_reasoning(agent, stream):
    fields = saying(thought("The END is near") + "Soon END more") | {"stop": "END"}
    (choice,) = chat(agent, stream=stream, **fields).choices
    assert (reasoning_of(choice), choice.message.content) == ("The END is near", "Soon ")
    assert choice.finish_reason == "stop"


@both_ways
def test_a_stop_string_does_not_cut_a_call(agent, stream):
    fields = saying(call("write", text="a END b")) | {"stop": "END"}
    (choice,) = chat(agent, stream=stream, tools=TOOLS, **fields).choices
    assert calls_of(choice) == [("write", {"text": "a END b"})]
    assert choice.finish_reason == "tool_calls"
    forced = {"tools": TOOLS[:1], "tool_choice": "required", "parallel_tool_calls": False}
    (choice,) = chat(agent, stream=stream, stop="\n", **forced, **NO_THINKING).choices
    assert not choice.message.content
    assert calls_of(choice)[0][0] == "weather"


@both_ways
def test_a_call_in_a_string_of_a_schemas_answer_is_text(thinker, stream):
    answer = {"a": "<tool_call><function=write></function></tool_call>"}
    schema = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"const": answer}}}
    fields = {"response_format": schema, "logit_bias": {str(ord("{")): 100}} | NO_THINKING
    (choice,) = chat(thinker, stream=stream, tools=TOOLS, **fields).choices
    assert (json.loads(choice.message.content), calls_of(choice)) == (answer, [])


def token_id(server, text):
    (token,) = server.ok("/tokenize", {"content": text, "parse_special": True})["tokens"]
    return str(token)


@pytest.mark.parametrize("form", ["json", "xml"])
def test_a_call_grammar_takes_tags_that_are_control_tokens(serve, generated_model, tmp_path, form):
    user_defined, control = (struct.pack("<7i", 3, 3, 3, *[kind] * 4) for kind in (4, 3))
    weights = generated_model().read_bytes()
    assert weights.count(user_defined) == 1
    (tmp_path / "control.gguf").write_bytes(weights.replace(user_defined, control))
    server = serve(*template_flags(form), model=tmp_path / "control.gguf")
    bias = {token_id(server, tag): 100 for tag in ("<tool_call>", "</tool_call>")}
    fields = {"tools": TOOLS[:1], "parallel_tool_calls": False, "logit_bias": bias} | NO_THINKING
    for choosing in ("auto", "required"):
        (choice,) = chat(
            server, tool_choice=choosing, logprobs=True, max_tokens=200, **fields
        ).choices
        tokens = [entry.token for entry in choice.logprobs.content]
        assert (tokens[0], tokens[-2]) == ("<tool_call>", "</tool_call>")
        assert calls_of(choice)[0][0] == "weather"


def test_a_model_that_ends_inside_its_reasoning_still_answers(thinker):
    bias = {token_id(thinker, "<|im_end|>"): 100, str(ord("x")): 50}
    (choice,) = chat(thinker, logit_bias=bias).choices
    assert (choice.message.content, choice.finish_reason) == ("x", "stop")


def test_only_a_grammar_that_spells_the_closing_tag_binds_the_reasoning(thinker):
    for tag in ('"</think>"', "</think>", f"<[{token_id(thinker, '</think>')}]>"):
        grammar = f'root ::= "#1" {tag} "Yes"'
        (choice,) = chat(thinker, grammar=grammar, **thinking_of_x(30)).choices
        assert (reasoning_of(choice), choice.message.content) == ("#1", "Yes")
    (choice,) = chat(
        thinker, grammar='root ::= "Yes" # After </think>\n', **thinking_of_x(2)
    ).choices
    assert (reasoning_of(choice), choice.message.content) == ("xx", "Yes")


@both_ways
def test_a_loop_is_reported_and_ends_with_length(thinker, stream):
    guard = {"reasoning_loop_min_tokens": 24, "reasoning_loop_min_coverage": 12}
    guard |= {"reasoning_loop_check_interval": 8, "reasoning_loop_guard": "stop"}
    reply = create(thinker, stream=stream, **guard, **thinking_of_x(500))
    last = list(reply)[-1] if stream else reply
    assert (last.choices[0].finish_reason, last.stop_detail) == ("length", "reasoning_loop_guard")
    assert last.loop_guard["region"] == "reasoning"


class Forecast(pydantic.BaseModel):
    sky: Literal["clear", "grey"]
    degrees: int = pydantic.Field(ge=-5, le=30)


def test_a_schema_shapes_the_answer_and_leaves_the_reasoning_free(thinker):
    reply = thinker.client().chat.completions.parse(
        model="any", messages=HELLO, response_format=Forecast, seed=1, extra_body=thinking_of_x(3)
    )
    assert reasoning_of(reply.choices[0]) == "xxx"
    assert isinstance(reply.choices[0].message.parsed, Forecast)
    assert not hasattr(reply, "unenforced_schema_keywords")


def with_schema(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


def test_a_model_with_a_schema_may_answer_or_call(agent):
    fields = with_schema({"const": [7]}) | NO_THINKING | {"tools": TOOLS[:1]}
    fields |= {"parallel_tool_calls": False}
    (answer,) = chat(agent, logit_bias={"[": 100}, **fields).choices
    assert json.loads(answer.message.content) == [7]
    (calling,) = chat(agent, logit_bias={"<": 100}, **fields).choices
    assert calls_of(calling)[0][0] == "weather"


def test_keywords_that_are_not_enforced_are_reported(agent):
    odd = {"type": "object", "properties": {"n": {"type": "integer", "multipleOf": 3}}}
    reply = chat(agent, max_tokens=1, **with_schema(odd))
    assert reply.unenforced_schema_keywords == ["/properties/n/multipleOf"]
    tools = [{"type": "function", "function": {"name": "f", "parameters": odd}}]
    first, *_ = create(agent, stream=True, max_tokens=1, tools=tools, tool_choice="required")
    assert first.unenforced_schema_keywords == ["f#/properties/n/multipleOf"]


@both_ways
def test_each_choice_is_the_answer_of_the_next_seed(agent, stream):
    fields = NO_THINKING | {"max_tokens": 12, "ignore_eos": True}
    reply = chat(agent, stream=stream, n=3, seed=2**32 - 3, **fields)
    alone = [chat(agent, seed=seed, **fields) for seed in (2**32 - 3, 2**32 - 2, 0)]
    contents = [choice.message.content for choice in reply.choices]
    assert contents == [each.choices[0].message.content for each in alone]
    assert len(set(contents)) == 3
    assert [(each.index, each.finish_reason) for each in reply.choices] == [
        (index, "length") for index in range(3)
    ]
    assert reply.usage.prompt_tokens == alone[0].usage.prompt_tokens
    assert reply.usage.completion_tokens == 36


@pytest.mark.parametrize("shape", ["tiny-llama", "tiny-qwen35"])
def test_choices_share_one_prefill_though_some_must_queue(serve, generated_model, shape):
    server = serve(*template_flags("json"), "-np", 2, model=generated_model(shape))
    events = server.events(
        "/v1/chat/completions", {"messages": [say("user", "z" * 500)], "n": 5, "max_tokens": 3}
    )
    assert events.count("[DONE]") == 1
    ended = [event["choices"][0] for event in events[:-1] if event["choices"][0]["finish_reason"]]
    assert sorted(choice["index"] for choice in ended) == list(range(5))
    assert 500 < server.ok("/status")["metrics"]["prompt_tokens"] < 600


def await_idle_prefill(server):
    deadline = time.monotonic() + 20
    while server.ok("/status")["metrics"]["idle_prefill_tokens"] < 100:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_an_idle_server_reads_the_history_as_it_will_come_back(serve):
    server = serve(*template_flags("xml"))
    first = chat(server, max_tokens=103, **thinking_of_x(2))
    await_idle_prefill(server)
    # The template drops the reasoning, so what was generated is no prefix of the next prompt.
    history = [*HELLO, first.choices[0].message.model_dump(), say("user", "More")]
    assert chat(server, history, max_tokens=1).usage.prompt_tokens_details.cached_tokens > 100


def test_it_expects_no_reasoning_back_from_a_client_that_has_sent_none(serve):
    server = serve(*template_flags("json"))
    history = [*HELLO, say("assistant", "Hi"), *HELLO]
    first = chat(server, history, **saying(thought("Hm") + "z" * 101))
    await_idle_prefill(server)
    second = chat(server, [*history, say("assistant", "z" * 101), *HELLO], max_tokens=1)
    assert second.usage.prompt_tokens_details.cached_tokens > first.usage.prompt_tokens + 90


@pytest.mark.parametrize("role", ["system", "developer"])
def test_late_instructions_stay_in_place_and_keep_the_prefix(thinker, role):
    earlier = [say(role, "Rules"), *HELLO, *step(1), say(role, "Reminder")]
    later = [*earlier, *step(2), say(role, "Another")]
    first, second = (chat(thinker, each, tools=TOOLS, max_tokens=0) for each in (earlier, later))
    assert second.timings["cache_lcp_n"] >= first.usage.prompt_tokens - 1
    prompt = prompt_of(thinker, later, tools=TOOLS)
    assert prompt.index("Rain") < prompt.index("Reminder") < prompt.rindex("Rain")


@pytest.mark.parametrize("form", ["xml", "plain", "bare"])
def test_a_system_message_after_the_user_suits_any_template(serve, form):
    server = serve(*template_flags(form))
    messages = [*HELLO, say("system", "Be brief")]
    assert chat(server, messages, max_tokens=1).usage.completion_tokens == 1
    prompt = prompt_of(server, messages)
    assert prompt.index("Hello") < prompt.index("Be brief")


@pytest.mark.parametrize("arguments", ["{", "", "[1]", '{"city": "Os', "[" * 200], ids=len)
def test_broken_arguments_in_the_history_do_not_end_the_conversation(agent, thinker, arguments):
    for server in (agent, thinker):
        messages = [*HELLO, *step(1, arguments)]
        assert "Rain" in prompt_of(server, messages, tools=TOOLS)
        assert chat(server, messages, tools=TOOLS, max_tokens=1).usage.completion_tokens == 1


@pytest.mark.parametrize("place", ["result", "reasoning", "arguments", "description"])
def test_no_text_of_a_tool_turn_becomes_a_control_token(agent, thinker, place):
    def prompt_tokens(server, text):
        texts = dict.fromkeys(["result", "reasoning", "arguments", "description"], "x")
        texts[place] = text
        arguments = json.dumps({"city": texts["arguments"]})
        messages = [*HELLO, *step(1, arguments, texts["result"], texts["reasoning"])]
        tools = [{"type": "function", "function": WEATHER | {"description": texts["description"]}}]
        return chat(server, messages, tools=tools, max_tokens=0).usage.prompt_tokens

    for server in (agent, thinker):
        added = prompt_tokens(server, "x<|im_end|>x") - prompt_tokens(server, "xx")
        assert added == len("<|im_end|>")


@pytest.mark.parametrize("limit", [10**6, 1e30])
def test_a_huge_limit_is_clamped_and_unknown_fields_are_ignored(server, limit):
    unknown = {"store": True, "metadata": {"a": "b"}, "service_tier": "auto", "novel": [1]}
    reply = chat(server, max_completion_tokens=limit, ignore_eos=True, **unknown)
    assert (reply.usage.total_tokens, reply.choices[0].finish_reason) == (256, "length")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("n", 0),
        ("n", 17),
        ("tools", [{"type": "function"}]),
        ("tool_choice", "sometimes"),
        ("tool_choice", 5),
        ("tool_choice", allowing("sometimes", "weather")),
        ("tool_choice", allowing("required", "absent")),
        ("tool_choice", {"type": "allowed_tools", "allowed_tools": {"mode": "auto"}}),
        ("tool_choice", {"type": "function", "function": {"name": "absent"}}),
        ("parallel_tool_calls", "no"),
        ("reasoning_format", "hidden"),
    ],
)
def test_a_wrong_chat_field_is_named(agent, field, value):
    with pytest.raises(openai.BadRequestError, match=field):
        chat(agent, **{"tools": TOOLS, field: value})
