"""The reasoning budget, the loop guard and control, through the server."""

import json
import signal

import pytest
from raw_http import LONG_CONTEXT, SHORT, wait_until

THINKING_TEMPLATE = (
    "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}"
)
TAGS = {"reasoning_budget_start_tag": "<think>", "reasoning_budget_end_tag": "</think>"}
ALWAYS_X = {"logit_bias": [[ord("x"), 1000]], "temperature": 0}
CHAT = {"messages": [{"role": "user", "content": "Hello"}]} | ALWAYS_X
SMALL_GUARD = {"reasoning_loop_min_tokens": 24, "reasoning_loop_min_coverage": 12}
SMALL_GUARD |= {"reasoning_loop_check_interval": 8}
CONTROL = "/v1/chat/completions/control"


@pytest.fixture(scope="module")
def thinker(serve):
    return serve("-c", 30000, "--chat-template", THINKING_TEMPLATE)


def complete(server, **fields):
    return server.ok("/completion", {"prompt": "Hi<think>\n", "n_predict": 8} | ALWAYS_X | fields)


@pytest.mark.parametrize("name", ["reasoning_budget_tokens", "thinking_budget_tokens"])
def test_a_budget_closes_the_reasoning(server, name):
    reply = complete(server, **TAGS, **{name: 3}, reasoning_budget_message="!")
    assert reply["content"] == "xxx!</think>xxx"
    assert (reply["reasoning_tokens"], reply["visible_completion_tokens"]) == (5, 3)


def test_flags_give_defaults_that_a_request_overrides(serve):
    server = serve("--reasoning-budget", 0, env={"LLAMA_ARG_THINK_BUDGET_MESSAGE": "!"})
    assert complete(server, **TAGS)["content"] == "!</think>xxxxxx"
    assert complete(server, **TAGS, reasoning_budget_tokens=-1)["content"] == "x" * 8
    assert complete(server)["content"] == "x" * 8


def test_a_plain_completion_is_not_guarded(server):
    reply = complete(server, n_predict=60, **SMALL_GUARD)
    assert reply["content"] == "x" * 60
    assert not {"loop_guard", "stop_detail", "reasoning_tokens"} & reply.keys()


def test_the_guard_reports_what_it_found(server):
    reply = complete(server, n_predict=60, reasoning_loop_guard="Stop", **TAGS, **SMALL_GUARD)
    assert (reply["stop_type"], reply["stop_detail"]) == ("limit", "reasoning_loop_guard")
    assert reply["loop_guard"] == {
        "triggered": True,
        "region": "reasoning",
        "detector": "periodic_tail",
        "period": 1,
        "coverage": 23,
        "score": 1,
        "interventions": 0,
        "action": "stop",
        "decoded_token_index": 24,
        "token": ord("x"),
        "token_piece": "x",
        "reason": "periodic_tail found a loop over 23 reasoning tokens",
    }


def test_a_chat_is_guarded_only_if_its_template_has_tags(thinker, server):
    body = CHAT | SMALL_GUARD | {"max_tokens": 60}
    reply = thinker.ok("/v1/chat/completions", body)
    assert reply["choices"][0]["finish_reason"] == "length"
    counts = reply["usage"]["completion_tokens_details"]
    assert (counts["reasoning_tokens"], counts["visible_tokens"]) == (25, 16)
    assert server.ok("/v1/chat/completions", body)["usage"]["completion_tokens"] == 60


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("reasoning_loop_guard", "sometimes"),
        ("reasoning_loop_window", 0),
        ("reasoning_loop_window", 10**6),
        ("reasoning_loop_window", 300),
        ("reasoning_loop_min_tokens", 255),
        ("reasoning_loop_max_period", 342),
        ("reasoning_loop_min_coverage", 2000),
        ("reasoning_loop_check_interval", 0),
        ("reasoning_loop_interventions", -1),
    ],
)
def test_a_bad_guard_setting_is_refused_by_name(server, cairn, name, value):
    status, reply = server.request("/completion", {"prompt": "Hi", name: value})
    assert status == 400
    assert name in reply["error"]["message"]
    result = cairn("serve", "-m", "absent.gguf", "--" + name.replace("_", "-"), value)
    assert name in result.stderr.replace("-", "_")


def test_a_budget_needs_tags_on_a_bare_prompt(server):
    status, reply = server.request("/completion", {"prompt": "Hi", "reasoning_budget_tokens": 5})
    assert status == 400
    assert "reasoning_budget_end_tag" in reply["error"]["message"]


