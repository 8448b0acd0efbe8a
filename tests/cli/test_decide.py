"""`cairn decide`: its results, flags, and what it does with an existing output."""

import fcntl
import hashlib
import json
import math
import signal
import subprocess
import time

import pytest
from conftest import CAIRN, clean_environment
from deciding import OPTIONS, Decider, answers, jsonl, read_results, row
from split_models import split_by_expert_matrix

STATES = ["The disk is full. " * 5, "All is calm. " * 7, {"load": list(range(30))}]
ROWS = [row(f"r{n}", STATES[state], f"Q{n}?") for n, state in enumerate([0, 1, 0, 2, 1, 0, 0])]


@pytest.fixture
def decide(cairn, generated_model, tmp_path):
    return Decider(cairn, generated_model("tiny-qwen35"), tmp_path)


def softmax(logits, temperature=1):
    weights = [math.exp(logit / temperature) for logit in logits]
    return pytest.approx([weight / sum(weights) for weight in weights])


def test_results_have_semifs_fields_and_say_what_ran(decide):
    result = decide.results(jsonl(ROWS), "--llama-gpu-layers", 99)[0]
    assert (result["version"], result["row"], result["id"]) == (1, 1, "r0")
    assert result["option_ids"] == ["yes", "no"]
    assert result["answer_token_ids"] == [ord("A"), ord("B")]
    assert result["probabilities"] == softmax(result["option_logits"])
    assert result["choice"] == ("yes" if result["probabilities"][0] > 0.5 else "no")
    assert result["shared_timing"]["batch_size"] == 4
    assert not {"allowed_token_mass", "full_vocab_argmax_id", "calibration"} & set(result)
    model = result["model"]
    assert model["gguf"]["sha256"] == hashlib.sha256(decide.model.read_bytes()).hexdigest()
    assert (model["n_gpu_layers"], model["n_layers"], model["dtype"]) == (0, 4, "q8_0")
    assert model["device"].startswith("CPU")


def test_the_digest_of_a_split_model_covers_a_part_without_tensors(
    cairn, generated_model, tmp_path
):
    parts = split_by_expert_matrix(generated_model("tiny-qwen35moe"), tmp_path)
    result = Decider(cairn, parts[0], tmp_path).results(jsonl(ROWS[:1]))[0]
    joined = b"".join(part.read_bytes() for part in parts)
    assert result["model"]["gguf"]["sha256"] == hashlib.sha256(joined).hexdigest()


def test_scattered_states_are_read_once_and_results_keep_the_inputs_order(decide):
    direct = decide.results(jsonl(ROWS), "--mode", "direct")
    assert [result["cached_tokens"] for result in direct] == [0] * len(ROWS)
    assert direct[0]["model"]["context_tokens"] == 1 + max(r["input_tokens"] for r in direct)
    for mode in ("serial", "shared"):
        results = decide.results(jsonl(ROWS), "--mode", mode)
        assert [result["id"] for result in results] == [entry["id"] for entry in ROWS]
        assert [r["cache_hit"] for r in results] == [False, False, True, False, True, True, True]
        assert answers(results) == answers(direct)
    for entry, result in zip(ROWS[2:4], direct[2:4], strict=True):
        assert answers(decide.results(jsonl([entry]))) == answers([result])


def test_a_state_with_more_questions_than_a_batch_is_read_once(decide):
    results = decide.results(jsonl(row(f"r{n}", "A state.", f"{n}?") for n in range(150)))
    assert [result["cache_hit"] for result in results] == [False] + [True] * 149


@pytest.mark.parametrize("shape", ["tiny-llama", "tiny-qwen35"])
def test_even_the_shortest_states_are_read_once(cairn, generated_model, tmp_path, shape):
    decide = Decider(cairn, generated_model(shape), tmp_path)
    rows = jsonl(row(f"{state}{n}", state, f"{n}?") for state in "abcdef" for n in range(4))
    results = decide.results(rows)
    assert [result["cache_hit"] for result in results] == [False, True, True, True] * 6
    assert answers(results) == answers(decide.results(rows, "--mode", "direct"))


