"""`cairn chat`, fed through a pipe."""

import re

import pytest

SAYS_XYZ = ("--grammar", 'root ::= "xyz"')


@pytest.fixture
def chat(cairn, generated_model):
    def run(*arguments, shape="tiny-llama", **options):
        return cairn("chat", "-m", generated_model(shape), "-t", 1, *arguments, **options)

    return run


def token_counts(result):
    """The cached and the computed prompt tokens of each turn."""
    counts = re.findall(r"(\d+) tokens cached, (\d+) read", result.stderr)
    return [(int(cached), int(read)) for cached, read in counts]


def test_a_prompt_is_answered_once_as_the_server_would(chat, server):
    result = chat("-sys", "Be brief.", "-p", "Hello", "-n", 12, "-s", 3, input="not read\n")
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
    reply = server.ok("/v1/chat/completions", {"messages": messages, "max_tokens": 12, "seed": 3})
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.split() == reply["choices"][0]["message"]["content"].split() != []


@pytest.mark.parametrize("shape", ["tiny-llama", "tiny-qwen35"])
def test_history_is_kept_and_not_read_again(chat, shape):
    lines = "one\n\ntwo\n/clear\none\n/exit\nnot read\n"
    result = chat(*SAYS_XYZ, "--show-timings", input=lines, shape=shape)
    assert result.stdout == "xyz\n" * 3
    first, second, cleared = token_counts(result)
    assert second[0] == first[1] + len("xyz")
    assert sum(cleared) == sum(first)


def test_a_windows_file_reads_like_a_clean_one(chat, tmp_path):
    path = tmp_path / "prompt.txt"
    path.write_bytes(b"\xef\xbb\xbfone\r\ntwo")
    runs = [
        chat(*SAYS_XYZ, "--show-timings", "-p", "one\ntwo"),
        chat(*SAYS_XYZ, "--show-timings", "-f", path),
        chat(*SAYS_XYZ, "--show-timings", input="\ufeffone\\\r\ntwo\r\n"),
    ]
    assert len(token_counts(runs[0])) == 1
    assert token_counts(runs[0]) == token_counts(runs[1]) == token_counts(runs[2])


def test_a_files_line_ends_do_not_change_the_answer(chat, tmp_path):
    (tmp_path / "prompt").write_bytes(b"one\rtwo\r")
    answer = chat("-f", tmp_path / "prompt", "-n", 20, "-s", 3).stdout
    assert answer == chat("-p", "one\ntwo", "-n", 20, "-s", 3).stdout != ""


@pytest.mark.parametrize("flag", ["-f", "-sysf", "--grammar-file"])
def test_an_empty_file_is_refused(chat, tmp_path, flag):
    (tmp_path / "blank").write_text(" \n")
    assert "blank is empty" in chat(flag, tmp_path / "blank").stderr


def test_a_prompt_beyond_the_context_fails(chat):
    result = chat("-c", 32, input="x" * 40)
    assert (result.returncode, result.stdout) == (1, "")
    assert "exceeds the available context size (32 tokens)" in result.stderr


def test_a_trained_model_answers(cairn, trained_model):
    question = ("-p", "What is the capital of France?", "-n", 20, "--temp", 0)
    assert "Paris" in cairn("chat", "-m", trained_model, "-t", 1, *question).stdout
