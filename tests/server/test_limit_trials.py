"""The limits of docs/limits.md, passed on a server that has little memory and CPU time to spare."""

import json
import resource
import struct
from pathlib import Path

import pytest
from raw_http import SHORT, connect, exchange, read_to_end
from scripted_model import FORMS

MIB = 2**20
SPARE_BYTES = 1024 * MIB
CPU_SECONDS = 60
CHAT = "/v1/chat/completions"
HELLO = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}

pytestmark = pytest.mark.unsanitized


def cap(server, spare_bytes=SPARE_BYTES):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    most_bytes = 1024 * int(status.split("VmData:")[1].split()[0]) + spare_bytes
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (most_bytes, most_bytes))
    resource.prlimit(server.process.pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    return server


@pytest.fixture(scope="module")
def server(serve):
    return cap(serve("-c", 40000, "--chat-template-file", FORMS / "json.jinja"))


def refusal(server, body, path="/completion"):
    status, reply = server.request(path, body)
    assert status == (422 if path == "/v1/systemone" else 400), reply
    assert server.ok("/health") == {"status": "ok"}
    return reply["error"]["message"]


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def tags_of(length):
    return {"reasoning_budget_start_tag": "x" * length, "reasoning_budget_end_tag": "y"}


# By name: the most that is taken, the fields for a count, and the cause given for one more.
BOUNDED_FIELDS = {
    "stop": (256, lambda count: {"stop": ["never"] * count}, "send at most 256"),
    "breakers": (256, lambda count: {"dry_sequence_breakers": ["a"] * count}, "send at most 256"),
    "samplers": (32, lambda count: {"samplers": ["top_k"] * count}, "at most 32 samplers"),
    "salt": (1024, lambda count: {"cache_salt": "x" * count}, "send at most 1024"),
    "n_probs": (1000, lambda count: {"n_probs": count}, "from 0 to 1000"),
    "tag": (256, tags_of, "send at most 256"),
    "nesting": (128, lambda count: {"unknown": nested(count - 1)}, "more than 128 levels"),
    # The body, its three other fields and the list are values too.
    "values": (2**21, lambda count: {"unknown": [0] * (count - 5)}, "more than 2097152 values"),
    "grammar": (
        2 * MIB,
        lambda count: {"grammar": 'root ::= "a"+ #'.ljust(count), "ignore_eos": False},
        "the grammar is too large",
    ),
    "brackets": (
        2048,
        lambda count: {"grammar": "root ::= " + "(" * count + '"a"+' + ")" * count},
        "more than 2048 deep",
    ),
}


@pytest.mark.parametrize("name", BOUNDED_FIELDS)
def test_a_field_may_reach_its_limit_and_no_further(server, name):
    most, fields_of, cause = BOUNDED_FIELDS[name]
    server.ok("/completion", SHORT | fields_of(most))
    assert cause in refusal(server, SHORT | fields_of(most + 1))


def test_a_chat_has_limits_of_its_own(server):
    assert len(server.ok(CHAT, HELLO | {"n": 16})["choices"]) == 16
    assert "from 1 to 16" in refusal(server, HELLO | {"n": 17}, CHAT)
    server.ok(CHAT, HELLO | {"chat_template_kwargs": {"a": nested(63)}})
    assert "64 levels" in refusal(server, HELLO | {"chat_template_kwargs": {"a": nested(64)}}, CHAT)


def test_messages_calls_and_tools_count_towards_one_limit(server):
    answer = {"role": "assistant", "tool_calls": [{"function": {"name": "f"}}]}
    body = {"messages": [{"role": "user"}] * 99_998 + [answer], "tools": [{"name": "f"}]}
    assert "has 100001 messages, calls and tools; send at most 100000" in refusal(
        server, body, CHAT
    )


def test_the_largest_body_of_the_smallest_values_is_refused(server):
    body = b'{"prompt": [' + b"{}," * (99 * MIB // 3) + b"{}]}"
    assert "values; send less" in refusal(server, body)


def test_a_text_is_tokenised_in_little_memory_however_long_it_is(serve):
    server = cap(serve("-c", 256), 256 * MIB)  # Too little for the text in one piece.
    error = refusal(server, {"prompt": "a b " * MIB})
    assert "exceeds the available context" in error


def test_a_request_head_has_a_limit_on_its_url_and_its_headers(server):
    assert exchange(server, "GET", "/health?" + "x" * 8000).status == 200
    assert exchange(server, "GET", "/health?" + "x" * 8200).status == 414
    for count, status in [(100, b"200"), (101, b"400")]:
        head = b"GET /health HTTP/1.1\r\nConnection: close\r\n" + b"A: b\r\n" * (count - 1)
        assert read_to_end(connect(server, head + b"\r\n")).split()[1] == status


def chain_of(length):
    links = {str(at): {"$ref": f"#/$defs/{at + 1}"} for at in range(length)}
    return {"$ref": "#/$defs/0", "$defs": links | {str(length): {"type": "null"}}}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"prefixItems": [{"type": "null"}] * 32768}, "too large"),
        (
            {"allOf": [{"anyOf": [{"required": [f"{at}{x}"]} for x in "ab"]} for at in range(40)]},
            "too large",
        ),
        (chain_of(128), "more than 128 others"),
    ],
    ids=["parts", "choices", "references"],
)
def test_a_schema_too_large_is_refused(server, schema, cause):
    assert cause in refusal(server, {"prompt": "a", "json_schema": schema})


