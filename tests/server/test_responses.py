"""/v1/responses, through OpenAI's SDK, which checks each reply against its own types."""

import json
import re

import openai
import pydantic
import pytest
from dialects import events_after_queueing, events_of, prompt_of
from scripted_model import WEATHER, WRITE, call, saying, template_flags, thought

PATH = "/v1/responses"
TOOLS = [{"type": "function", **tool} for tool in (WEATHER, WRITE)]
PATCH = {
    "type": "custom",
    "name": "apply_patch",
    "format": {"type": "grammar", "syntax": "lark", "definition": "start: hunk+"},
}
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AA=="}


@pytest.fixture(scope="module")
def server(serve):
    return serve(*template_flags("json"))


@pytest.fixture(scope="module")
def strict_server(serve, generated_model):
    """A hybrid model, whose template refuses late system messages and the effort `high`."""
    return serve(*template_flags("xml"), model=generated_model("tiny-qwen35"))


def request(**fields):
    return {"model": "codex", "input": "Hello", "max_output_tokens": 400} | fields


def message(role, text):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "description": f"About {name}", "tools": tools}


def tool_step(output="Rain"):
    reasoning = {"type": "reasoning_text", "text": "Look it up."}
    return [
        {"type": "reasoning", "summary": [], "content": [reasoning], "encrypted_content": None},
        {"type": "function_call", "call_id": "1", "name": "weather", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": output},
    ]


def create_whole(server, **fields):
    return server.client().responses.create(**request(**fields))


def create_streamed(server, **fields):
    """Also checks that the events add up to the final response, which it returns."""
    with server.client().responses.stream(**request(**fields)) as stream:
        events = list(stream)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    response = events[-1].response
    assert events[-1].type == f"response.{response.status}"
    done = [event.item for event in events if event.type == "response.output_item.done"]
    assert list(map(text_of, done)) == list(map(text_of, response.output))
    for index, item in enumerate(response.output):
        deltas = [e for e in events if e.type.endswith(".delta") and e.item_id == item.id]
        assert "".join(event.delta for event in deltas) == text_of(item)
        assert {event.output_index for event in deltas} == {index}
    return response


def text_of(item):
    if item.type in ("message", "reasoning"):
        return item.content[0].text
    return item.arguments if item.type == "function_call" else item.input


def as_input(response):
    return [item.to_dict(warnings=False) for item in response.output]


@pytest.fixture(params=[create_whole, create_streamed], ids=["whole", "streamed"])
def create(request):
    return request.param


def test_a_chat_gives_one_message(server, create):
    response = create(server, instructions="Be brief.", extra_body=saying("Hé 🪨"))
    assert (response.status, response.output_text, len(response.output)) == (
        "completed",
        "Hé 🪨",
        1,
    )
    usage = response.usage
    counted = server.client().responses.input_tokens.count(instructions="Be brief.", input="Hello")
    assert usage.input_tokens == counted.input_tokens == usage.total_tokens - usage.output_tokens


def test_reasoning_text_and_calls_go_there_and_back(server, create):
    calls = call("weather", city="Oslo") + "\n" + call("write", text=' a\n"b" ')
    output = thought("Two things.") + "On it.\n" + calls
    first = create(server, tools=TOOLS, extra_body=saying(output))
    reasoning, said, weather, write = first.output
    assert (reasoning.type, text_of(reasoning)) == ("reasoning", "Two things.")
    assert (said.type, text_of(said)) == ("message", "On it.")
    assert (weather.name, json.loads(weather.arguments)) == ("weather", {"city": "Oslo"})
    assert (write.name, json.loads(write.arguments)) == ("write", {"text": ' a\n"b" '})
    assert 0 < first.usage.output_tokens_details.reasoning_tokens < first.usage.output_tokens
    results = [
        {"type": "function_call_output", "call_id": each.call_id, "output": text}
        for each, text in [(write, "Written"), (weather, "Rain")]
    ]
    fields = {"tools": TOOLS, "input": [message("user", "Hello"), *as_input(first), *results]}
    prompt = prompt_of(server, PATH, fields)
    assert output in prompt
    assert re.findall(r"tool\n(\w+)<", prompt) == ["Rain", "Written"]
    second = create(server, **fields, extra_body=saying("Wet."))
    assert second.output_text == "Wet."
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.input_tokens


def test_a_stream_opens_and_closes_each_item_in_order(server):
    script = saying(thought("Hm.") + "So:\n" + call("write", text="a"))
    events = events_of(server, PATH, request(tools=TOOLS) | script)
    names = " ".join(event["type"].removeprefix("response.") for event in events)
    text = "({0}.delta )+{0}.done "
    part = f"content_part.added {text}content_part.done "
    insides = [
        part.format("reasoning_text"),
        part.format("output_text"),
        text.format("function_call_arguments"),
    ]
    items = "".join(f"output_item.added {inside}output_item.done " for inside in insides)
    assert re.fullmatch(f"created in_progress {items}completed", names)


@pytest.mark.parametrize("group", ["mcp__maps", "mcp__maps__"])
def test_a_namespace_is_flattened_and_restored(server, create, group):
    tools = [TOOLS[0], namespace(group, *TOOLS)]
    output = call("mcp__maps__weather", city="Oslo") + "\n" + call("weather", city="Lima")
    response = create(server, tools=tools, extra_body=saying(output))
    names = [(item.namespace, item.name) for item in response.output]
    assert names == [(group, "weather"), (None, "weather")]
    prompt = prompt_of(server, PATH, {"tools": tools, "input": as_input(response)})
    assert output in prompt
    assert '"mcp__maps__write"' in prompt
    assert prompt.count(f"About {group}") == 1


def test_a_custom_tool_takes_raw_text(server, create):
    patch = '*** Begin Patch\n+  say("\\n")\n*** End Patch\n'
    output = call("apply_patch", input=patch)
    response = create(server, tools=[PATCH], extra_body=saying(output))
    [item] = response.output
    assert (item.type, item.name, item.input) == ("custom_tool_call", "apply_patch", patch)
    result = {"type": "custom_tool_call_output", "call_id": item.call_id, "output": "Done"}
    prompt = prompt_of(server, PATH, {"tools": [PATCH], "input": [*as_input(response), result]})
    assert all(text in prompt for text in ["start: hunk+", output, "tool\nDone<"])


def test_all_that_codex_sends_is_accepted(server):
    fields = request(
        instructions="One.",
        input=[message("developer", "Two."), message("user", "Hello")],
        tools=[{"type": "web_search"}, TOOLS[1] | {"strict": False}],
        tool_choice="auto",
        parallel_tool_calls=False,
        reasoning={"effort": "medium", "summary": "auto"},
        store=False,
        include=["reasoning.encrypted_content"],
        prompt_cache_key="a",
        text={"verbosity": "low"},
    )
    response = server.client().responses.create(**fields, extra_body=saying("Hi"))
    assert (response.output_text, [tool.name for tool in response.tools]) == ("Hi", ["write"])
    prompt = prompt_of(server, PATH, fields)
    assert re.findall(r"One|Two|Hello|web_search", prompt) == ["One", "Two", "Hello"]


def test_items_of_built_in_tools_are_shown_or_skipped(server):
    summary = [{"type": "summary_text", "text": "In short."}]
    items = [
        message("user", "Hello"),
        {"type": "reasoning", "summary": summary, "encrypted_content": "opaque"},
        {"type": "web_search_call", "id": "ws_1", "status": "completed"},
        {"type": "shell_call", "call_id": "1", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "1", "output": [{"stdout": "a.txt"}]},
        {"type": "tool_search_output", "tools": TOOLS[1:]},
    ]
    prompt = prompt_of(server, PATH, {"input": items})
    assert thought("In short.") + call("shell", action={"commands": ["ls"]}) in prompt
    assert re.findall(r'"write"|a\.txt|opaque|ws_1', prompt) == ['"write"', "a.txt"]


@pytest.mark.parametrize(
    ("tools", "choice"),
    [
        (TOOLS[:1], "required"),
        (TOOLS, {"type": "function", "name": "weather"}),
        (TOOLS, {"type": "allowed_tools", "mode": "required", "tools": TOOLS[:1]}),
    ],
)
def test_a_call_can_be_forced(server, tools, choice):
    response = create_whole(server, tools=tools, tool_choice=choice, parallel_tool_calls=False)
    [item] = response.output
    assert (item.name, json.loads(item.arguments)["city"] in ("Oslo", "Lima")) == ("weather", True)


class Verdict(pydantic.BaseModel):
    is_wet: bool
    is_cold: bool


def test_output_follows_a_schema(server):
    response = server.client().responses.parse(**request(), text_format=Verdict)
    assert isinstance(response.output_parsed, Verdict)


@pytest.mark.parametrize("output", ["q" * 400, call("write", text="q" * 400)], ids=["text", "call"])
def test_an_answer_that_is_cut_off_is_incomplete(server, create, output):
    response = create(server, tools=TOOLS, max_output_tokens=100, extra_body=saying(output))
    assert [response.status, *(item.status for item in response.output)] == ["incomplete"] * 2
    assert response.incomplete_details.reason == "max_output_tokens"
    assert response.usage.output_tokens == 100


@pytest.mark.parametrize(
    ("asked", "shown"), [("high", "effort xhigh"), ("minimal", "effort low"), ("none", "</think>")]
)
def test_an_effort_becomes_one_that_the_template_takes(strict_server, asked, shown):
    assert shown in prompt_of(strict_server, PATH, request(reasoning={"effort": asked}))


@pytest.mark.parametrize("role", ["developer", "system"])
def test_late_instructions_keep_reasoning_and_the_prefix(strict_server, role):
    fields = {"instructions": "Be brief.", "tools": TOOLS, "max_output_tokens": 1}
    short = [message("user", "Weather?"), *tool_step(), message(role, "Note 1")]
    long = [*short, *tool_step(), message(role, "Note 2")]
    first, second = (create_whole(strict_server, input=each, **fields) for each in (short, long))
    assert second.usage.input_tokens_details.cached_tokens >= 0.95 * first.usage.input_tokens
    found = re.findall(r"Look it up|Note \d", prompt_of(strict_server, PATH, {"input": long}))
    assert found == ["Look it up", "Note 1", "Look it up", "Note 2"]


def test_an_image_from_a_tool_becomes_a_note(server):
    output = [{"type": "input_text", "text": "Shot:"}, IMAGE]
    prompt = prompt_of(server, PATH, {"input": [message("user", "Look"), *tool_step(output)]})
    assert "Shot:\n[The tool returned an attachment (input_image)" in prompt


def test_a_miss_names_the_message_that_changed(server):
    for question in ("Which way? " * 9, "How far? " * 9):
        response = create_whole(server, instructions="Guide.", input=question, max_output_tokens=1)
    miss = response.timings["cache_miss"]
    assert (miss["reason"], miss["message"], miss["role"]) == ("diverged", 1, "user")


def test_an_overflow_has_the_code_that_codex_knows(server):
    with pytest.raises(openai.BadRequestError) as raised:
        create_whole(server, input="q" * 3000)
    assert raised.value.code == "context_length_exceeded"
    # The SDK's list of a response's error codes lacks this one, so the stream is read raw.
    events = events_of(server, PATH, request(input="q" * 3000))
    assert (events[0]["type"], events[-1]["type"]) == ("response.created", "response.failed")
    assert events[-1]["response"]["error"]["code"] == "context_length_exceeded"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"previous_response_id": "resp_1"}, "'previous_response_id' needs a server that stores"),
        ({"background": True}, "'background' needs a server that stores"),
        ({"input": [{"id": "msg_1"}]}, "input[0]: 'item_reference' needs a server that stores"),
        ({"input": None}, "'input' is missing"),
        ({"input": []}, "at least one message"),
        ({"input": [{"type": "poem"}]}, "input[0]: 'type' must be"),
        ({"input": [{"role": "user", "content": [IMAGE]}]}, "input[0]: content[0]: Cairn cannot"),
        ({"input": [{"type": "function_call_output", "output": ""}]}, "'call_id' is missing"),
        ({"tools": [namespace("a", {"type": "function"})]}, "tools[0]: tools[0]: 'name'"),
        ({"tools": [namespace("a", PATCH), PATCH | {"name": "a__apply_patch"}]}, "rename one"),
        ({"tools": [namespace("a" * 1025, PATCH)]}, "'name' has 1025 bytes; send at most 1024"),
        ({"tool_choice": "always"}, "'tool_choice' must be one of"),
        ({"text": {"format": {"type": "json_schema"}}}, "text: format: 'schema' is missing"),
        ({"top_logprobs": 2}, "no log-probabilities"),
    ],
)
def test_a_bad_request_names_its_cause(server, fields, cause):
    status, body = server.request(PATH, request(**fields))
    error = openai.types.ErrorObject.model_validate(body["error"])
    assert (status, error.type) == (400, "invalid_request_error")
    assert cause in error.message


def test_a_waiting_stream_gets_real_events(serve):
    events = events_after_queueing(serve, PATH, request(max_output_tokens=1), 4)
    assert [event["type"] for event in events[1:4]] == ["response.in_progress"] * 3
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert events[-1]["response"]["usage"]["output_tokens"] == 1


def test_a_recorded_session_replays_with_its_reusable_tokens(serve, server, cairn, tmp_path):
    trace = tmp_path / "trace.jsonl"
    recording = serve(*template_flags("json"), "--record-trace", trace)
    first = create_whole(recording, max_output_tokens=1)
    create_whole(recording, input=[message("user", "Hello"), *tool_step()], max_output_tokens=1)
    replayed = cairn("replay", trace, "--url", server.url, "-o", "json")
    assert replayed.returncode == 0, replayed.stderr
    reusable = [each["reusable_tokens"] for each in json.loads(replayed.stdout)["requests"]]
    assert reusable == [0, first.usage.input_tokens]
