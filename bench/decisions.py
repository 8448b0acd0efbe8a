"""Times the three modes of `cairn decide`, and Cairn's prefill of as many tokens as they share.

They take turns within each round, so that a change in the machine's speed hits all alike. A mode's
time includes tokenising and writing results, but not loading the model.
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from compare import generated_model
from decision_fixture import QUESTIONS, Row, fixture, mean_tokens, write_rows
from programs import CAIRN, Argument, output_of, table


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", type=Path, help="a GGUF file in place of the generated Qwen3.5-0.8B shape")
    add("--states", type=int, default=2)
    add(
        "--direct-questions",
        type=int,
        choices=range(1, QUESTIONS + 1),
        default=QUESTIONS,
        metavar="N",
        help=f"time direct mode on only the first N of each state's {QUESTIONS} questions",
    )
    add("--cache", default="f16")
    add("--parallel", default="auto", help="for shared mode")
    add("--threads", type=int, default=2)
    add("--rounds", type=int, default=3)
    options = parser.parse_args()
    if min(options.states, options.rounds) < 1:
        parser.error("--states and --rounds must be at least 1")
    return options


@dataclass(frozen=True)
class Run:
    seconds: float
    tokens_read: int
    logits: dict[str, list[float]]  # By id.


def decide(flags: list[Argument], mode: str, rows: list[Row]) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder) / "rows.jsonl", Path(folder) / "results.jsonl"
        write_rows(source, rows)
        summary = output_of(CAIRN, "decide", *flags, "--mode", mode, "-i", source, "-o", target)
        results = [json.loads(line) for line in target.read_text().splitlines()]
    figures = re.search(r"in ([\d.]+) s, reading (\d+) tokens", summary)
    if figures is None:
        raise SystemExit(f"cannot read the summary of cairn decide: {summary}")
    logits = {result["id"]: result["option_logits"] for result in results}
    return Run(float(figures[1]), int(figures[2]), logits)


def prefill_rate(flags: list[Argument], tokens: int) -> float:
    report = output_of(CAIRN, "bench", *flags, "-p", tokens, "-n", 0, "-r", 1, "-o", "json")
    return float(json.loads(report)[0]["avg_ts"])


def main() -> None:
    options = parse_arguments()
    model = options.model or generated_model("qwen3.5-0.8b", "Q4_K_M")
    flags: list[Argument] = ["-m", model, "-t", options.threads]
    flags += ["-ctk", options.cache, "-ctv", options.cache]
    rows = fixture(model, options.states)
    few = [row for index, row in enumerate(rows) if index % QUESTIONS < options.direct_questions]
    inputs = {"direct": few, "serial": rows, "shared": rows}
    state_tokens, question_tokens = mean_tokens(model, rows)
    distinct = round(state_tokens + QUESTIONS * question_tokens)

    runs: dict[str, list[Run]] = defaultdict(list)
    prefills = []
    for _ in range(options.rounds):
        for mode, chosen in inputs.items():
            runs[mode].append(decide([*flags, "--parallel", options.parallel], mode, chosen))
            print(mode, runs[mode][-1].seconds, "s", file=sys.stderr)
        prefills.append(prefill_rate(flags, distinct))
        print("prefill", prefills[-1], "tokens/s", file=sys.stderr)

    seconds = {mode: statistics.median(run.seconds for run in runs[mode]) for mode in inputs}
    rates = {mode: len(inputs[mode]) / seconds[mode] for mode in inputs}
    lines = [["Mode", "Decisions", "Tokens read", "Decisions a second", "Times direct"]]
    for mode, rate in rates.items():
        counts = [str(len(inputs[mode])), str(runs[mode][0].tokens_read)]
        lines.append([mode, *counts, f"{rate:.3f}", f"{rate / rates['direct']:.2f}"])
    shared_rate = options.states * distinct / seconds["shared"]
    prefill = statistics.median(prefills)
    expected = runs["shared"][0].logits
    differing = {
        name
        for mode in inputs
        for run in runs[mode]
        for name, logits in run.logits.items()
        if logits != expected[name]
    }
    print(
        table(lines),
        "",
        f"{model.stem}, {options.cache} cache, {options.threads} threads, medians of "
        f"{options.rounds} rounds. {options.states} states of {state_tokens:.0f} tokens, each with "
        f"{QUESTIONS} questions of {question_tokens:.0f}; direct mode was timed on "
        f"{options.direct_questions} of each state's questions.",
        f"Shared mode gets through {shared_rate:.1f} distinct tokens a second. One prompt of a "
        f"state's {distinct} is read at {prefill:.1f}: a ratio of {shared_rate / prefill:.2f}.",
        f"Decisions whose logits differ between runs: {len(differing)}.",
        sep="\n",
    )


if __name__ == "__main__":
    main()
