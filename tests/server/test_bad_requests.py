"""A bad request gets one message that names its cause, and the server keeps serving."""

import pytest

COMPLETION_ROUTES = ["/completion", "/v1/completions", "/v1/chat/completions"]
POST_ROUTES = [*COMPLETION_ROUTES, "/tokenize", "/detokenize", "/apply-template"]
GOOD = {"prompt": "Hi", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}


def assert_refused(server, path, body, cause, status=400):
    actual, reply = server.request(path, body)
    assert (actual, reply["error"]["code"]) == (status, status), reply
    assert cause in reply["error"]["message"]
    assert server.ok("/completion", GOOD)["tokens_predicted"] == 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"prompt": "unfinished', "not valid JSON"),
        (b'{"prompt": "\xff"}', "not valid JSON"),
        (b'{"prompt": "\\ud83d\\ud8', "not valid JSON"),
        (b'{"seed": 1e999}', "not valid JSON"),
        (b"[]", "JSON array"),
        (b"{}", "is missing"),
        (b'{"prompt":' + b"[" * 50000 + b"]" * 50000 + b"}", "levels deep"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_a_malformed_body_is_refused(server, body, cause):
    for path in POST_ROUTES:
        assert_refused(server, path, body, cause)


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("temperature", ["hot", 1e30]),
        ("top_k", [1.5, 1e12]),
        ("top_p", [-1, [1]]),
        ("mirostat", [3]),
        ("repeat_penalty", [0]),
        ("max_tokens", ["5", -7, 0.5]),
        ("seed", ["1"]),
        ("stream", ["yes"]),
        ("stop", [5, [5], {"a": "b"}, ["x"] * 300]),
        ("samplers", [["best"], "?"]),
        ("logit_bias", [5, [5], {"383": 1}, [[-1, 1]], {"1": "high"}]),
        ("n_probs", [-1, 10**9]),
        ("grammar", ["root ::= missing", "no rules", "root ::= " + "(" * 50000]),
        ("grammar", ['root ::= "a"{3,1}', 'root ::= "1" | space root "+"\nspace ::= " "*']),
        ("response_format", ["json", {"type": "xml"}, {"type": "json_object", "schema": 5}]),
        ("json_schema", [5, {"type": "text"}, {"enum": []}, {"$ref": "#"}]),
        # What Cairn lacks.
        ("tool_choice", ["required"]),
        ("echo", [True]),
        ("lora", [[{"id": 0, "scale": 1}]]),
        ("post_sampling_probs", [True]),
    ],
)
def test_a_wrong_or_unsupported_field_is_named(server, field, values):
    for path in COMPLETION_ROUTES:
        for value in values:
            assert_refused(server, path, GOOD | {field: value}, field)


@pytest.mark.parametrize("path", ["/completion", "/v1/completions"])
def test_a_bare_prompt_refuses_the_fields_of_chats(server, path):
    tools = [{"type": "function", "function": {"name": "f"}}]
    for field, value in {"tools": tools, "n": 2, "reasoning_format": "deepseek"}.items():
        assert_refused(server, path, GOOD | {field: value}, field)


@pytest.mark.parametrize("prompt", ["", [], 5, [383], [-1], [2**32], [1.5], ["a", "b"], [[1], [2]]])
def test_a_bad_prompt_is_refused(server, prompt):
    assert_refused(server, "/completion", {"prompt": prompt}, "prompt")


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([], "messages"),
        ("Hi", "messages"),
        (["Hi"], "message"),
        ([{"content": "Hi"}], "role"),
        ([{"role": "assistant", "content": [5]}], "content"),
        ([{"role": "assistant", "content": "Hi"}], "put a user message before it"),
        ([{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}], "image_url"),
    ],
)
def test_bad_messages_are_refused(server, messages, cause):
    assert_refused(server, "/v1/chat/completions", {"messages": messages}, cause)


def test_fields_that_ask_for_nothing_are_accepted(server):
    harmless = {"tools": [], "tool_choice": "auto", "response_format": {"type": "text"}, "n": 1}
    harmless |= {"echo": False, "suffix": "", "stop": None, "user": "me", "cache_prompt": True}
    harmless |= {"seed": 2**64 - 1, "top_k": 20.0, "repeat_last_n": 2**31 - 1, "repeat_penalty": 2}
    for path in COMPLETION_ROUTES:
        assert server.ok(path, GOOD | harmless)["usage"]["completion_tokens"] == 1


def test_a_body_may_have_a_byte_order_mark_and_curls_content_type(server):
    body = b'\xef\xbb\xbf{"content": "' + b"x[" * 10000 + b'"}\r\n'
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert server.request("/tokenize", body, form) == (200, {"tokens": [120, 91] * 10000})


def test_an_unknown_route_or_method_is_named(server):
    assert_refused(server, "/v1/embeddings", {}, "/v1/embeddings", status=404)
    assert_refused(server, "/%ff", None, "no route", status=404)
    assert_refused(server, "/completion", None, "use POST", status=405)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (rb"cut \ud83d", "cut \ufffd"),
        (rb"\uDE00a\uD83D\n", "\ufffda\ufffd\n"),
        (rb"\ud83d\ud83d\ude00\ude00", "\ufffd\U0001f600\ufffd"),
        (rb"\\ud83d\\\ud83d\u00e9", "\\ud83d\\\ufffd\u00e9"),
    ],
)
def test_half_a_surrogate_pair_reads_as_the_replacement_character(server, written, read):
    tokens = server.ok("/tokenize", b'{"content": "%s"}' % written)
    assert tokens == server.ok("/tokenize", {"content": read})
    assert server.ok("/detokenize", tokens)["content"] == read
