"""`cairn pull` picks the right files, converts checkpoints, and reuses what is on disk."""

import json
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from mock_hub import hub_fixture, pull_fixture, status  # noqa: F401
from repository_files import checkpoint, named

GENERATE_MODEL = Path(__file__).resolve().parents[2] / "build" / "tests" / "generate_model"
REPO = "acme/Tiny"


def file_type(path):
    """A GGUF's general.file_type."""
    _, found, rest = path.read_bytes().partition(b"general.file_type")
    assert found
    return {1: "F16", 7: "Q8_0"}[struct.unpack_from("<I", rest, 4)[0]]


MANY = named(
    "imatrix-Q4_K_M.gguf",
    "mmproj-F16.gguf",
    "t-BF16.gguf",
    "t-F16.gguf",
    "t-Q8_0.gguf",
    "t-UD-Q4_K_XL.gguf",
    "t.q4_k_m.gguf",
    "sub folder/t #1?é-Q2_K.GGUF",
)
DRAFTERS = named(
    "MTP/mtp-t-F16.gguf",
    "MTP/mtp-t-Q8_0.gguf",
    "a-Gemma-4-assistant-Q4_K_M.gguf",
    "dflash-t-Q4_K_M.gguf",
    "eagle3-t-Q4_K_M.gguf",
    "t-DSpark-Q4_K_M.gguf",
)


@pytest.mark.parametrize(
    ("files", "tag", "chosen"),
    [
        (MANY, "", "t.q4_k_m.gguf"),
        (MANY, ":f16", "t-F16.gguf"),
        (MANY, ":Q4_K_XL", "t-UD-Q4_K_XL.gguf"),
        (MANY, ":UD-Q4_K_XL", "t-UD-Q4_K_XL.gguf"),
        (MANY, ":Q2_K", "sub folder/t #1?é-Q2_K.GGUF"),
        (named("t-F16.gguf", "t-Q8_0.gguf"), "", "t-Q8_0.gguf"),
        (checkpoint() | named("mmproj.gguf", "t.gguf", "u.gguf"), "", "t.gguf"),
        (DRAFTERS | named("t-MTP-Q8_0.gguf"), "", "t-MTP-Q8_0.gguf"),
        (DRAFTERS | MANY, ":Q4_K_M", "t.q4_k_m.gguf"),
        (DRAFTERS | MANY, ":DSpark", "t-DSpark-Q4_K_M.gguf"),
        (DRAFTERS | MANY, ":mtp-q8_0", "MTP/mtp-t-Q8_0.gguf"),
        (named("t-DFlash-F16.gguf", "t-DFlash-Q8_0.gguf"), "", "t-DFlash-Q8_0.gguf"),
    ],
)
def test_a_tag_chooses_one_file(hub, pull, files, tag, chosen):
    hub.repositories[REPO] = files
    path = pull.path(REPO + tag)
    assert path.is_relative_to(pull.cache)
    assert path.read_text() == chosen
    assert hub.downloads() == [chosen]


def test_a_downloaded_drafter_does_not_pass_for_the_model(hub, pull):
    hub.repositories[REPO] = DRAFTERS | MANY
    assert pull.path(REPO + ":dflash").read_text() == "dflash-t-Q4_K_M.gguf"
    assert pull.path(REPO + ":Q4_K_M").read_text() == "t.q4_k_m.gguf"


def test_an_unknown_tag_lists_the_models(hub, pull):
    hub.repositories[REPO] = MANY
    error = pull.error(REPO + ":Q4_K")
    assert "t-Q8_0.gguf" in error
    assert "mmproj" not in error
    assert pull.path(REPO, "--hf-file", "t-BF16.gguf").read_text() == "t-BF16.gguf"


def test_every_part_of_a_split_model_lands_in_one_folder(hub, pull):
    parts = [f"t-Q8_0-0000{n}-of-00003.gguf" for n in (1, 2, 3)]
    hub.repositories[REPO] = named(*(f"Q8_0/{part}" for part in parts[:2]))
    assert f"lacks Q8_0/{parts[2]}" in pull.error(REPO)
    hub.repositories[REPO] = named(*(f"Q8_0/{part}" for part in reversed(parts)))
    first = pull.path(REPO)
    assert first.name == parts[0]
    assert [first.with_name(part).read_text() for part in parts] == [f"Q8_0/{p}" for p in parts]


def test_names_cannot_leave_the_cache(hub, pull, tmp_path):
    unsafe = ["../../../../../a.gguf", f"{tmp_path}/a.gguf", "a\\..\\a.gguf", "a\x1b[2J.gguf"]
    hub.repositories[REPO] = named(*unsafe)
    result = pull.run(REPO)
    assert result.returncode == 1
    assert result.stderr.count("unsafe file name") == len(unsafe)
    assert "\x1b" not in result.stderr
    for name in ["acme/..", "acme/a/../../b", "acme", "acme/a?b"]:
        assert "no repository name" in pull.error(name)
    assert not hub.downloads()
    assert not list(tmp_path.iterdir())


def test_what_is_on_disk_is_reused(hub, pull):
    hub.repositories[REPO] = MANY
    assert "not downloaded" in pull.error(REPO, "--offline")
    usual, other = pull.path(REPO), pull.path(REPO + ":Q8_0")
    hub.requests.clear()
    assert pull.path(REPO.upper(), "--offline") == usual
    assert pull.path(REPO + ":q8_0", "--offline") == other
    assert "not downloaded" in pull.error(REPO + ":F16", "--offline")
    assert "not downloaded" in pull.error(REPO + ":F16", HF_HUB_OFFLINE="1")
    assert not hub.requests
    assert pull.path(REPO) == usual
    assert not hub.downloads()
    hub.server_close()
    assert pull.path(REPO) == usual
    assert "check the network" in pull.error(REPO + ":F16")


