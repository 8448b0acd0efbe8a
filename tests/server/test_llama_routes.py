"""The routes that llama-server has beyond OpenAI's."""

import struct

import pytest

TURN_START = 257
TURN_END = 258


@pytest.mark.parametrize("shape", ["tiny-llama", "tiny-qwen2", "tiny-qwen3", "tiny-qwen35"])
def test_an_answer_continues_the_same_from_any_of_its_own_tokens(serve, generated_model, shape):
    server = serve("-ub", 5, model=generated_model(shape))
    greedy = {"temperature": 0, "ignore_eos": True, "return_tokens": True, "n_probs": 3}
    whole = server.ok("/completion", greedy | {"prompt": "the world", "n_predict": 12})
    prompt = ["the world", *whole["tokens"][:7]]
    rest = server.ok("/completion", greedy | {"prompt": prompt, "n_predict": 5})
    assert len(whole["tokens"]) == 12
    assert rest["completion_probabilities"] == whole["completion_probabilities"][7:]


def test_a_logprob_has_every_digit_of_its_float(server):
    reply = server.ok("/completion", {"prompt": [1, 2, 3], "n_predict": 1, "n_probs": 20})
    values = [entry["logprob"] for entry in reply["completion_probabilities"][0]["top_logprobs"]]
    assert len(set(values)) == 20
    assert values == [struct.unpack("f", struct.pack("f", value))[0] for value in values]


@pytest.mark.parametrize(
    ("fields", "content", "stop_type"),
    [
        ({"logit_bias": [[120, 100]], "n_predict": 3}, "xxx", "limit"),
        ({"logit_bias": [["x", 100], [121, 200], ["y", False]], "max_tokens": 1}, "x", "limit"),
        ({"logit_bias": {str(TURN_END): 100}}, "", "eos"),
        ({"logit_bias": {"258": 200, "x": 100}, "ignore_eos": True}, "x" * 255, "limit"),
        ({"grammar": 'root ::= "one, two"', "stop": [","]}, "one", "word"),
    ],
)
def test_a_completion_says_why_it_stopped(server, fields, content, stop_type):
    body = {"prompt": "a"} | fields
    whole = server.ok("/completion", body)
    events = server.events("/completion", body)
    assert whole["content"] == "".join(event["content"] for event in events) == content
    assert [event["stop"] for event in events] == [False] * (len(events) - 1) + [True]
    for reply in (whole, events[-1]):
        assert reply["stop_type"] == stop_type
        assert reply["stopping_word"] == fields.get("stop", [""])[0]
        assert reply["truncated"] == (len(content) == 255)
        assert reply["timings"]["predicted_n"] == reply["tokens_predicted"]


def test_text_survives_tokenizing_and_detokenizing(server):
    text = "<|im_start|>the wörld 🌍\r\n\0"
    tokens = server.ok("/tokenize", {"content": text})["tokens"]
    plain = server.ok("/tokenize", {"content": text, "parse_special": False})["tokens"]
    assert tokens[0] == TURN_START
    assert TURN_START not in plain
    for each in (tokens, plain):
        assert server.ok("/detokenize", {"tokens": each})["content"] == text
    pieces = server.ok("/tokenize", {"content": "xé", "with_pieces": True})["tokens"]
    assert [entry["piece"] for entry in pieces] == ["x", [0xC3], [0xA9]]


def test_a_final_assistant_message_is_continued(server):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well,"}]
    begun = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nWell,"
    assert server.ok("/apply-template", {"messages": messages})["prompt"] == begun
    closed = server.ok("/apply-template", {"messages": messages, "add_generation_prompt": False})
    assert closed["prompt"] == begun + "<|im_end|>\n"


def test_flags_set_the_template_and_the_defaults(serve, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_bytes(b"\xef\xbb\xbf{{ mood }}\r\n{{ enable_thinking }} {{ eos_token }}\r\n")
    flags = ["--chat-template-file", template, "--chat-template-kwargs", '{"mood": "calm"}']
    flags += ["--reasoning", "off", "-n", 2, "-l", "120+100", "--alias", "pebble"]
    server = serve(*flags, env={"LLAMA_ARG_N_PARALLEL": 3, "LLAMA_ARG_TEMP": 0.5})

    body = {"messages": [{"role": "user", "content": "Hi"}]}
    assert server.ok("/apply-template", body)["prompt"] == "calm\nFalse <|im_end|>"
    overridden = body | {"chat_template_kwargs": {"mood": "keen"}}
    assert server.ok("/apply-template", overridden)["prompt"].startswith("keen\n")
    reply = server.ok("/v1/chat/completions", body)
    assert (reply["model"], reply["choices"][0]["message"]["content"]) == ("pebble", "xx")
    props = server.ok("/props")
    assert props["total_slots"] == 3
    assert props["default_generation_settings"]["n_ctx"] == 4096
    assert props["default_generation_settings"]["params"]["temperature"] == 0.5


def test_the_parts_of_a_continued_message_are_joined_like_any_others(server):
    parts = [{"type": "text", "text": text} for text in ["one", "two"]]
    messages = [{"role": "user", "content": "Count"}, {"role": "assistant", "content": parts}]
    assert server.ok("/apply-template", {"messages": messages})["prompt"].endswith("one\ntwo")
