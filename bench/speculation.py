"""Measures decoding with and without drafts, over HTTP, with a trained model.

There are two greedy tasks: rewriting a source file with a small edit, and free prose. All servers
stay up, and in each round every case answers once, so the cases alternate. A speed is the median of
the rounds, and a ratio the median of each round's ratio to an answer without drafts. Cairn gives
that on the same server, just before or after, since two processes can differ by several percent.

Cases, for --cases:
  default  no --spec-* flag: n-grams under the controller
  map-k    --spec-type ngram-map-k, which needs a match of 12 tokens
  fixed    the default drafter without the controller, at each of --depths
  useless  a draft model of random weights and a tenth of the target's size; prose only
  simple   draft-simple with --draft-model; prose only
  peer     --llama-server without and with --peer-flags
"""

import argparse
import difflib
import http.client
import json
import os
import signal
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from programs import CAIRN, Argument, output_of, table
from random_drafter import write_random_drafter
from servers import serving

CASES = ("default", "map-k", "fixed", "useless", "simple", "peer")
PLAIN = "no drafts"
SOURCE = '''\
import csv
from collections import Counter

LIMIT = 10


def read_orders(path):
    """Return the rows of a CSV file that have a customer and a price."""
    with open(path, newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [row for row in rows if row["customer"] and row["price"]]


def best_customers(orders):
    """Return the customers who have spent the most, with their totals."""
    totals = Counter()
    for order in orders:
        totals[order["customer"]] += float(order["price"]) * int(order["count"])
    return totals.most_common(LIMIT)


def print_report(path):
    for rank, (name, total) in enumerate(best_customers(read_orders(path)), start=1):
        print(f"{rank:>3}. {name:<30} {total:>10.2f}")
'''
PROMPTS = {
    "rewrite": f"```python\n{SOURCE}```\n\nChange LIMIT to 25 in this file. Change nothing else, "
    "and give the whole file again.",
    "prose": "Tell a story about a walker who is lost on a mountain in fog.",
}


@dataclass(frozen=True)
class Answer:
    text: str
    speed: float
    drafted: int
    accepted: int


@dataclass
class Row:
    program: str
    case: str
    command: tuple[Argument, ...]
    tasks: tuple[str, ...] = tuple(PROMPTS)
    fields: dict[str, int] = field(default_factory=dict)
    answers: dict[str, list[Answer]] = field(default_factory=dict)
    controls: dict[str, list[Answer]] = field(default_factory=dict)  # Without drafts.


def ask(url: str, body: dict[str, Any]) -> Answer:
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=600)) as server:
        headers = {"Content-Type": "application/json"}
        server.request("POST", "/v1/chat/completions", json.dumps(body), headers)
        reply = json.load(server.getresponse())
    if "error" in reply:
        raise SystemExit(f"a server refused the request: {reply['error']}")
    timings = reply["timings"]
    return Answer(
        reply["choices"][0]["message"]["content"],
        1000 * (timings["predicted_n"] - 1) / timings["predicted_ms"],
        timings.get("draft_n", 0),
        timings.get("draft_n_accepted", 0),
    )


def model_path(name: str) -> Path:
    return Path(name if Path(name).is_file() else output_of(CAIRN, "pull", name).splitlines()[-1])


def plan_rows(options: argparse.Namespace, folder: Path) -> list[Row]:
    model = model_path(options.model)
    common: tuple[Argument, ...] = ("-m", model, "-t", options.threads, "-c", 4096, "-np", 1)
    ours = (CAIRN, "serve", *common, "--no-idle-prefill")
    rows = [Row("Cairn", PLAIN, (*ours, "--spec-type", "none"))]
    if "default" in options.cases:
        rows.append(Row("Cairn", "default", ours))
    if "map-k" in options.cases:
        rows.append(Row("Cairn", "ngram-map-k", (*ours, "--spec-type", "ngram-map-k")))
    for depth in options.depths if "fixed" in options.cases else ():
        command = (*ours, "--spec-dm-controller", "off")
        rows.append(Row("Cairn", f"depth {depth}", command, fields={"speculative.n_max": depth}))
    if "useless" in options.cases:
        useless = folder / "useless.gguf"
        write_random_drafter(model, 0.1, useless)
        rows.append(Row("Cairn", "useless draft model", (*ours, "-md", useless), ("prose",)))
    if "simple" in options.cases:
        command = (*ours, "-md", model_path(options.draft_model))
        rows.append(Row("Cairn", "draft-simple", command, ("prose",)))
        fixed = (*command, "--spec-dm-controller", "off")
        rows.append(Row("Cairn", "draft-simple, depth 3", fixed, ("prose",)))
    if "peer" in options.cases and options.llama_server:
        peer = (options.llama_server, *common)
        rows.append(Row("llama-server", PLAIN, peer))
        for flags in options.peer_flags or ["--spec-type ngram-simple"]:
            rows.append(Row("llama-server", f"`{flags}`", (*peer, *flags.split())))
    return rows


