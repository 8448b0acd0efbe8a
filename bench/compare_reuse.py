"""Replays one trace against Cairn, with and without state hints, and against llama-server.

Each run starts a fresh server, sends one request at a time and asks for one token. Cairn's cache is
kvarn4 and the peer's is q4_0, its nearest in size, unless --peer-cache says otherwise.

Ample memory is a --cache-ram of 8 GiB, llama-server's default.

Room for 14 states is one number of bytes for both: 14 of Cairn's states (recurrent state, sink and
tail), plus Cairn's keys and values for each distinct token of the trace. Neither server is charged
for the request that it is running. Cairn gets those bytes as --cache-ram, which covers its states
and their pages, so it can keep more than 14 states only by giving up pages.

llama-server has three stores, and its --cache-ram limits only the last:
- A slot holds one sequence: its keys and values, and one recurrent state.
- A slot also holds up to --ctx-checkpoints recurrent states, and drops the oldest for a new one. It
  takes them 4 and 4 + ubatch tokens before a prompt's end, and at the first batch after every
  --checkpoint-every-n-tokens.
- The prompt cache holds copies of whole slots with their checkpoints, which share nothing. It
  always keeps one, whatever the limit. With --slot-prompt-similarity 0 it is consulted for every
  request; otherwise only when a slot would lose half of its tokens.
So the peer spends the bytes in one of two ways:
- On one slot's checkpoints, and the rest, rounded up to a MiB, on the prompt cache.
- With no prompt cache, on several slots, whose states and checkpoints together take the bytes of
  the 14 states, rounded up. Their keys and values are not charged.
The first round tries a few settings of each kind, and later rounds keep the one that prefilled the
fewest tokens. Every setting that was tried is listed below the table.
"""

import argparse
import math
import os
import re
import signal
import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path

from programs import CAIRN, Argument, output_of, table
from servers import Report, serving

MIB = 1 << 20
AMPLE_MIB = 8192
KVARN4 = ("-ctk", "kvarn4", "-ctv", "kvarn4")


@dataclass(frozen=True)
class Room:
    """The bytes of the tight setting."""

    states: int
    pages: int
    peer_state: int  # One recurrent state.

    def total(self) -> int:
        return self.states + self.pages


@dataclass
class Row:
    server: str
    memory: str
    command: list[Argument]
    choices: list[str]  # Of flags.
    reports: list[Report] = field(default_factory=list)


def replay(command: list[Argument], trace: Path) -> Report:
    with serving(command) as server:
        report = server.replay(trace)
    if report["totals"]["ratio"] is None:
        raise SystemExit(f"{command[0]} gave no token counts; use a trace of chat completions")
    return report


def measure_room(model: Path, context: int, states: int, distinct_tokens: int) -> Room:
    plan = output_of(CAIRN, "inspect", "-m", model, "-c", context, *KVARN4)
    size = {name: int(count) for name, count in re.findall(r"^\| (\w+) +\| +(\d+) \|", plan, re.M)}
    if not size["recurrent"]:
        raise SystemExit(f"{model} has no recurrent state; give a hybrid model")
    return Room(
        states=states * (size["recurrent"] + size["sink"] + size["tail"]),
        pages=(size["keys"] + size["values"]) * distinct_tokens // context,
        peer_state=size["recurrent"],
    )


def ample_peer_choices(context: int) -> list[str]:
    dense = "-np 1 -sps 0 -ctxcp 1024 -cpent 256 -b 256 -ub 256"
    return [f"-c {context} -cram {AMPLE_MIB} {flags}".strip() for flags in ("", dense)]


def tight_peer_choices(context: int, room: Room) -> list[str]:
    choices = []
    for checkpoints, spacing in ((2, 8192), (4, 8192), (6, 4096)):
        parked = max(1, math.ceil((room.total() - checkpoints * room.peer_state) / MIB))
        choices.append(
            f"-c {context} -cram {parked} -np 1 -sps 0 -ctxcp {checkpoints} -cpent {spacing}"
        )
    for slots in (2, 3):
        # The running request's own state is free.
        checkpoints = math.ceil((room.states / room.peer_state + 1) / slots) - 1
        choices.append(f"-c {context * slots} -cram 0 -np {slots} -ctxcp {checkpoints} -cpent 4096")
    return choices


def prompts_of(report: Report) -> list[tuple[int, int]]:
    return [(each["prompt_tokens"], each["reusable_tokens"]) for each in report["requests"]]


