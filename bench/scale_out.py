"""Measures reuse and the loss of a worker behind each router in deploy/, with three workers.

A session is agent_trace.py's trace with a seed of its own. Sessions run at the same time, each one
request after another. The workers that measure reuse have no disk tier, so the routing alone earns
it. The model must be a generated one, such as tiny-long-hybrid.
"""

import argparse
import os
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from agent_trace import positive, trace_lines
from failover import Failover, fail_over
from fleet import Router, gateway, haproxy, round_robin, workers_of
from programs import table

CHARACTERS_PER_TOKEN = 1.15
ROUTERS: dict[str, Router] = {"SGLang's gateway": gateway, "HAProxy": haproxy}


@dataclass(frozen=True)
class Reuse:
    prompt_tokens: int
    reused_tokens: int
    requests: list[int]  # Of each worker.


def write_traces(folder: Path, sessions: int, scale: float) -> list[Path]:
    paths = [folder / f"{scale}-{seed}.jsonl" for seed in range(1, sessions + 1)]
    for seed, path in enumerate(paths, 1):
        path.write_text("".join(trace_lines(seed, scale, CHARACTERS_PER_TOKEN)))
    return paths


def measure_reuse(model: Path, start_router: Router | None, traces: list[Path]) -> Reuse:
    """Without a router, of one worker."""
    with ExitStack() as stack:
        workers = stack.enter_context(workers_of(model, count=3 if start_router else 1))
        front = stack.enter_context(start_router(workers)) if start_router else workers["worker-1"]
        clients = stack.enter_context(ThreadPoolExecutor(len(traces)))
        totals = [report["totals"] for report in clients.map(front.replay, traces)]
        return Reuse(
            sum(each["prompt_tokens"] for each in totals),
            sum(each["reused_tokens"] for each in totals),
            [worker.get("/status")["requests"]["finished"] for worker in workers.values()],
        )


def reuse_rows(model: Path, traces: list[Path]) -> list[list[str]]:
    fronts: dict[str, Router | None] = {"One worker": None, **ROUTERS, "Round robin": round_robin}
    results = {name: measure_reuse(model, router, traces) for name, router in fronts.items()}
    return [
        [
            *(name, str(len(traces)), f"{reuse.reused_tokens / reuse.prompt_tokens:.1%}"),
            f"{reuse.reused_tokens / results['One worker'].reused_tokens:.1%}",
            f"{reuse.prompt_tokens - reuse.reused_tokens:,}",
            ", ".join(map(str, reuse.requests)),
        ]
        for name, reuse in results.items()
    ]


def failover_cells(result: Failover) -> list[str]:
    def failed(on_victim: bool) -> str:
        ends = [well for worker, well in result.streams if (worker == result.victim) == on_victim]
        return f"{ends.count(False)} of {len(ends)}"

    timings = result.retry["timings"]
    reused = f"{timings['cache_n']:,} of {result.retry['usage']['prompt_tokens']:,}"
    seconds = f"{result.retry_seconds:.1f}"
    return [failed(True), failed(False), f"{reused}, from {timings['cache_source']}", seconds]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument(
        "--sessions", type=int, default=6, help="after one of full size (default: 6)"
    )
    parser.add_argument("--scale", type=positive, default=0.25, help="their size (default: 0.25)")
    options = parser.parse_args()
    if options.sessions < 1:
        parser.error("--sessions must be at least 1")
    signal.signal(
        signal.SIGTERM, signal.default_int_handler
    )  # So that the servers are stopped too.
    for name in [name for name in os.environ if name.startswith("LLAMA_")]:
        del os.environ[name]  # The workers would read them as flags.

    with tempfile.TemporaryDirectory() as folder:
        (whole,) = write_traces(Path(folder), 1, 1.0)
        several = write_traces(Path(folder), options.sessions, options.scale)
        rows = [
            ["Front", "Sessions", "Reused", "Of one worker's", "Prefilled", "Requests by worker"]
        ]
        rows += reuse_rows(options.model, [whole]) + reuse_rows(options.model, several)
        print(table(rows), end="\n\n", flush=True)
        rows = [["Router", "Failed on it", "Failed elsewhere", "The retry reused", "Seconds"]]
        for name, router in ROUTERS.items():
            rows.append([name, *failover_cells(fail_over(options.model, router, whole))])
        print(table(rows))


if __name__ == "__main__":
    main()
