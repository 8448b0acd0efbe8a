"""Starting, and cancelling."""

import json

import pytest
from raw_http import ENDLESS, LONG_CONTEXT, SHORT


def assert_fails_in_one_line(result, *causes):
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert all(cause in line for cause in ("error: ", *causes)), line


def test_a_busy_port_is_reported_before_the_model_loads(server, cairn):
    result = cairn("serve", "-m", "missing.gguf", "--port", server.port)
    assert_fails_in_one_line(result, f"port {server.port} is in use", "--port")
    assert server.ok("/health") == {"status": "ok"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--mmproj", "vision.gguf"], "--mmproj"),
        (["--api-key", ""], "--api-key"),
        (["--chat-template-file", "missing.jinja"], "missing.jinja"),
        (["--chat-template", "{% if %}"], "chat template"),
        (["--memory-budget", "1K"], "--memory-budget"),
        (["--logit-bias", "5000+1"], "5000"),
        (["--cpu-isa", "abacus"], "abacus"),
    ],
)
def test_a_bad_flag_stops_the_start(cairn, generated_model, flags, cause):
    assert_fails_in_one_line(cairn("serve", "-m", generated_model(), "--port", 0, *flags), cause)


def test_a_missing_or_truncated_model_stops_the_start(cairn, generated_model, tmp_path):
    path = tmp_path / "model.gguf"
    assert_fails_in_one_line(cairn("serve", "-m", path, "--port", 0), str(path))
    path.write_bytes(generated_model().read_bytes()[:-100])
    assert_fails_in_one_line(cairn("serve", "-m", path, "--port", 0), str(path))


def test_help_gives_examples_and_a_variable_for_each_flag(cairn):
    text = cairn("serve", "--help").stdout
    flags = [line for line in text.splitlines() if line.startswith("  -")]
    flags = [line for line in flags if "--help" not in line and "--list-devices" not in line]
    assert len(flags) > 40
    assert [line for line in flags if "[LLAMA_ARG_" not in line and "[HF_TOKEN]" not in line] == []
    assert "Examples:\n  cairn serve" in text


def test_a_connection_stays_usable_after_a_refusal(server):
    connection = server.send("/unknown", SHORT)
    assert json.load(connection.getresponse())["error"]["code"] == 404
    connection.request("POST", "/completion", json.dumps(SHORT))
    assert json.load(connection.getresponse())["tokens_predicted"] == 2
    connection.close()


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_frees_its_place(serve, stream):
    server = serve("-np", 1, *LONG_CONTEXT)
    connection = server.send("/completion", ENDLESS | {"stream": stream})
    if stream:
        with connection.getresponse() as response:
            assert response.readline().startswith(b"data: ")
    connection.close()
    server.wait_for_log("cancelled a request")
    assert server.ok("/completion", SHORT)["tokens_predicted"] == 2


def test_a_small_budget_shortens_the_context_and_serves_everyone(serve):
    server = serve("--memory-budget", "384K", "-np", 8)
    context = server.ok("/props")["default_generation_settings"]["n_ctx"]
    assert 128 < context < 4096
    assert f"the context is {context} of the model's 4096 tokens" in server.log()
    connections = [server.send("/completion", ENDLESS | {"seed": 1}) for _ in range(8)]
    replies = [json.load(connection.getresponse()) for connection in connections]
    assert {reply["tokens_predicted"] for reply in replies} == {context - 1}
    assert len({reply["content"] for reply in replies}) == 1
