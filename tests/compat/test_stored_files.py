"""Files that earlier releases wrote, or that users wrote for them, open whole.

Nothing in stored/ may be written again: a new version of a format adds a sample.
"""

import json
import re
import shutil

import pytest
from pins import CACHE, MODEL, STORED, check, flatten

RUN = ["-m", MODEL, "-t", 1]
# What the saved slot and the disk tier hold.
SAVED = {"prompt": list(range(32, 172)), "cache_salt": "salt", "n_predict": 0}
NEXT_TURN = SAVED | {"prompt": [*SAVED["prompt"], 65, 66], "n_predict": 2, "n_probs": 3}


@pytest.fixture(scope="module", name="server")
def server_fixture(serve):
    return serve("-c", 1024, model=MODEL)


def succeeded(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def reuse_of_a_right_answer(server):
    warm, cold = (
        server.ok("/completion", NEXT_TURN | {"temperature": 0, "cache_prompt": cached})
        for cached in (True, False)
    )
    assert warm["completion_probabilities"] == cold["completion_probabilities"]
    return warm["timings"]["cache_n"]


def test_downloads_and_conversions_are_found_without_the_hub(cairn, tmp_path):
    env = {"XDG_CACHE_HOME": shutil.copytree(CACHE, tmp_path / "cache", symlinks=True)}
    converted = succeeded(cairn("pull", "acme/tiny:F16", "--offline", env=env))
    assert converted.strip() == str(env["XDG_CACHE_HOME"] / MODEL.relative_to(CACHE))
    downloaded = succeeded(cairn("pull", "acme/plain", "--offline", env=env))
    with open(downloaded.strip()) as file:
        assert file.read() == "A pull does not look inside a GGUF.\n"
    listing = json.loads(succeeded(cairn("models", "list", "-o", "json", env=env)))
    check("stored", "models list", flatten(listing))


def test_a_base_file_and_the_converted_model_give_the_perplexity_that_they_gave(cairn):
    base = ["--kl-divergence-base", STORED / "base-1.kld", "--kl-divergence"]
    report = succeeded(cairn("perplexity", *RUN, *base))
    figures = dict(re.findall(r"^(Mean +KLD|Mean PPL\(\w+\)|Same top p) *: *(\S+)", report, re.M))
    assert abs(float(figures.pop("Mean    KLD"))) < 1e-4
    check("stored", "perplexity", {name: float(value) for name, value in figures.items()})


@pytest.mark.parametrize("cache", ["f16", "q8_0"], ids=["its own cache", "another cache"])
def test_a_slot_file_restores_every_token(serve, tmp_path, cache):
    shutil.copy(STORED / "slot-1.bin", tmp_path)
    server = serve("-c", 512, "-ctk", cache, "--slot-save-path", tmp_path, model=MODEL)
    restored = server.ok("/slots/0?action=restore", {"filename": "slot-1.bin"})
    assert restored["n_restored"] == len(SAVED["prompt"])
    assert reuse_of_a_right_answer(server) >= len(SAVED["prompt"]) - 1


def test_the_disk_tier_may_miss_but_never_misleads(serve, tmp_path):
    folder = shutil.copytree(STORED / "disk-tier-1", tmp_path / "tier")
    for path in folder.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    reuse_of_a_right_answer(serve("-c", 512, "--cache-dir", folder, model=MODEL))


@pytest.mark.parametrize("plan", ["plan-1-tuned.json", "plan-1-edited.json"])
def test_a_cache_plan_gives_the_cache_that_it_gave(cairn, plan):
    flags = ["--kv-plan", STORED / plan, "-c", 1024, "-p", 600, "-n", 0, "-r", 1, "--kv-memory"]
    [row] = json.loads(succeeded(cairn("bench", *RUN, *flags, "-o", "json")))
    cache = {key: row[key] for key in row if re.match("type_|kv_tail", key)}
    sizes = {part: row[f"kv_{part}_bytes"] for part in ["k_payload", "v_payload", "sink"]}
    check("stored", plan, flatten(cache | sizes))


def decide(cairn, output, *flags):
    rows = ["-i", STORED / "rows-1.jsonl", "--decision-prompt", STORED / "decision-prompt-1.json"]
    return succeeded(cairn("decide", *RUN, *rows, "-o", output, *flags))


def test_a_calibration_and_a_decision_prompt_give_the_results_that_they_gave(cairn, tmp_path):
    decide(cairn, tmp_path / "out", "--calibration", STORED / "calibration-1.json", "--full-vocab")
    varying = r"^model\.(?!gguf)|readout|status|branches_per"
    check("stored", "decide", flatten(lines_of(tmp_path / "out")[0]), varying)


def test_unfinished_results_are_resumed(cairn, tmp_path):
    stored = (STORED / "results-1.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "out").write_text("".join(stored[:4]))
    assert f"scored {len(stored) - 4} of {len(stored)}" in decide(
        cairn, tmp_path / "out", "--resume"
    )
    assert (tmp_path / "out").read_text().startswith("".join(stored[:4]))
    for new, old in zip(lines_of(tmp_path / "out"), map(json.loads, stored), strict=True):
        assert new["probabilities"] == pytest.approx(old["probabilities"], abs=1e-3)


def test_results_give_the_calibration_that_they_gave(cairn, tmp_path):
    inputs = ["--gold", STORED / "rows-1.jsonl", "--predictions", STORED / "results-1.jsonl"]
    succeeded(cairn("calibrate", *inputs, "-o", tmp_path / "fit", "--report", tmp_path / "report"))
    check("stored", "calibration", flatten(json.loads((tmp_path / "fit").read_text())))
    report = flatten(json.loads((tmp_path / "report").read_text()))
    check("stored", "calibration report", report, "^(gold|predictions|method|warnings)$|ci95")


def test_a_preset_gives_its_models_their_settings(serve):
    flags = ["--models-preset", STORED / "preset-1.ini", "--models-dir", MODEL.parent]
    props = serve(*flags, model=False).ok("/props?model=default&autoload=true")
    settings = props["default_generation_settings"]
    assert (props["model_alias"], props["total_slots"]) == (MODEL.stem, 2)
    assert (settings["n_ctx"], settings["params"]["top_k"]) == (384, 7)


def test_a_trace_is_replayed_whole(cairn, server):
    report = succeeded(cairn("replay", STORED / "trace-1.jsonl", "--url", server.url, "-o", "json"))
    fields = flatten(json.loads(report))
    fields["totals.ratio"] = float(fields["totals.ratio"])
    check("stored", "replay", fields, "reused|reuse_|prefilled|ratio")


@pytest.mark.parametrize(
    ("sample", "command"),
    [
        ("plan-1-tuned.json", "inspect -m MODEL --kv-plan LATER"),
        ("calibration-1.json", "decide -m MODEL -i ROWS -o NEW --calibration LATER"),
        ("decision-prompt-1.json", "decide -m MODEL -i ROWS -o NEW --decision-prompt LATER"),
        ("results-1.jsonl", "decide -m MODEL -i ROWS -o LATER --resume"),
        ("preset-1.ini", "serve --port 0 --models-preset LATER"),
        ("trace-1.jsonl", "replay LATER --url URL"),
    ],
)
def test_a_later_version_is_refused_by_its_number(cairn, server, tmp_path, sample, command):
    text = re.sub(r'((version|format)"? ?[:=] ?)1\b', r"\g<1>77", (STORED / sample).read_text())
    later = tmp_path / "later"
    later.write_text(text)
    words = {"MODEL": MODEL, "ROWS": STORED / "rows-1.jsonl", "URL": server.url}
    words |= {"LATER": later, "NEW": tmp_path / "new"}
    result = cairn(*(words.get(word, word) for word in command.split()))
    assert result.returncode == 1
    assert "77" in result.stderr.partition("error: ")[2].replace(str(tmp_path), "")
    assert later.read_text() == text
