import json
import re

import pytest


def test_bench_has_llama_benchs_fields_for_each_test_and_depth(cairn, generated_model):
    arguments = ("-p", "8,200", "-n", 3, "-d", "0,130", "-r", 2, "-t", 1, "-o", "json")
    rows = json.loads(cairn("bench", "-m", generated_model(), *arguments).stdout)
    assert [(row["n_prompt"], row["n_gen"], row["n_depth"]) for row in rows] == [
        (prompt, generated, depth)
        for depth in (0, 130)
        for prompt, generated in ((8, 0), (200, 0), (0, 3))
    ]
    pages = [row["kv_resident_bytes"] / rows[0]["kv_resident_bytes"] for row in rows]
    assert pages == [1, 2, 1, 2, 3, 2]
    for row in rows:
        assert len(row["samples_ts"]) == 2
        assert row["avg_ts"] == pytest.approx(sum(row["samples_ts"]) / 2)
        assert row["avg_ts"] > 0


def test_bench_prints_json_lines_or_a_table(cairn, generated_model):
    arguments = ("bench", "-m", generated_model("tiny-qwen35"), "-p", 0, "-n", "2,4", "-r", 1)
    lines = cairn(*arguments, "-o", "JSONL").stdout.splitlines()
    assert [json.loads(line)["n_gen"] for line in lines] == [2, 4]
    assert re.search(r"\| tg4 @ d5 +\| +[\d.]+ ± 0.00 \|", cairn(*arguments, "-d", 5).stdout)


@pytest.mark.parametrize(
    ("shape", "flags"), [("tiny-llama", ()), ("tiny-large-state", ("-ctk", "kvarn4"))]
)
def test_bench_times_streams_that_generate_at_once(cairn, generated_model, shape, flags):
    arguments = ("bench", "-m", generated_model(shape), "-p", 0, "-n", 3, "-r", 2, "-t", 1, *flags)
    arguments += ("-d", "0,254", "--kv-memory")
    alone = json.loads(cairn(*arguments, "-o", "json").stdout)
    rows = json.loads(cairn(*arguments, "--streams", "1,8", "-o", "json").stdout)
    assert [(row["n_depth"], row["n_streams"]) for row in rows] == [
        (depth, streams) for depth in (0, 254) for streams in (1, 8)
    ]
    assert set(rows[0]) - set(alone[0]) == {"n_streams"}
    assert rows[-1]["kv_resident_bytes"] == alone[-1]["kv_resident_bytes"]
    assert "| tg3 x8 @ d254 |" in cairn(*arguments, "--streams", 8).stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("-p", 0, "-n", 0), "nothing to time"),
        (("-p", "12,x"), "got 'x'"),
        (("--streams", 0), "--streams"),
        (("-p", 0, "--streams", 9, "-ub", 8), "raise -ub"),
        (("-p", 0, "--streams", 64, "-d", 3000, "--memory-budget", 64), "64 streams at depth 3000"),
        (("-o", "csv"), "md, json or jsonl"),
        (("-d", 100000, "--memory-budget", 2), "--memory-budget"),
    ],
)
def test_bench_names_what_is_wrong(cairn, generated_model, arguments, complaint):
    result = cairn("bench", "-m", generated_model(), *arguments)
    assert result.returncode == 1
    assert complaint in result.stderr.splitlines()[-1]


def test_inspect_shows_the_architecture_and_the_memory_plan(cairn, generated_model):
    text = cairn("inspect", "-m", generated_model("tiny-qwen35"), "-c", 1000).stdout
    assert re.search(r"Architecture +qwen35", text)
    assert "4 (2 attention, 2 recurrent)" in text
    assert re.search(r"Context +1000 tokens", text)
    # Two layers of keys and values, with two heads of 32 channels of two bytes.
    assert re.search(rf"\| f16 +\| +{2 * 2 * 2 * 32 * 2} \|", text)
