"""`cairn models` lists what pulls have left, and removes that and nothing else."""

import fcntl
import json
import subprocess
from pathlib import Path

import pytest
from mock_hub import cut_after, hub_fixture, pull_fixture, status  # noqa: F401
from repository_files import checkpoint, named

CAIRN = Path(__file__).resolve().parents[2] / "build" / "bin" / "cairn"
REPO = "acme/Tiny"
PARTS = [f"t-Q8_0-0000{n}-of-00002.gguf" for n in (1, 2)]


@pytest.fixture(name="models")
def models_fixture(cairn, pull):
    return lambda *arguments: cairn("models", *arguments, env=pull.env)


def rows(models):
    listing = json.loads(models("list", "-o", "json").stdout)
    return [(row["source"], row["kind"], row["path"] and Path(row["path"]).name) for row in listing]


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if not path.is_dir())


def test_an_empty_cache_says_how_to_fill_it_and_is_not_created(models, pull):
    result = models("list")
    assert (result.returncode, result.stdout) == (0, "")
    assert "cairn pull" in result.stderr
    assert rows(models) == []
    assert not pull.cache.exists()


def test_a_split_model_is_one_row_with_the_path_that_pull_gave(hub, pull, models):
    hub.repositories[REPO] = named(*PARTS)
    path = pull.path(REPO)
    assert json.loads(models("list", "-o", "json").stdout) == [
        {"source": "acme/tiny", "kind": "downloaded", "path": str(path), "bytes": 2 * len(PARTS[0])}
    ]
    assert f"| acme/tiny | {PARTS[0]} | downloaded | 0.0 MiB |" in models("list").stdout


def test_removing_a_repository_leaves_the_others(hub, pull, models):
    hub.repositories = {REPO: named(*PARTS), "acme/other": named("o.gguf")}
    pull.path("acme/other")
    before = files_in(pull.cache)
    pull.path(REPO)
    assert PARTS[0] in models("rm", REPO.upper()).stdout
    assert files_in(pull.cache) == before
    assert "is not on disk" in models("rm", REPO).stderr
    assert pull.path(REPO).read_text() == PARTS[0]


def test_removing_a_tag_leaves_the_other_tags_usable(hub, pull, models):
    hub.repositories[REPO] = named("t-Q4_K_M.gguf", "t-F16.gguf")
    usual_blob = pull.path(REPO).resolve()
    other = pull.path(REPO + ":F16")
    assert models("rm", REPO + ":q4_k_m").returncode == 0
    assert not usual_blob.exists()
    assert rows(models) == [("acme/tiny", "downloaded", "t-F16.gguf")]
    assert pull.path(REPO, "--offline") == other


def test_a_file_that_two_models_share_stays_for_the_other(hub, pull, models):
    hub.repositories[REPO] = {"t-Q8_0.gguf": b"same", "t-F16.gguf": b"same"}
    pull.path(REPO + ":Q8_0")
    kept = pull.path(REPO + ":F16")
    assert models("rm", REPO + ":t-Q8_0.gguf").returncode == 0
    assert kept.read_bytes() == b"same"
    assert pull.path(REPO, "--offline") == kept


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (REPO + ":Q8_0", "mtp-t-Q8_0.gguf, t-Q8_0.gguf"),
        (REPO + ":F16", 'has no "f16"'),
        (REPO + ":", "nothing follows the colon"),
        ("acme", "is not on disk"),
        ("acme/..", "is not on disk"),
        ("", "error: "),
    ],
)
def test_an_unclear_name_removes_nothing(hub, pull, models, name, cause):
    hub.repositories[REPO] = named("t-Q8_0.gguf", "mtp-t-Q8_0.gguf")
    before = [pull.path(REPO), pull.path(REPO + ":mtp")]
    result = models("rm", name)
    assert result.returncode == 1
    assert cause in result.stderr
    assert all(path.exists() for path in before)


