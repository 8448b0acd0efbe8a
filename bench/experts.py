"""Measures experts that are streamed from disk, on generated models.

Part `budgets` serves a model with real layer shapes, resident and then under several budgets. The
file leaves the page cache before each start. It checks that the log-probabilities are the same,
and reports the peak resident memory and the share of the file that the page cache holds afterwards.
After a warm-up it times one answer, beside that answer's hit rate and read rate. The disk's own
rate is that of direct reads of 1 MiB at random places, on four threads.

Part `split` times two traces on a small hybrid, under one budget that holds either half of the
experts or the trace's states. The adaptive split and each pinned one take turns, each on a fresh
server, and the median counts. `replay` is bench/agent_trace.py, scaled down; `decode` is unrelated
short prompts with long answers.

Random weights choose experts more evenly than trained ones, so their hit rates are low.
"""

import argparse
import ctypes
import json
import mmap
import os
import random
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from agent_trace import trace_lines
from programs import BUILD, CAIRN, Argument, output_of, table
from servers import Server, serving

MIB = 1 << 20
READERS = 4
BUDGET_SHARES = (1 / 3, 1 / 2, 2 / 3, 5 / 6)  # Of the file.
MOST_OF_BUDGET = 1.1
PINNED_SHARES = (0, 0.25, 0.5, 0.75, 1)  # Of the most that leaves room for one context.
SPLIT_CONTEXT = 3072
REPLAY_SCALE = 0.12
GENERATED_CHARACTERS_PER_TOKEN = 1.15

Json = dict[str, Any]
Trace = list[tuple[str, Json]]  # Routes and bodies.


def generated(shape: str, weights: str) -> Path:
    path = BUILD / "bench" / f"{shape}-{weights}.gguf"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        output_of(BUILD / "tests" / "generate_model", shape, weights, path)
    return path


def post(server: Server, route: str, body: Json) -> Json:
    with closing(server.connect()) as connection:
        connection.request("POST", route, json.dumps(body))
        response = connection.getresponse()
        reply: Json = json.load(response)
    if response.status != 200:
        raise SystemExit(f"{route} failed: {reply}")
    return reply


def completion(seed: int, prompt_tokens: int, answer_tokens: int) -> Json:
    prompt = random.Random(seed).choices(range(256), k=prompt_tokens)
    return {"prompt": prompt, "n_predict": answer_tokens, "seed": seed, "ignore_eos": True}


def drop_from_page_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def share_in_page_cache(path: Path) -> float:
    # A private mapping, since ctypes takes the address only of what may be written.
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as mapping:
        pages = (ctypes.c_ubyte * -(-len(mapping) // mmap.PAGESIZE))()
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(mapping)))
        if ctypes.CDLL(None).mincore(address, ctypes.c_size_t(len(mapping)), pages) != 0:
            raise SystemExit(f"cannot tell how much of {path} is in the page cache")
    return statistics.fmean(page & 1 for page in bytes(pages))


def direct_read_rate(path: Path) -> float:
    """In MiB a second."""
    blocks = path.stat().st_size // MIB
    places = random.Random(1).sample(range(blocks), min(blocks, 2048))
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECT)

    def read(reader: int) -> int:
        with mmap.mmap(-1, MIB) as aligned:
            return sum(os.preadv(descriptor, [aligned], at * MIB) for at in places[reader::READERS])

    try:
        start = time.monotonic()
        with ThreadPoolExecutor(READERS) as readers:
            return sum(readers.map(read, range(READERS))) / MIB / (time.monotonic() - start)
    finally:
        os.close(descriptor)


def peak_mib(server: Server) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def expert_cells(before: Json | None, after: Json | None) -> list[str]:
    """The hit rate, read rate and waiting of what happened between two readings of /status."""
    if before is None or after is None:
        return ["", "", ""]
    hits, misses, read_bytes, seconds, waited = (
        after[name] - before[name]
        for name in ("hits", "misses", "read_bytes", "read_seconds", "wait_seconds")
    )
    rate = f"{read_bytes / MIB / seconds:.0f}" if seconds else ""
    return [f"{hits / (hits + misses):.1%}", rate, f"{waited:.2f}"]