@pytest.mark.parametrize("pattern", ["a" * 8193, "(" * 33 + "a" + ")" * 33], ids=["long", "deep"])
def test_a_pattern_too_large_is_reported_as_unenforced(server, pattern):
    body = {"prompt": "a", "n_predict": 1, "json_schema": {"pattern": pattern}}
    assert server.ok("/completion", body)["unenforced_schema_keywords"] == ["/pattern"]


def test_the_tools_share_one_limit_on_their_grammar(server):
    schema = {"properties": {"a": {"enum": ["x" * 100_000]}}}
    tools = [{"function": {"name": f"f{at}", "parameters": schema}} for at in range(30)]
    body = HELLO | {"tools": tools, "tool_choice": "required"}
    assert "send fewer tools" in refusal(server, body, CHAT)


@pytest.mark.parametrize(
    ("grammar", "cause"),
    [
        ('root ::= root "a" | "a"', "left"),
        ('root ::= a\na ::= b "x"\nb ::= c "x"\nc ::= d "x"\nd ::= "(" a ")"', "4096 rules deep"),
        ('root ::= "a" root "b" | "a" root "c" | "a" root', "too many ways at once"),
    ],
    ids=["left recursion", "depth", "ambiguity"],
)
def test_a_runaway_grammar_ends_its_own_request(server, grammar, cause):
    assert cause in refusal(server, {"prompt": "a", "grammar": grammar, "n_predict": 2000})


def test_decisions_have_a_limit_on_their_tokens_in_all(server):
    questions = {str(at): {"type": "noul", "instructions": "Why?"} for at in range(256)}
    body = {"state": "x " * 17000, "questions": questions}
    assert "8388608" in refusal(server, body, "/v1/systemone")


def test_a_range_has_a_limit(serve):
    server = cap(serve("--chat-template", "{{ range(count | default(1)) | length }}"))
    body = HELLO | {"chat_template_kwargs": {"count": 100_000}}
    assert server.ok("/apply-template", body) == {"prompt": "100000"}
    body["chat_template_kwargs"]["count"] += 1
    assert "more than 100000 items" in refusal(server, body, CHAT)


def test_a_connection_too_many_is_closed(serve):
    server = serve("-c", 256, "--max-requests", 1, "--idle-timeout", 600)
    # A stack for each connection counts against the cap, though it is hardly touched.
    stack_bytes = max(resource.getrlimit(resource.RLIMIT_STACK)[0], 8 * MIB)
    cap(server, SPARE_BYTES + 257 * stack_bytes)
    held = [connect(server) for _ in range(257)]
    assert read_to_end(connect(server)) == b""
    held[-1].sendall(b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n")
    assert read_to_end(held.pop()).startswith(b"HTTP/1.1 200 ")
    for client in held:
        client.close()


@pytest.mark.parametrize(
    "lists", [struct.pack("<Q", MIB + 1), struct.pack("<QQ", 0, 2**24 + 1)], ids=["salt", "tokens"]
)
def test_a_slot_file_that_claims_too_much_is_refused(serve, tmp_path, lists):
    with (tmp_path / "slot").open("wb") as file:
        file.write(b"CAIRNSLT" + struct.pack("<Q", 1) + bytes(32) + lists)
        file.truncate(100 * MIB)
    server = cap(serve("--slot-save-path", tmp_path, env={"XDG_CACHE_HOME": tmp_path}))
    assert "a list is longer than it can be" in refusal(
        server, {"filename": "slot"}, "/slots/0?action=restore"
    )