@pytest.mark.parametrize("count", [1, 3, 12])
def test_parallel_fixes_how_many_branches_share_a_step(decide, count):
    rows = [row(f"r{n}", "A state.", f"{n} is a number?") for n in range(30)]
    result = decide.results(jsonl(rows), "--llama-parallel", count)[0]
    assert result["shared_timing"]["branches_per_decode"] == count


def test_automatic_parallelism_follows_the_memory_budget(decide):
    def branches(*flags):
        return decide.results(jsonl(ROWS), "--parallel", "auto", *flags)[0]["model"]["n_seq_max"]

    assert branches("--memory-budget", 36) < branches() == 32


def test_many_branches_in_little_memory_keep_the_cache_type(cairn, generated_model, tmp_path):
    decide = Decider(cairn, generated_model("tiny-least-hybrid"), tmp_path)
    rows = jsonl(row(f"r{n}", "The disk is full. " * 100, f"Q{n}?") for n in range(3))
    direct = decide.results(rows, "--memory-budget", 40, "--mode", "direct")
    shared = decide.results(rows, "--memory-budget", 40, "--parallel", 256)
    assert shared[0]["model"]["cache_type"] == direct[0]["model"]["cache_type"] == "f16"
    assert answers(shared) == answers(direct)


def test_full_vocabulary_fields_come_with_a_flag_and_change_no_logit(decide):
    results = decide.results(jsonl(ROWS), "--full-vocab")
    assert all(0 < result["allowed_token_mass"] < 0.5 for result in results)
    assert all(0 <= result["full_vocab_argmax_id"] < 383 for result in results)
    assert "in 7 of the 7 decisions that were checked" in decide.log
    assert answers(results) == answers(decide.results(jsonl(ROWS)))
    assert "in 3 of the 3 decisions that were checked" in decide.log


def test_stabilizing_averages_the_logits_of_both_orders(decide):
    rows = [row("given"), row("reversed") | {"options": OPTIONS[::-1]}]
    given, backwards = (result["option_logits"] for result in decide.results(jsonl(rows)))
    result = decide.results(jsonl(rows[:1]), "--stabilize-order", 2)[0]
    assert result["stabilize_order"] == 2
    means = [(one + other) / 2 for one, other in zip(given, backwards[::-1], strict=True)]
    assert result["option_logits"] == pytest.approx(means)


def test_a_calibration_scales_the_probabilities(decide, tmp_path):
    path = tmp_path / "calibration.json"
    path.write_text(json.dumps({"format": "cairn-calibration", "version": 1, "temperature": 2.5}))
    result = decide.results(jsonl(ROWS[:1]), "--calibration", path)[0]
    assert result["calibration"] == {"method": "temperature_scaling", "temperature": 2.5}
    assert result["probabilities"] == softmax(result["option_logits"], 2.5)


def test_calibrate_reads_the_results_and_gives_their_temperature(cairn, decide, tmp_path):
    gold = jsonl(row(f"r{n}", f"State {n}.") | {"label": n % 2} for n in range(20))
    decide.results(gold, "--stabilize-order", 2)
    path = tmp_path / "calibration.json"
    fitted = cairn("calibrate", "--gold", decide.input, "--predictions", decide.output, "-o", path)
    assert fitted.returncode == 0, fitted.stderr
    result = decide.results(gold, "--stabilize-order", 2, "--calibration", path)[0]
    assert result["calibration"]["temperature"] == json.loads(path.read_text())["temperature"]
    assert "fitted" not in decide.log
    decide.results(gold, "--calibration", path)
    assert "fitted" in decide.log


def test_semifs_command_line_works(decide):
    flags = ["--backend", "llamacpp", "--model", "Owner/Name", "--revision", "abc123"]
    flags += ["--gguf", decide.model, "--llama-threads", 1, "--llama-gpu-layers", "auto"]
    flags += ["--llama-parallel", "auto", "--max-tokens", 1000, "--mode", "shared"]
    model = decide.results(jsonl(ROWS), *flags)[0]["model"]
    assert (model["source"], model["revision"]) == ("Owner/Name", "abc123")
    assert (model["threads"], model["max_prompt_tokens"]) == (1, 1000)
    pinned = ["--model", "Owner/Name", "--revision", "abc123", "--offline"]
    assert "--revision: Cairn downloads only" in decide.error(jsonl(ROWS), *pinned)


