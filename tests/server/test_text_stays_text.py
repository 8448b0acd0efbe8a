"""Words from clients, models and file names cannot end a log's line, add a header or a metric, or
steer a terminal."""

import json
import os
import pty
import re
import subprocess
from contextlib import suppress
from urllib.parse import quote

import pytest
from conftest import CAIRN, clean_environment
from raw_http import SHORT, exchange
from scripted_model import template_flags

FORGERY = 'a"}\r\nForged: 1\x1b[2J\x9b\u202e'
ESCAPED = r"\r\nForged: 1\x1b[2J\u009b\u202e"
CHAT = "/v1/chat/completions"
THINK, TURN_END = "<think>", "<|im_end|>"


def is_plain(text):
    return not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]|^Forged", text, re.MULTILINE)


def text_of(path):
    """Without Python's own translation of line ends."""
    return path.read_bytes().decode()


@pytest.fixture(scope="module")
def oddly_named(generated_model, tmp_path_factory):
    link = tmp_path_factory.mktemp("models") / f"{FORGERY}.gguf"
    link.symlink_to(generated_model())
    return link


@pytest.fixture(scope="module")
def server(serve, oddly_named):
    return serve("--metrics", "--cors-origins", "*", *template_flags(), model=oddly_named)


def test_each_line_of_the_log_is_the_servers_own(server):
    server.ok("/completion", SHORT | {"json_schema": {"type": "null", FORGERY: 1}})
    assert server.request(f"/{quote(FORGERY)}")[0] == 404
    log = text_of(server.log_path)
    assert log.count("Forged") >= 2 and is_plain(log)
    assert all(re.match(r"\d\d:\d\d:\d\d \w+: ", line) for line in log.splitlines())


def test_an_error_escapes_the_name_of_a_file(cairn, tmp_path):
    path = tmp_path / f"{FORGERY}.gguf"
    path.write_text("no model")
    result = cairn("inspect", "-m", path)
    assert result.returncode == 1 and ESCAPED in result.stderr and is_plain(result.stderr)


def test_commands_show_a_models_name_as_text(cairn, oddly_named):
    output = cairn("inspect", "-m", oddly_named).stdout
    assert ESCAPED in output and is_plain(output)


@pytest.mark.parametrize("name", ["X-Request-Id", "Origin", "Access-Control-Request-Headers"])
def test_an_echoed_header_cannot_add_another(server, name):
    # The HTTP library decodes percent signs in headers.
    headers = {"Origin": "http://localhost", name: "http://a%0D%0AForged: 1%0D%0A%0D%0A"}
    response = exchange(server, "OPTIONS", CHAT, headers=headers)
    assert (response.status, response.getheader("Forged"), response.data) == (204, None, b"")
    assert not any("Forged" in value for _, value in response.getheaders())


def test_metrics_hold_no_ones_words(server):
    server.ok(CHAT, {"messages": [{"role": FORGERY, "content": FORGERY}], "max_tokens": 1})
    page = exchange(server, "GET", "/metrics").data.decode()
    samples = [line for line in page.split("\n")[:-1] if not line.startswith("# ")]
    sample = r'[a-z:_]+(\{(le|position)="([\d.]+|\+Inf)"\})? [\d.e+-]+'
    assert samples and all(re.fullmatch(sample, line) for line in samples)


def test_an_answer_cannot_add_an_event_to_its_stream(server):
    said = "a\n\ndata: [DONE]\n\n"
    events = server.events(
        "/completion", {"prompt": "a", "grammar": f"root ::= {json.dumps(said)}"}
    )
    assert "".join(event["content"] for event in events) == said


def test_an_answer_is_escaped_on_a_terminal_and_whole_in_a_pipe(cairn, generated_model):
    flags = ["chat", "-m", generated_model(), "-t", "1", "-p", "Hi", "--grammar"]
    flags.append(r'root ::= "a\x1b[2J\nb"')
    assert cairn(*flags).stdout == "a\x1b[2J\nb\n"
    screen, terminal = pty.openpty()
    subprocess.run([CAIRN, *flags], stdout=terminal, env=clean_environment(), check=True)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # Linux ends a terminal's output with EIO.
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    assert shown == b"a\\x1b[2J\r\nb\r\n"


def test_a_message_can_spell_an_added_tag_but_no_control_token(server):
    def prompt_tokens(text):
        body = {"messages": [{"role": "user", "content": text}], "max_tokens": 0}
        return server.ok(CHAT, body)["usage"]["prompt_tokens"]

    assert prompt_tokens(THINK) == prompt_tokens("") + 1
    assert prompt_tokens(TURN_END) == prompt_tokens("") + len(TURN_END)
    raw = server.ok("/completion", {"prompt": TURN_END, "n_predict": 0})
    assert raw["tokens_evaluated"] == 1


@pytest.mark.parametrize("tag", [THINK, '<tool_call>\n{"name": "f", "arguments": {'])
def test_a_tag_in_a_message_opens_neither_reasoning_nor_a_call(serve, tag):
    # With no header after it, the message's text ends the prompt.
    server = serve("--chat-template", "{{ tools | tojson }}{{ messages[-1].content }}")
    body = {
        "messages": [{"role": "user", "content": tag}],
        "tools": [{"type": "function", "function": {"name": "f"}}],
        "logit_bias": {str(ord("}")): 100},
        "max_tokens": 2,
    }
    assert server.ok(CHAT, body)["choices"][0]["message"] == {"role": "assistant", "content": "}}"}