def test_a_command_with_hf_needs_the_hub_only_once(hub, pull, cairn, tmp_path):
    subprocess.run([GENERATE_MODEL, "tiny-llama", "Q8_0", tmp_path / "t.gguf"], check=True)
    hub.repositories[REPO] = {"t.gguf": (tmp_path / "t.gguf").read_bytes()}
    for _ in range(2):
        result = cairn("chat", "-hf", REPO, "-p", "Hello", "-n", 1, env=pull.env)
        assert result.returncode == 0, result.stderr
        assert len(hub.requests) == 2


def test_an_update_never_harms_the_earlier_model(hub, pull):
    hub.repositories[REPO] = {"t.gguf": b"old"}
    old = pull.path(REPO)
    hub.repositories[REPO] = {"t.gguf": b"new"}
    hub.file_faults = [status(404)]
    pull.error(REPO)
    assert pull.path(REPO, "--offline") == old
    assert pull.path(REPO).read_bytes() == b"new"
    assert pull.path(REPO, "--offline").read_bytes() == b"new"
    assert old.read_bytes() == b"old"


def test_a_truncated_file_is_downloaded_again(hub, pull):
    hub.repositories[REPO] = named("t.gguf")
    pull.path(REPO).write_text("t")
    assert pull.path(REPO).read_text() == "t.gguf"


def test_the_manifest_has_a_version_and_can_be_rebuilt(hub, pull):
    hub.repositories[REPO] = named("t.gguf")
    model = pull.path(REPO)
    manifest = pull.cache / "models" / "acme" / "tiny" / "manifest.json"
    stored = json.loads(manifest.read_text())
    entry = {"path": "t.gguf", "size": 6, "checksum": model.resolve().name}
    assert stored == {"version": 1, "usual": "t.gguf", "files": [entry]}
    manifest.write_text(json.dumps(stored | {"version": 2}))
    assert "upgrade Cairn" in pull.error(REPO)
    manifest.write_text("{")
    assert pull.path(REPO) == model
    assert json.loads(manifest.read_text()) == stored
    assert hub.downloads() == ["t.gguf"]


@pytest.mark.parametrize("sharded", [False, True])
def test_safetensors_are_converted_once_for_each_tag(hub, pull, sharded):
    needed = checkpoint(sharded)
    unneeded = named("pytorch_model.bin", "consolidated.safetensors", "other/model.safetensors")
    hub.repositories[REPO] = needed | unneeded
    model = pull.path(REPO)
    assert (model.name, file_type(model)) == ("Tiny-Q8_0.gguf", "Q8_0")
    assert b"{# the template #}" in model.read_bytes()
    assert file_type(pull.path(REPO + ":f16", "--offline")) == "F16"
    written = model.stat().st_mtime_ns
    shutil.rmtree(pull.cache / "models" / "acme" / "tiny" / "blobs")
    assert pull.path(REPO.lower()) == model
    assert model.stat().st_mtime_ns == written
    assert sorted(hub.downloads()) == sorted(needed)


def test_what_cannot_be_converted_is_not_downloaded(hub, pull):
    hub.repositories[REPO] = checkpoint(model_type="mamba")
    assert "Q4_K_M" in pull.error(REPO + ":Q9")
    assert "mamba" in pull.error(REPO)
    assert hub.downloads() == ["config.json"]


def test_a_local_folder_is_converted_into_the_cache(hub, pull, tmp_path):
    folder = tmp_path / "my model"
    folder.mkdir()
    assert "neither a GGUF" in pull.error(folder)
    assert "no folder" in pull.error(tmp_path / "absent")
    for name, data in checkpoint().items():
        (folder / name).write_bytes(data)
    model = pull.path(f"{folder}/")
    assert (model.name, file_type(model)) == ("my model-Q8_0.gguf", "Q8_0")
    assert model.is_relative_to(pull.cache)
    assert pull.path(folder) == model
    assert file_type(pull.path(f"{folder}:F16")) == "F16"
    (folder / "chat_template.jinja").write_text("edited")
    assert b"edited" in pull.path(folder).read_bytes()
    assert sorted(path.name for path in folder.iterdir()) == sorted(checkpoint())
    (folder / "own.gguf").touch()
    assert pull.path(folder) == folder / "own.gguf"
    assert not hub.requests


def test_the_cache_is_under_home_by_default(hub, pull, tmp_path):
    hub.repositories[REPO] = named("t.gguf")
    model = pull.path(REPO, XDG_CACHE_HOME="", HOME=tmp_path)
    assert model.is_relative_to(tmp_path / ".cache" / "cairn")


def test_the_default_is_the_first_model_that_can_be_had(hub, pull):
    assert "no default model could be downloaded" in pull.error("default")
    assert len(hub.requests) == 5
    hub.repositories = {
        "Qwen/Qwen3.5-0.8B": checkpoint(model_type="mamba"),
        "Qwen/Qwen3-0.6B": checkpoint(),
        "HuggingFaceTB/SmolLM2-135M-Instruct": checkpoint(),
    }
    first = pull.run("default")
    assert first.stdout.endswith("/Qwen3-0.6B-Q8_0.gguf\n")
    assert "cannot get unsloth/Qwen3.5-0.8B-GGUF" in first.stderr
    assert "mamba" in first.stderr

    hub.requests.clear()
    again = pull.run("default")
    assert again.stdout == first.stdout
    assert "cairn pull unsloth/Qwen3.5-0.8B-GGUF" in again.stderr
    assert not hub.requests

    hub.repositories["unsloth/Qwen3.5-0.8B-GGUF"] = named("best.gguf")
    preferred = pull.path("unsloth/Qwen3.5-0.8B-GGUF")
    assert pull.path("default") == preferred