def run_row(row: Row, trace: Path, first: Report | None) -> list[str]:
    """Adds a report of the best choice, keeps only that choice, and describes each."""
    tried = {}
    for flags in row.choices:
        print(f"{row.server}, {row.memory}: {flags}", file=sys.stderr)
        tried[flags] = replay([*row.command, *flags.split()], trace)
        if first and prompts_of(tried[flags]) != prompts_of(first):
            raise SystemExit(f"{row.server} makes other prompts of the trace than the first server")
    prefilled = {flags: report["totals"]["prefilled_tokens"] for flags, report in tried.items()}
    row.choices = [min(prefilled, key=prefilled.__getitem__)]
    row.reports.append(tried[row.choices[0]])
    return [f"- {row.server}, {row.memory}, `{flags}`: {prefilled[flags]:,}" for flags in tried]


def cells(row: Row) -> list[str]:
    def median(name: str) -> float:
        return float(statistics.median(report["totals"][name] for report in row.reports))

    times = [report["totals"]["seconds"] for report in row.reports]
    spread = f" ({min(times):.1f} to {max(times):.1f})" if len(times) > 1 else ""
    return [
        *(row.server, row.memory, f"{median('reuse_percent'):.1f}%"),
        *(f"{median('prefilled_tokens'):,.0f}", f"{median('ratio'):.3f}"),
        f"{median('seconds'):.1f}{spread}",
    ]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--llama-server", type=Path, help="without it, only Cairn runs")
    parser.add_argument("--peer-cache", default="q4_0")
    parser.add_argument("--peer-ample", action="append", metavar="FLAGS", help="instead of ours")
    parser.add_argument("--peer-tight", action="append", metavar="FLAGS", help="instead of ours")
    parser.add_argument("--states", type=int, default=14)
    parser.add_argument("--context", type=int, default=24576)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if min(options.states, options.context, options.threads, options.rounds) < 1:
        parser.error("--states, --context, --threads and --rounds must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the server is stopped too.
    for name in [name for name in os.environ if name.startswith("LLAMA_")]:
        del os.environ[name]  # Both servers would read them as flags.
    common: list[Argument] = ["-m", options.model, "-t", options.threads]
    ours: list[Argument] = [CAIRN, "serve", *common, "-c", options.context, *KVARN4]
    ours.append("--no-idle-prefill")  # Replay would not count those tokens.
    ours += ["--spec-type", "none"]
    peer: list[Argument] = [options.llama_server, *common, "-fa", "on"]
    peer += ["-ctk", options.peer_cache, "-ctv", options.peer_cache]

    def rows_of(memory: str, cache_ram: str, peer_choices: list[str]) -> list[Row]:
        flag = f"--cache-ram {cache_ram}"
        rows = [
            Row("Cairn, hints off", memory, ours, [f"{flag} --no-state-hints"]),
            Row("Cairn, hints on", memory, ours, [flag]),
            Row("llama-server", memory, peer, peer_choices),
        ]
        return rows if options.llama_server else rows[:2]

    # The first run tells how many distinct tokens the trace has.
    rows = rows_of(
        "ample", str(AMPLE_MIB), options.peer_ample or ample_peer_choices(options.context)
    )
    tried = run_row(rows[0], options.trace, None)
    first = rows[0].reports[0]
    minimum = first["totals"]["minimum_tokens"]
    room = measure_room(options.model, options.context, options.states, minimum)
    rows += rows_of(
        f"{options.states} states",
        f"{room.total() // 1024}K",
        options.peer_tight or tight_peer_choices(options.context, room),
    )
    for row in rows[1:]:
        tried += run_row(row, options.trace, first)
    for round_number in range(1, options.rounds):
        for row in reversed(rows) if round_number % 2 else rows:
            run_row(row, options.trace, first)

    heading = ["Server", "Memory", "Reused", "Prefilled", "Over the minimum", "Seconds"]
    print(table([heading, *map(cells, rows)], text_columns=2))
    print(
        f"\n{len(first['requests'])} requests with {first['totals']['prompt_tokens']:,} prompt"
        f" tokens, of which {minimum:,} must be prefilled. {options.states} states and the pages"
        f" take {room.states / MIB:.1f} + {room.pages / MIB:.1f} MiB."
        f" Rounds: {options.rounds}. Tokens prefilled with each setting:\n"
    )
    print("\n".join(tried))


if __name__ == "__main__":
    main()