def measure_budgets(model: Path, threads: int, tokens: int) -> None:
    file_mib = model.stat().st_size / MIB
    print(f"{model.name}: {file_mib:.0f} MiB; direct reads {direct_read_rate(model):.0f} MiB/s\n")
    command: list[Argument] = [CAIRN, "serve", "-m", model, "-t", threads, "-ngl", 0, "-c", 2048]
    command += ["--spec-type", "none"]
    rows = [["budget, MiB", "same bits", "peak, MiB", "of budget", "page cache", "prompt t/s"]]
    rows[0] += ["decode t/s", "hit rate", "read, MiB/s", "waited, s"]
    truth = None
    faults = []
    for budget in (None, *(round(share * file_mib) for share in BUDGET_SHARES)):
        drop_from_page_cache(model)
        flags: list[Argument] = [] if budget is None else ["--memory-budget", budget]
        with serving(command + flags) as server:
            warm_up = post(server, "/completion", completion(1, 512, tokens) | {"n_probs": 5})
            before = server.get("/status")["experts"]
            timed = post(server, "/completion", completion(2, 1, tokens) | {"n_probs": 5})
            after = server.get("/status")["experts"]
            peak = peak_mib(server)
        answers = [reply["completion_probabilities"] for reply in (warm_up, timed)]
        truth = truth or answers
        if answers != truth:
            faults.append(f"a budget of {budget} MiB changed an answer")
        if budget and after is None:
            faults.append(f"a budget of {budget} MiB streamed no experts")
        if budget and peak > MOST_OF_BUDGET * budget:
            faults.append(f"a budget of {budget} MiB had a peak of {peak:.0f}")
        rows.append(
            [
                str(budget or "resident"),
                "yes" if answers == truth else "NO",
                f"{peak:.0f}",
                f"{peak / budget:.1%}" if budget else "",
                f"{share_in_page_cache(model):.1%}",
                f"{warm_up['timings']['prompt_per_second']:.1f}",
                f"{timed['timings']['predicted_per_second']:.1f}",
                *expert_cells(before, after),
            ]
        )
    print(table(rows), end="\n\n", flush=True)
    if faults:
        raise SystemExit("; ".join(faults))


def split_traces(seed: int) -> dict[str, Trace]:
    records = map(json.loads, trace_lines(seed, REPLAY_SCALE, GENERATED_CHARACTERS_PER_TOKEN))
    return {
        "replay": [(record["route"], record["body"]) for record in records],
        "decode": [("/completion", completion(16 * seed + n, 16, 96)) for n in range(16)],
    }


def split_budget(flags: list[Argument]) -> tuple[int, int]:
    """A budget with room for one context and half of the experts, and those bytes."""
    plan = output_of(CAIRN, "inspect", *flags, "--expert-cache", "1T")
    size = {name: int(n) for name, n in re.findall(r"^\| ([\w, ]+?) +\| +(\d+) \|", plan, re.M)}
    experts = size["for experts"] // 2
    others = size["in all"] - size["for cache"] - size["for experts"]
    return others + size["peak, at most"] + experts, experts


def run_trace(command: list[Argument], trace: Trace) -> tuple[float, Json]:
    """Its seconds, and /status afterwards."""
    with serving(command) as server:
        start = time.monotonic()
        for route, body in trace:
            post(server, route, body)
        seconds = time.monotonic() - start
        status: Json = server.get("/status")
    if status["experts"] is None:
        raise SystemExit("the budget holds all the experts; give a model with larger ones")
    return seconds, status


def measure_split(model: Path, threads: int, rounds: int, seed: int) -> None:
    flags: list[Argument] = ["-m", model, "-t", threads, "-ngl", 0, "-c", SPLIT_CONTEXT, "-np", 1]
    flags += ["--fit", "off"]
    budget, most = split_budget(flags)
    command: list[Argument] = [CAIRN, "serve", *flags, "--memory-budget", f"{budget}B"]
    command += ["--spec-type", "none", "--no-idle-prefill"]
    splits = {"adaptive": "auto"}
    splits |= {f"{part * most / MIB:.1f} MiB": f"{int(part * most)}B" for part in PINNED_SHARES}
    for name, trace in split_traces(seed).items():
        runs: dict[str, list[tuple[float, Json]]] = {split: [] for split in splits}
        for _ in range(rounds):
            for split, size in splits.items():
                runs[split].append(run_trace([*command, "--expert-cache", size], trace))
        medians = {split: statistics.median(run[0] for run in runs[split]) for split in splits}
        best = min(seconds for split, seconds in medians.items() if split != "adaptive")
        rows = [[name, "seconds", "range", "over best pinned", "hit rate", "prefilled"]]
        rows[0] += ["experts at the end, MiB"]
        for split, seconds in medians.items():
            times = [run[0] for run in runs[split]]
            status = runs[split][-1][1]
            rows.append(
                [
                    split,
                    f"{seconds:.2f}",
                    f"{min(times):.2f}-{max(times):.2f}",
                    f"{seconds / best - 1:+.1%}",
                    f"{status['experts']['hit_rate']:.1%}",
                    str(status["metrics"]["prompt_tokens"]),
                    f"{status['experts']['bytes'] / MIB:.1f}",
                ]
            )
        print(table(rows), end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--part", choices=["budgets", "split"], help="default: both")
    parser.add_argument("--model", type=Path, help="for budgets (default: generated from --shape)")
    parser.add_argument("--shape", default="qwen3.8-flash-next-4l")
    parser.add_argument("--tokens", type=int, default=128, help="in each answer of budgets")
    parser.add_argument("--split-model", type=Path, help="default: tiny-many-experts in F32")
    parser.add_argument("--rounds", type=int, default=3, help="of split")
    parser.add_argument("--seed", type=int, default=1, help="of split's traces")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    if min(options.tokens, options.rounds, options.threads) < 1:
        parser.error("--tokens, --rounds and --threads must be at least 1")
    if options.part != "split":
        model = options.model or generated(options.shape, "Q4_K_M")
        measure_budgets(model, options.threads, options.tokens)
    if options.part != "budgets":
        small = options.split_model or generated("tiny-many-experts", "F32")
        measure_split(small, options.threads, options.rounds, options.seed)


if __name__ == "__main__":
    main()
