"""Files past the limits of docs/limits.md, given to a command with little memory and CPU time."""

import json
import resource
import struct
import subprocess

import pytest
from conftest import CAIRN, clean_environment
from deciding import OPTIONS, jsonl

MIB = 2**20
MOST_BYTES = 256 * MIB
CPU_SECONDS = 20

pytestmark = pytest.mark.unsanitized


def run_capped(*arguments, env=None):
    def set_caps():
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))

    command = [CAIRN, *map(str, arguments)]
    return subprocess.run(
        command, env=clean_environment(env), preexec_fn=set_caps, capture_output=True, text=True
    )


def refusal(*arguments, env=None):
    result = run_capped(*arguments, env=env)
    assert result.returncode == 1, result.stderr
    return result.stderr


def write_sparse(path, start):
    """A file long enough to hold what `start` claims."""
    with path.open("wb") as file:
        file.write(start)
        file.truncate(1024 * MIB)


def gguf(tensors, keys, rest=b""):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + rest


def list_entry(items):
    array_type, byte_type = 9, 0
    return struct.pack("<Q", 1) + b"k" + struct.pack("<IIQ", array_type, byte_type, items)


def text_entry(name_bytes, text_bytes):
    string_type = 8
    return struct.pack("<Q", name_bytes) + b"k" + struct.pack("<IQ", string_type, text_bytes)


@pytest.mark.parametrize(
    ("start", "limit"),
    [
        (gguf(2**18 + 1, 0), 2**18),
        (gguf(0, 2**16 + 1), 2**16),
        (gguf(0, 1, list_entry(2**24 + 1)), 2**24),
        (gguf(0, 1, text_entry(1025, 0)), 1024),
        (gguf(0, 1, text_entry(1, 256 * MIB + 1)), 256 * MIB),
    ],
    ids=["tensors", "keys", "list", "name", "string"],
)
def test_a_gguf_file_that_claims_too_much_is_refused(tmp_path, start, limit):
    write_sparse(tmp_path / "model.gguf", start)
    assert f"above the limit of {limit}" in refusal("inspect", "-m", tmp_path / "model.gguf")


@pytest.mark.parametrize(
    ("width", "header_bytes", "cause"),
    [(2**24 + 1, 2, "from 1 to 16777216"), (64, 100_000_001, "safetensors header")],
    ids=["size", "header"],
)
def test_a_checkpoint_that_claims_too_much_is_refused(tmp_path, width, header_bytes, cause):
    folder = tmp_path / "model"
    folder.mkdir()
    sizes = ["num_hidden_layers", "num_attention_heads", "intermediate_size", "vocab_size"]
    config = dict.fromkeys([*sizes, "max_position_embeddings"], 2) | {"hidden_size": width}
    names = {"architectures": ["LlamaForCausalLM"], "model_type": "llama"}
    (folder / "config.json").write_text(json.dumps(config | names))
    write_sparse(folder / "model.safetensors", struct.pack("<Q", header_bytes) + b"{}")
    assert cause in refusal("inspect", "-m", folder, env={"XDG_CACHE_HOME": tmp_path})


def test_a_tables_header_is_sought_in_50_lines(generated_model, tmp_path):
    table, questions = tmp_path / "table.csv", tmp_path / "questions"
    questions.write_text(jsonl([{"id": "q", "question": "Urgent?", "options": OPTIONS}]))
    flags = ["decide", "-m", generated_model(), "-i", table, "--questions", questions, "--check"]
    table.write_text("A title\n" * 49 + "id,state\n1,Full\n")
    assert "rows: 1\n" in run_capped(*flags).stdout
    table.write_text("A title\n" * 50 + "id,state\n1,Full\n")
    assert "in its first 50 lines" in refusal(*flags)
