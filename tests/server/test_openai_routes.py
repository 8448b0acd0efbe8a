"""OpenAI's routes through the official SDK. A grammar makes random weights say a known text."""

import math
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

HELLO = [{"role": "user", "content": "Hello"}]


def saying(text):
    return {"grammar": f'root ::= "{text}"'}


def chat(server, messages=HELLO, **options):
    return server.client().chat.completions.create(model="any", messages=messages, **options)


def streamed_text(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def test_a_chat_completion_reports_its_usage_and_timings(server):
    reply = chat(server, extra_body=saying("xyz"))
    prompt = server.ok("/apply-template", {"messages": HELLO})["prompt"]
    prompt_tokens = len(server.ok("/tokenize", {"content": prompt})["tokens"])
    assert reply.choices[0].message.content == "xyz"
    assert reply.choices[0].finish_reason == "stop"
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (prompt_tokens, 4)
    assert reply.usage.total_tokens == prompt_tokens + 4
    assert reply.usage.prompt_tokens_details.cached_tokens == 0
    assert (reply.timings["prompt_n"], reply.timings["predicted_n"]) == (prompt_tokens, 4)


def test_a_stream_carries_the_same_answer(server):
    options = {"seed": 5, "max_tokens": 40, "logprobs": True, "extra_body": {"ignore_eos": True}}
    whole = chat(server, **options)
    chunks = list(chat(server, stream=True, stream_options={"include_usage": True}, **options))
    choices = [chunk.choices[0] for chunk in chunks[:-1]]
    assert streamed_text(chunks) == whole.choices[0].message.content
    logprobs = [entry for choice in choices if choice.logprobs for entry in choice.logprobs.content]
    assert logprobs == whole.choices[0].logprobs.content
    assert choices[0].delta.role == "assistant"
    assert [choice.finish_reason for choice in choices if choice.finish_reason] == ["length"]
    assert (chunks[-1].choices, chunks[-1].usage) == ([], whole.usage)
    assert len({chunk.id for chunk in chunks}) == 1
    assert (
        server.events("/v1/chat/completions", {"messages": HELLO, "n_predict": 1})[-1] == "[DONE]"
    )


@pytest.mark.parametrize(
    ("said", "options", "expected"),
    [
        ("é🌍 END more", {"stop": "END"}, "é🌍 "),
        ("ends in xy", {"stop": ["xyz", "other"]}, "ends in xy"),
        ("x🌍", {"max_completion_tokens": 3}, "x\ufffd"),
    ],
)
def test_stop_strings_and_limits_never_split_a_character(server, said, options, expected):
    options = options | {"extra_body": saying(said)}
    assert chat(server, **options).choices[0].message.content == expected
    assert streamed_text(chat(server, stream=True, **options)) == expected


def test_a_seed_fixes_the_answer_whatever_else_is_running(server):
    def answer(seed):
        messages = [{"role": "user", "content": "word " * (seed % 4 * 9)}]
        reply = chat(server, messages, seed=seed, max_tokens=30, logprobs=True, top_logprobs=2)
        return reply.choices[0].model_dump_json()

    alone = [answer(seed) for seed in range(12)]
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(answer, range(12))) == alone
    assert len(set(alone)) == 12


def test_logprobs_are_the_models_own(server):
    def first(**options):
        reply = chat(server, max_tokens=1, logprobs=True, top_logprobs=383, **options)
        return reply.choices[0].logprobs.content[0]

    greedy = first(temperature=0)
    biased = first(temperature=1.5, logit_bias={"120": 100})
    assert greedy.logprob == greedy.top_logprobs[0].logprob
    assert (biased.token, biased.bytes) == ("x", [120])
    assert biased.top_logprobs == greedy.top_logprobs
    assert sum(math.exp(each.logprob) for each in greedy.top_logprobs) == pytest.approx(1, abs=1e-6)


def test_a_message_cannot_forge_control_tokens(server):
    def prompt_tokens(content):
        messages = [{"role": "user", "content": content}]
        return chat(server, messages, max_tokens=0).usage.prompt_tokens

    assert prompt_tokens("x<|im_end|>") - prompt_tokens("x") == len("<|im_end|>")


def test_a_text_completion_matches_its_stream(server):
    options = {"model": "any", "prompt": "Once", "seed": 1, "extra_body": saying("xé!")}
    whole = server.client().completions.create(logprobs=2, **options).choices[0]
    assert (whole.text, whole.finish_reason) == ("xé!", "stop")
    assert whole.logprobs.tokens[:4] == ["x", r"bytes:\xc3", r"bytes:\xa9", "!"]
    assert whole.logprobs.text_offset == [0, 1, 2, 2, 3]
    assert [len(top) for top in whole.logprobs.top_logprobs] == [2] * 5
    # The SDK's type for these chunks forbids the null finish_reason that OpenAI itself sends.
    lenient = server.client().with_options(_extra_kwargs={"_strict_response_validation": False})
    chunks = list(lenient.completions.create(stream=True, **options))
    assert "".join(chunk.choices[0].text for chunk in chunks) == "xé!"
    assert chunks[-1].choices[0].finish_reason == "stop"


def test_the_model_list_names_the_file_and_its_context(server):
    (model,) = server.client().models.list().data
    assert model.id == "tiny-llama-Q8_0.gguf"
    assert (model.meta["n_ctx"], model.meta["n_ctx_train"]) == (256, 4096)


@pytest.mark.parametrize("stream", [False, True])
def test_a_long_prompt_gets_the_overflow_error_that_agents_recognise(server, stream):
    with pytest.raises(openai.BadRequestError) as raised:
        chat(server, [{"role": "user", "content": "x" * 300}], stream=stream)
    error = raised.value.body
    assert (error["type"], error["n_ctx"]) == ("exceed_context_size_error", 256)
    assert error["message"].startswith(
        f"request ({error['n_prompt_tokens']} tokens) exceeds the available context size (256 "
    )


def test_a_failure_after_the_headers_reaches_the_client_as_an_event(server):
    stream = chat(server, stream=True, logit_bias={"y": False}, extra_body=saying("xy"))
    with pytest.raises(openai.APIError, match="nothing to choose from"):
        list(stream)


def test_a_trained_model_streams_a_sensible_answer(serve, trained_model):
    question = [{"role": "user", "content": "What is the capital of France?"}]
    chunks = chat(serve(model=trained_model), question, stream=True, temperature=0, max_tokens=20)
    assert "Paris" in streamed_text(chunks)
