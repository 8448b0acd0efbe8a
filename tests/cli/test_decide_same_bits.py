"""The modes of `cairn decide` give the same bits on a fixture of SemIf's shape."""

import statistics
import subprocess
import sys
from pathlib import Path

import pytest
from deciding import Decider, answers, jsonl, read_results

BENCH = Path(__file__).resolve().parents[2] / "bench"
SHAPE = "tiny-least-hybrid"


def run_script(name, *arguments):
    command = [sys.executable, BENCH / name, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def rows(generated_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("fixture") / "rows.jsonl"
    run_script("decision_fixture.py", "--model", generated_model(SHAPE), "--output", path)
    return read_results(path)


@pytest.mark.parametrize("cache", ["f16", "kvarn4"])
def test_the_three_modes_give_the_same_bits(cairn, generated_model, tmp_path, rows, cache):
    decide = Decider(cairn, generated_model(SHAPE), tmp_path)
    flags = ["-ctk", cache, "-ctv", cache]
    shared = decide.results(jsonl(rows), *flags)
    assert len({tuple(result["option_logits"]) for result in shared}) == 777
    assert sum(not result["cache_hit"] for result in shared) == 37
    assert shared[0]["model"]["cache_type"] == cache
    assert shared[0]["shared_timing"]["branches_per_decode"] > 1
    assert all(1750 < result["prefix_tokens"] < 1850 for result in shared)
    assert 85 < statistics.mean(r["input_tokens"] - r["prefix_tokens"] for r in shared) < 95

    serial = decide.results(jsonl(rows), *flags, "--mode", "serial")
    assert sum(not result["cache_hit"] for result in serial) == 37
    assert answers(serial) == answers(shared)
    direct = decide.results(jsonl(rows), *flags, "--mode", "direct")
    assert not any(result["cached_tokens"] for result in direct)
    assert answers(direct) == answers(shared)


def test_the_benchmark_says_what_it_timed(generated_model):
    flags = ["--model", generated_model(SHAPE), "--rounds", 1, "--threads", 1]
    report = run_script("decisions.py", *flags, "--direct-questions", 2)
    for start in ("| direct | 4 |", "| serial | 42 |", "| shared | 42 |"):
        assert start in report
    assert "direct mode was timed on 2 of each state's questions" in report
    assert "differ between runs: 0." in report