def measure(rows: list[Row], options: argparse.Namespace) -> None:
    limits = {"rewrite": options.rewrite_tokens, "prose": options.prose_tokens}
    with ExitStack() as servers:
        commands = dict.fromkeys(row.command for row in rows)
        urls = {command: servers.enter_context(serving(list(command))).url for command in commands}
        for round_number in range(options.rounds):
            for task in options.tasks:
                body = {"messages": [{"role": "user", "content": PROMPTS[task]}]}
                settings = {"temperature": 0, "max_tokens": limits[task]}
                for row in (row for row in rows if task in row.tasks):
                    turns = [(row.answers, row.fields)]
                    if row.program == "Cairn" and row.case != PLAIN:
                        turns.insert(round_number % 2, (row.controls, {"speculative.n_max": 0}))
                    for answers, fields in turns:
                        answer = ask(urls[row.command], body | settings | fields)
                        answers.setdefault(task, []).append(answer)
                    label = f"round {round_number + 1}, {task}, {row.program}, {row.case}"
                    print(f"{label}: {row.answers[task][-1].speed:.1f}/s", file=sys.stderr)


def cells(task: str, row: Row, plain: Row) -> list[str]:
    pairs = list(zip(row.answers[task], row.controls.get(task, plain.answers[task]), strict=True))
    drafted = sum(answer.drafted for answer, _ in pairs)
    accepted = sum(answer.accepted for answer, _ in pairs)
    return [
        *(task, row.program, row.case),
        f"{statistics.median(answer.speed for answer, _ in pairs):.1f}",
        f"{statistics.median(answer.speed / base.speed for answer, base in pairs):.2f}",
        f"{accepted} of {drafted} ({accepted / drafted:.0%})" if drafted else "",
        "same"
        if all(answer.text == plain.answers[task][0].text for answer, _ in pairs)
        else "changed",
    ]


def report(rows: list[Row], tasks: list[str]) -> None:
    plain = {row.program: row for row in rows if row.case == PLAIN}
    lines = [["Task", "Program", "Case", "Tokens/s", "Ratio", "Accepted", "Text"]]
    for task in tasks:
        lines += [cells(task, row, plain[row.program]) for row in rows if task in row.answers]
    print(table(lines, text_columns=3))
    for program, row in plain.items() if "rewrite" in tasks else ():
        answer = row.answers["rewrite"][0].text.splitlines()
        blocks = difflib.SequenceMatcher(None, SOURCE.splitlines(), answer).get_matching_blocks()
        print(
            f"\n{program}'s rewrite has {len(answer)} lines, and copies "
            f"{sum(block.size for block in blocks)} of the file's {len(SOURCE.splitlines())}."
        )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = "a GGUF file or a repository"
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0", help=names)
    parser.add_argument("--draft-model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help=names)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--tasks", nargs="+", choices=list(PROMPTS), default=list(PROMPTS))
    parser.add_argument("--depths", nargs="+", type=int, default=[3, 7, 15])
    parser.add_argument("--llama-server", type=Path, help="without it, only Cairn runs")
    parser.add_argument("--peer-flags", action="append", metavar="FLAGS", help="for its drafts")
    parser.add_argument("--rewrite-tokens", type=int, default=320)
    parser.add_argument("--prose-tokens", type=int, default=128)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if min(options.threads, options.rounds, *options.depths) < 1:
        parser.error("--threads, --rounds and --depths must be at least 1")
    if min(options.rewrite_tokens, options.prose_tokens) < 2:
        parser.error("a speed needs at least 2 tokens")
    return options


def main() -> None:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers stop too.
    for name in [name for name in os.environ if name.startswith("LLAMA_")]:
        del os.environ[name]  # The servers would read them as flags.
    with tempfile.TemporaryDirectory() as folder:
        rows = plan_rows(options, Path(folder))
        measure(rows, options)
    report(rows, options.tasks)


if __name__ == "__main__":
    main()