def test_a_trained_model_is_brought_out_of_a_loop_and_answers(serve, trained_model):
    question = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n"
    body = {
        "prompt": question + "<|im_start|>assistant\n<think>\n" + "Wait, let me check. " * 8,
        "reasoning_budget_end_tag": "</think>",
        "reasoning_budget_message": "\n\nEnough. The final answer is:\n",
        "temperature": 0,
        "n_predict": 96,
    } | SMALL_GUARD
    server = serve(model=trained_model)
    unguarded = server.ok("/completion", body | {"reasoning_loop_guard": "off"})
    assert (unguarded["stop_type"], unguarded["visible_completion_tokens"]) == ("limit", 0)
    guarded = server.ok("/completion", body)
    assert guarded["loop_guard"]["action"] == "force-close"
    assert guarded["content"].partition("</think>")[2].strip()


def chunks(connection):
    for line in connection.getresponse():
        if line.startswith(b"data: {"):
            yield json.loads(line.removeprefix(b"data: "))


def end_reasoning(server, completion_id):
    return server.ok(CONTROL, {"id": completion_id, "action": "reasoning_end"})


def refusal(message):
    return {"success": False, "message": message}


def test_control_ends_the_reasoning_of_a_live_stream(thinker):
    body = CHAT | {"stream": True, "reasoning_loop_guard": "off", "reasoning_control": True}
    connection = thinker.send("/v1/chat/completions", body | {"stop": "x"})
    stream = chunks(connection)
    completion_id = next(stream)["id"]
    next(stream)
    assert end_reasoning(thinker, completion_id) == {"success": True}
    # Only an answer can hold the stop string.
    assert list(stream)[-1]["choices"][0]["finish_reason"] == "stop"
    connection.close()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "reasoning control not enabled for this completion"),
        ({"reasoning_control": True, "reasoning_budget_tokens": 0}, "reasoning is not active"),
    ],
)
def test_control_says_why_it_did_nothing(thinker, fields, message):
    body = CHAT | {"stream": True, "reasoning_loop_guard": "off"} | fields
    connection = thinker.send("/v1/chat/completions", body)
    stream = chunks(connection)
    completion_id = next(stream)["id"]
    next(stream)
    assert end_reasoning(thinker, completion_id) == refusal(message)
    stream.close()
    connection.close()


def test_control_needs_a_live_id_and_the_one_action(thinker):
    ended = thinker.ok("/v1/chat/completions", CHAT | {"max_tokens": 1, "reasoning_control": True})
    assert end_reasoning(thinker, ended["id"]) == refusal("no active completion for this id")
    for body in ({"action": "reasoning_end"}, {"id": "a"}, {"id": "a", "action": "stop"}):
        assert thinker.request(CONTROL, body)[0] == 400


def start_thinking(server, **fields):
    """The id and the further chunks of a completion that ends only after its reasoning does."""
    body = CHAT | {"stream": True, "reasoning_loop_guard": "off", "reasoning_control": True}
    stream = chunks(server.send("/v1/chat/completions", body | {"stop": "x"} | fields))
    completion_id = next(stream)["id"]
    next(stream)
    return completion_id, stream


def test_control_passes_a_full_queue_and_a_drain(serve):
    limits = ("--max-requests", 1, "--drain-timeout", 1000)
    server = serve(*limits, *LONG_CONTEXT, "--chat-template", THINKING_TEMPLATE)
    completion_id, stream = start_thinking(server)
    assert server.request("/completion", SHORT)[0] == 503
    assert end_reasoning(server, "other") == refusal("no active completion for this id")
    server.process.send_signal(signal.SIGTERM)
    wait_until(lambda: server.request("/health")[0] == 503)
    assert end_reasoning(server, completion_id) == {"success": True}
    assert list(stream)[-1]["choices"][0]["finish_reason"] == "stop"


def test_control_finds_its_completion_among_models_that_others_wait_for(
    serve, generated_model, tmp_path
):
    preset = tmp_path / "models.ini"
    preset.write_text(f"[*]\nm = {generated_model()}\n[a]\n[b]\n[c]")
    flags = ("--models-preset", preset, "--models-max", 2, "--max-requests", 3, *LONG_CONTEXT)
    server = serve(*flags, "--chat-template", THINKING_TEMPLATE, model=False)
    assert end_reasoning(server, "other") == refusal("no active completion for this id")
    assert server.request(CONTROL, {"id": "other"})[0] == 400
    thinking = [start_thinking(server, model=name) for name in "ab"]
    waiter = server.send("/completion", SHORT | {"model": "c"})
    wait_until(lambda: server.ok("/models")["data"][2]["status"]["requests"] == 1)
    assert server.request("/completion", SHORT | {"model": "a"})[0] == 503
    for completion_id, stream in reversed(thinking):
        assert end_reasoning(server, completion_id) == {"success": True}
        assert list(stream)[-1]["choices"][0]["finish_reason"] == "stop"
    assert json.load(waiter.getresponse())["tokens_predicted"] == 2