def test_an_existing_output_is_replaced_only_when_asked(decide):
    decide.output.write_text("precious" * 10000)
    assert "--overwrite" in decide.error(jsonl(ROWS))
    assert "not a result" in decide.error(jsonl(ROWS), "--resume")
    assert "1 fault" in decide.error("{}", "--overwrite")
    assert decide.output.read_text() == "precious" * 10000
    assert decide.run(jsonl(ROWS[:1]), "--overwrite").returncode == 0
    assert len(read_results(decide.output)) == 1
    assert "both name" in decide.error(jsonl(ROWS), "--overwrite", "-o", decide.input)
    assert decide.input.read_text() == jsonl(ROWS)


@pytest.mark.parametrize(
    ("kept_bytes", "zeros", "missing"),
    [(0, 0, 5), (5, 0, 5), (200, 0, 5), (200, 99, 5), (-1, 99, 5), (-1, 0, 4)],
)
def test_a_run_resumes_after_a_half_written_line(decide, kept_bytes, zeros, missing):
    whole = decide.results(jsonl(ROWS))
    lines = decide.output.read_text().splitlines(keepends=True)
    decide.output.write_text(lines[0] + lines[2] + lines[5][:kept_bytes] + "\0" * zeros)
    resaved = jsonl(ROWS).replace("\n", "\r\n")
    assert f"scored {missing} of 7" in decide.run(resaved, "--resume", "--mode", "serial").stdout
    resumed = read_results(decide.output)
    assert answers(resumed) == answers(whole)
    assert resumed[2] == whole[2]
    assert "scored 0 of 7" in decide.run(resaved, "--resume").stdout
    assert read_results(decide.output) == resumed


def test_resuming_takes_no_other_file_for_a_half_written_line(decide):
    decide.results(jsonl(ROWS[:1]))
    for precious in (decide.output.read_bytes().rstrip(), b"\0\0\1binary"):
        decide.output.write_bytes(precious)
        assert "cannot resume" in decide.error(jsonl(ROWS), "--resume")
        assert decide.output.read_bytes() == precious


def test_resuming_refuses_the_output_of_another_run(decide, generated_model, tmp_path):
    decide.results(jsonl(ROWS))
    cut = decide.output.read_bytes()[:-50]
    decide.output.write_bytes(cut)
    template = tmp_path / "template.jinja"
    template.write_text("{% for message in messages %}{{ message.content }}\n{% endfor %}")
    changed = [*ROWS[:-1], ROWS[-1] | {"state": STATES[1]}]
    assert "another input" in decide.error(jsonl(changed), "--resume")
    for flags, cause in [
        (["-m", generated_model("tiny-qwen35", "F16")], "another model"),
        (["--chat-template-file", template], "another prompt"),
        (["-ctk", "q8_0"], "other settings"),
        (["--rope-freq-base", 500], "other settings"),
        (["--stabilize-order", 2], "other settings"),
        (["--full-vocab"], "other settings"),
    ]:
        assert cause in decide.error(jsonl(ROWS), "--resume", *flags)
    with decide.output.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "another run is writing" in decide.error(jsonl(ROWS), "--resume")
    assert decide.output.read_bytes() == cut


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes(decide, stop):
    rows = jsonl(row(f"r{n}", f"State {n % 3}. " * 40, f"{n}?") for n in range(300))
    whole = decide.results(rows)
    decide.output.unlink()
    command = [CAIRN, "decide", *map(str, decide.flags()), "--mode", "direct"]
    with subprocess.Popen(command, env=clean_environment(), stderr=subprocess.PIPE) as process:
        while process.poll() is None and not (decide.output.exists() and decide.output.read_text()):
            time.sleep(0.01)
        process.send_signal(stop)
        log = process.stderr.read().decode()
    assert process.returncode != 0
    assert ("--resume" in log) == (stop == signal.SIGINT)
    assert len(decide.output.read_text().splitlines()) < len(whole)
    assert "scoring: 100% of 300 decisions" in decide.run(rows, "--resume").stderr
    assert answers(read_results(decide.output)) == answers(whole)
