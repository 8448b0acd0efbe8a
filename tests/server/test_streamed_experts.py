"""Experts that are read from disk, as the commands and a server's clients see them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD
from saved_states import prompt_of
from split_models import split_by_expert_matrix

MIB = 1 << 20
SMALL = ("-c", 512, "-ub", 64, "-np", 1)
NO_DRAFTS = ("--spec-type", "none")


@pytest.fixture(scope="module")
def model(generated_model):
    return generated_model("tiny-qwen35moe", "F32")


@pytest.fixture(scope="module")
def short_budget(cairn, model):
    """A budget that lacks 1 MiB for the experts and a context of 512."""
    plan = cairn("inspect", "-m", model, "-t", 1, *SMALL).stdout
    assert re.search(r"Experts +all 40 resident", plan)
    size = {
        name: int(count) for name, count in re.findall(r"^\| ([\w, ]+?) +\| +(\d+) ", plan, re.M)
    }
    return f"{size['in all'] - size['for cache'] + size['peak, at most'] - MIB}B"


def body_of(prompt, tokens=12):
    return {"prompt": prompt, "n_predict": tokens, "n_probs": 3, "seed": 1, "ignore_eos": True}


def answer(server, prompt, tokens=12):
    return server.ok("/completion", body_of(prompt, tokens))["completion_probabilities"]


def test_a_short_budget_streams_experts_and_changes_no_answer(serve, model, short_budget):
    resident = serve(*SMALL, model=model)
    streamed = serve(*SMALL, *NO_DRAFTS, "--memory-budget", short_budget, "--metrics", model=model)
    for prompt in (prompt_of(0, 200), prompt_of(0, 250), prompt_of(1, 30)):
        assert answer(streamed, prompt) == answer(resident, prompt)

    assert "experts: all 40 resident" in resident.log()
    assert resident.ok("/status")["experts"] is None
    assert "experts: 40 streamed from disk" in streamed.log()
    status = streamed.ok("/status")
    experts = status["experts"]
    assert experts["split"] == "adaptive"
    assert 0 < experts["bytes"] < experts["total_bytes"]
    assert experts["bytes"] + status["kv"]["used_bytes"] <= status["kv"]["budget_bytes"]
    assert 0 < experts["hit_rate"] < 1
    metrics = streamed.send("/metrics").getresponse().read().decode()
    for name in ("hits", "misses", "read_bytes"):
        assert f"cairn:experts_{name}_total {experts[name]}\n" in metrics


def test_a_hybrid_and_its_head_draft_from_streamed_experts(serve, model, tmp_path):
    whole = tmp_path / "whole.gguf"
    subprocess.run([BUILD / "tests" / "generate_drafter", "mtp", model, "Q8_0", whole], check=True)
    drafts = ("--spec-type", "draft-mtp", "--spec-dm-controller", "off")
    streamed = serve(*SMALL, *drafts, model=whole, env={"LLAMA_ARG_EXPERT_CACHE": "1"})
    prompt = prompt_of(0, 100)
    assert answer(streamed, prompt) == answer(serve(*SMALL, *NO_DRAFTS, model=whole), prompt)
    status = streamed.ok("/status")
    assert status["speculation"]["drafted_tokens"] > 0
    experts = status["experts"]
    assert (experts["split"], experts["total_entries"]) == ("pinned", 50)
    assert experts["capacity_bytes"] == MIB
    assert {"name": "experts", "bytes": MIB} in streamed.ok("/cache")["budget"]


def test_a_file_that_shrinks_fails_only_requests_that_need_it(serve, model, tmp_path):
    copy = Path(shutil.copy(model, tmp_path))
    server = serve(*SMALL, "--expert-cache", "1G", model=copy)
    before = answer(server, [5], 1)
    os.truncate(copy, copy.stat().st_size // 2)

    status, reply = server.request("/completion", body_of(prompt_of(0, 100)))
    assert status == 500
    assert reply["error"]["message"] == f"cannot read {copy}: it shrank while in use"
    assert answer(server, [5], 1) == before

    os.truncate(copy, 0)
    assert server.request("/completion", body_of([6]))[0] == 500
    copy.write_bytes(model.read_bytes())
    prompt = prompt_of(0, 100)
    assert answer(server, prompt) == answer(serve(*SMALL, model=model), prompt)


def test_each_matrix_of_an_expert_is_read_from_its_own_part_of_a_split_file(
    serve, generated_model, tmp_path
):
    whole = generated_model("tiny-qwen4exp")
    parts = split_by_expert_matrix(whole, tmp_path)
    resident = serve(*SMALL, model=whole)
    streamed = serve(*SMALL, "--expert-cache", 0, model=parts[0])
    prompt = prompt_of(0, 100)
    assert answer(streamed, prompt) == answer(resident, prompt)
    assert streamed.ok("/status")["experts"]["misses"] > 0

    for token, part in enumerate(parts[2:], 5):
        contents = part.read_bytes()
        os.truncate(part, len(contents) // 2)
        status, reply = streamed.request("/completion", body_of([token]))
        assert status == 500
        assert reply["error"]["message"] == f"cannot read {part}: it shrank while in use"
        part.write_bytes(contents)
        assert answer(streamed, [token]) == answer(resident, [token])


@pytest.mark.parametrize("weights", ["F16", "Q8_0"])
def test_a_resident_model_outlives_its_file_too(serve, generated_model, tmp_path, weights):
    model = generated_model("tiny-qwen4exp", weights)
    copy = Path(shutil.copy(model, tmp_path))
    server = serve(*SMALL, model=copy)
    # The tables that are read by row come early in the file.
    os.truncate(copy, copy.stat().st_size * 9 // 10)
    assert answer(server, [5, 6]) == answer(serve(*SMALL, model=model), [5, 6])

    os.truncate(copy, 0)
    status, reply = server.request("/completion", body_of([7]))
    assert status == 500 and "it shrank while in use" in reply["error"]["message"]
    assert server.ok("/health")


def test_a_router_streams_a_model_that_outgrows_its_budget(serve, model, short_budget, tmp_path):
    shutil.copy(model, tmp_path / "large.gguf")
    router = serve("--models-dir", tmp_path, *SMALL, "--memory-budget", short_budget, model=False)
    router.ok("/completion", body_of([5]) | {"model": "large"})
    assert router.ok("/status?model=large")["experts"]["misses"] > 0


def test_other_commands_give_the_same_output(cairn, model, tmp_path):
    text = tmp_path / "text"
    text.write_text("Another stone on the cairn. " * 20)
    questions = tmp_path / "questions.jsonl"
    questions.write_text(
        '{"id": "a", "state": "The disk is full.", "question": "Is it urgent?", "options": '
        '[{"id": "yes", "description": "Yes"}, {"id": "no", "description": "No"}]}\n'
    )

    def outputs(size):
        def run(*arguments):
            done = cairn(*arguments, "-m", model, "-t", 1, "--expert-cache", size)
            assert done.returncode == 0, done.stderr
            assert ("streamed from disk" in done.stderr) == (size != "auto")
            return done.stdout

        results = tmp_path / f"results-{size}.jsonl"
        run("bench", "-p", 8, "-n", 4, "-d", 40, "-r", 1)
        run("decide", "--input", questions, "--output", results)
        return (
            re.search(r'"option_logits": ?[\[{].*?[\]}]', results.read_text())[0],
            run("chat", "-p", "Hello", "-n", 8, "--temp", 0, "--grammar", "root ::= [a-z]+"),
            run("perplexity", "-f", text, "-c", 64, "--chunks", 2),
        )

    assert outputs("1") == outputs("auto")


def test_experts_that_a_gpu_leaves_on_the_cpu_are_streamed(serve, model, lavapipe):
    flags = (*SMALL, "-ngl", 1, "--cpu-moe")
    streamed = serve(*flags, "--expert-cache", 1, model=model, env=lavapipe)
    assert answer(streamed, [5, 6], 3) == answer(
        serve(*flags, model=model, env=lavapipe), [5, 6], 3
    )
    assert "placement:" in streamed.log()
    assert streamed.ok("/status")["experts"]["misses"] > 0


def test_the_flag_names_what_is_wrong(cairn, model, generated_model, short_budget):
    def inspect(*flags):
        return cairn("inspect", "-m", model, "-t", 1, *SMALL, *flags)

    assert "--expert-cache: expected a size" in inspect("--expert-cache", "lots").stderr
    too_much = inspect("--expert-cache", "1G", "--memory-budget", short_budget)
    assert too_much.returncode == 1
    advice = re.search(r"lower it to (\d+) MiB, or raise --memory-budget to (\d+)", too_much.stderr)
    for size, budget in ((advice[1], short_budget), ("1G", advice[2])):
        plan = inspect("--expert-cache", size, "--memory-budget", budget).stdout
        assert "as --expert-cache says" in plan
        assert "| for experts " in plan

    dense = cairn("bench", "-m", generated_model(), "-p", 1, "-n", 0, "--expert-cache", 1)
    assert dense.returncode == 0
    assert "--expert-cache does nothing" in dense.stderr
