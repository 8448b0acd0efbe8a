"""No command writes over a file that it reads, however the file is named."""

import json
import shutil

import pytest
from deciding import OPTIONS, jsonl, row

PLAN = {"format": "cairn-cache-plan", "version": 1, "layers": [{"keys": "f16", "values": "f16"}]}


@pytest.fixture
def files(generated_model, tmp_path):
    """By flag, a file that `cairn decide` would accept."""
    question = {"id": "q", "question": "Urgent?", "options": OPTIONS}
    texts = {
        "--input": "state\nThe disk is full.\n",
        "--questions": jsonl([question]),
        "--chat-template-file": "{{ messages[-1].content }}",
        "--kv-plan": json.dumps(PLAN),
    }
    paths = {flag: tmp_path / flag.strip("-") for flag in [*texts, "--model"]}
    for flag, text in texts.items():
        paths[flag].write_text(text)
    shutil.copy(generated_model(), paths["--model"])
    return paths


@pytest.fixture
def refusal(cairn):
    def run(kept, *arguments, **options):
        before = kept.read_bytes()
        result = cairn(*arguments, **options)
        assert (result.returncode, kept.read_bytes()) == (1, before), result.stderr
        return result.stderr

    return run


def decide_with(files):
    return ["decide", "-t", 1, "--overwrite", *(word for pair in files.items() for word in pair)]


def test_decide_keeps_the_file_of_each_flag(cairn, refusal, files, tmp_path):
    assert cairn(*decide_with(files), "-o", tmp_path / "results").returncode == 0
    for flag, path in files.items():
        assert f"{flag} and -o both name" in refusal(path, *decide_with(files), "-o", path)


@pytest.mark.parametrize("flag", ["--calibration", "--decision-prompt", "--gguf"])
def test_the_check_comes_before_any_file_is_read(refusal, files, tmp_path, flag):
    path = tmp_path / "mine"
    path.write_text("mine")
    assert "both name" in refusal(path, *decide_with(files), flag, path, "-o", path)


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_a_link_is_the_same_file(refusal, files, tmp_path, link):
    getattr(tmp_path / "link", link)(files["--input"])
    assert "both name" in refusal(files["--input"], *decide_with(files), "-o", tmp_path / "link")


def test_a_variable_names_an_input_too(refusal, files):
    plan = files.pop("--kv-plan")
    error = refusal(plan, *decide_with(files), "-o", plan, env={"LLAMA_ARG_KV_PLAN": plan})
    assert "LLAMA_ARG_KV_PLAN and -o both name" in error


def test_the_files_in_a_models_folder_are_inputs(refusal, generated_model, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    for name in ["config.json", "tokenizer.json"]:
        (folder / name).write_text("{}")
    (folder / "model.safetensors").write_bytes((2).to_bytes(8, "little") + b"{}")
    shutil.copy(generated_model(), folder / "part-00002-of-00002.gguf")
    (tmp_path / "rows").write_text(jsonl([row("a")]))
    decide = ["decide", "-m", folder, "-i", tmp_path / "rows", "--overwrite", "-o"]
    for path in folder.iterdir():
        assert "is part of a model" in refusal(path, *decide, path)


def test_a_trace_is_not_appended_to_an_input(refusal, generated_model, tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text('{"type": "object"}')
    flags = ["-m", generated_model(), "--port", 0, "-jf", schema, "--record-trace", schema]
    assert "both name" in refusal(schema, "serve", *flags)


def test_tune_keeps_the_plan_that_it_starts_from(refusal, generated_model, tmp_path, monkeypatch):
    model = generated_model("tiny-wide-heads", "F16")
    plan = tmp_path / f"{model.stem}.kv-plan.json"
    plan.write_text(json.dumps(PLAN))
    monkeypatch.chdir(tmp_path)
    tune = ["tune", "-m", model, "-c", 512, "--chunks", 1, "--max-runs", 1, "--kv-plan", plan]
    assert "is the plan that this run was given" in refusal(plan, *tune)
    assert "both name" in refusal(plan, *tune, "-o", plan)


def test_saving_a_slot_replaces_only_a_slot_file(serve, generated_model, tmp_path):
    model = shutil.copy(generated_model(), tmp_path / "model.gguf")
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "llama").write_bytes(b"qsgg" + bytes(100))
    (tmp_path / "zeroed").write_bytes(bytes(100))
    server = serve("--slot-save-path", tmp_path, model=model, env={"XDG_CACHE_HOME": tmp_path})
    for name in ["model.gguf", "notes"]:
        before = (tmp_path / name).read_bytes()
        status, reply = server.request("/slots/0?action=save", {"filename": name})
        assert status == 400 and "is not a slot file" in reply["error"]["message"]
        assert (tmp_path / name).read_bytes() == before
    for name in ["llama", "zeroed", "new", "new"]:
        server.ok("/slots/0?action=save", {"filename": name})
        assert (tmp_path / name).read_bytes().startswith(b"CAIRNSLT")