def test_a_conversion_outlives_its_safetensors(hub, pull, models):
    hub.repositories[REPO] = checkpoint()
    model = pull.path(REPO)
    converted = ("acme/tiny", "converted", "Tiny-Q8_0.gguf")
    assert rows(models) == [converted, ("acme/tiny", "safetensors", None)]
    assert models("rm", REPO + ":safetensors").returncode == 0
    assert rows(models) == [converted]
    assert not files_in(pull.cache / "models/acme/tiny/blobs")
    assert pull.path(REPO, "--offline") == model


def test_unfinished_and_replaced_downloads_are_leftovers(hub, pull, models):
    hub.repositories[REPO] = {"t.gguf": b"old"}
    pull.path(REPO)
    hub.repositories[REPO] = {"t.gguf": b"new", "t-F16.gguf": b"unfinished"}
    current = pull.path(REPO, "--hf-file", "t.gguf")
    hub.file_faults = [cut_after(4), status(404)]
    pull.error(REPO + ":F16")
    assert [row[1:] for row in rows(models)] == [
        ("downloaded", "t.gguf"),
        ("leftover", None),
        ("leftover", "t.gguf"),
    ]
    assert models("rm", REPO + ":leftover").returncode == 0
    assert files_in(pull.cache / "models/acme/tiny/blobs") == [current.resolve()]


@pytest.mark.parametrize("rebuilt", [False, True])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("{")])
def test_whole_models_are_no_leftovers_once_the_manifest_is_lost(
    hub, pull, models, damage, rebuilt
):
    hub.repositories[REPO] = named(*PARTS, "t-Q4_K_M.gguf") | checkpoint(sharded=True)
    for tag in ("Q8_0", "Q4_K_M", "F16"):
        pull.path(f"{REPO}:{tag}")
    before = rows(models)
    assert [row[1] for row in before] == ["downloaded", "downloaded", "converted", "safetensors"]
    blobs = files_in(pull.cache / "models/acme/tiny/blobs")
    damage(pull.cache / "models/acme/tiny/manifest.json")
    if rebuilt:
        pull.path(REPO + ":Q4_K_M")
    assert 'has no "leftover"' in models("rm", REPO + ":leftover").stderr
    assert rows(models) == before
    assert files_in(pull.cache / "models/acme/tiny/blobs") == blobs


def test_a_first_pull_that_ends_between_two_parts_is_a_leftover(hub, pull, models):
    hub.repositories[REPO] = named(*PARTS)
    hub.file_faults = [lambda handler: handler.send_file(), status(404)]
    pull.error(REPO)
    assert ("acme/tiny", "leftover", PARTS[0]) in rows(models)


def test_only_what_cairn_put_in_the_cache_is_removed(hub, pull, models, tmp_path):
    folder = tmp_path / "mine"
    folder.mkdir()
    for name, data in checkpoint().items():
        (folder / name).write_bytes(data)
    pull.path(folder)
    hub.repositories[REPO] = named("t.gguf")
    model = pull.path(REPO)
    model.unlink()
    model.symlink_to(folder / "config.json")
    model.with_name("link").symlink_to(folder)
    note = pull.cache / "models/acme/tiny/notes.txt"
    note.touch()
    for source in {row[0] for row in rows(models)}:
        assert models("rm", source).returncode == 0
    assert files_in(pull.cache) == [note]
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == checkpoint()


def test_a_removal_waits_for_a_pull(hub, pull):
    hub.repositories[REPO] = named("t.gguf")
    model = pull.path(REPO)
    with (pull.cache / "models/acme/tiny/.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = subprocess.Popen(
            [CAIRN, "models", "rm", REPO], env=pull.env, stderr=subprocess.PIPE, text=True
        )
        assert "waiting for another process" in process.stderr.readline()
        assert model.exists()
    process.communicate()
    assert not model.exists()


def test_models_alone_names_its_two_commands(models):
    assert "models rm" in models("--help").stdout
    for arguments in [(), ("delete", REPO)]:
        assert "'list' or 'rm'" in models(*arguments).stderr
