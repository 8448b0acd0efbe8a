"""Runs speed tests in Cairn or a peer."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"
CAIRN = BUILD / "bin" / "cairn"
SWEEP_STEP = 512

Argument = str | int | Path


@dataclass(frozen=True)
class Workload:
    """Reading `prompt` tokens and generating `generated`, each after `depth` tokens."""

    model: Path
    threads: int
    prompt: int
    generated: int
    depth: int

    def tests(self) -> list[str]:
        sizes = (("pp", self.prompt), ("tg", self.generated))
        suffix = f" @ d{self.depth}" if self.depth else ""
        return [f"{kind}{size}{suffix}" for kind, size in sizes if size]


@dataclass(frozen=True)
class Program:
    """One benchmark command with one cache type and one choice of other flags."""

    name: str
    command: tuple[Argument, ...]
    cache: str
    flags: str = ""

    def run(self, work: Workload) -> tuple[list[float], str]:
        """Tokens a second in each of the workload's tests, and the program's version."""
        common: list[Argument] = ["-m", work.model, "-t", work.threads]
        common += ["-ctk", self.cache, "-ctv", self.cache]
        if self.name == "ik_llama.cpp" and work.depth:
            return self.sweep(work, common), ""
        sizes: list[Argument] = ["-p", work.prompt, "-n", work.generated]
        sizes += ["-d", work.depth] if work.depth else []
        flags = self.flags.split()
        rows = json.loads(output_of(*self.command, *common, *sizes, *flags, "-r", 2, "-o", "json"))
        first = rows[0]
        version = first.get("build_commit") or f"on {first['cpu_info']}, {first['backends']}"
        return [row["avg_ts"] for row in rows], version

    def sweep(self, work: Workload, common: list[Argument]) -> list[float]:
        """ik's llama-bench cannot read a prompt at a depth, but the sweep beside it can."""
        if work.depth % SWEEP_STEP or work.prompt not in (0, SWEEP_STEP):
            raise SystemExit(f"for ik_llama.cpp, depth and prompt go in steps of {SWEEP_STEP}")
        switches = [flag for flag in ("-rtr", "-thp") if f"{flag} 1" in self.flags]
        output = output_of(
            Path(str(self.command[0])).with_name("llama-sweep-bench"),
            *(*common, *switches, "-c", work.depth + SWEEP_STEP, "-n", max(work.generated, 1)),
            *("--output-format", "jsonl"),
            with_log=True,
        )
        rows = [json.loads(line) for line in output.splitlines() if line.startswith('{"n_kv_max"')]
        speeds = ((work.prompt, rows[-1]["speed_pp"]), (work.generated, rows[-1]["speed_tg"]))
        return [speed for size, speed in speeds if size]


def cairn(cache: str, instruction_set: str | None) -> Program:
    # Without a long context, KVarN's tail would cover a short test and leave nothing compressed.
    isa = ("--cpu-isa", instruction_set) if instruction_set else ()
    return Program("Cairn", (CAIRN, "bench", "-c", 4096, *isa), cache)


def llama_cpp(binary: str, cache: str, choices: list[str] | None) -> list[Program]:
    # A quantised cache needs flash attention.
    usual = ["-fa 0", "-fa 1"] if cache == "f16" else ["-fa 1"]
    return [Program("llama.cpp", (binary,), cache, flags) for flags in choices or usual]


def ik_llama_cpp(binary: str, cache: str, choices: list[str] | None) -> list[Program]:
    usual = ["-rtr 0", "-rtr 1", "-rtr 0 -thp 1", "-rtr 1 -thp 1"]
    return [Program("ik_llama.cpp", (binary,), cache, flags) for flags in choices or usual]


def output_of(*command: Argument, with_log: bool = False, text: str = "") -> str:
    """What the command prints, given `text`. Exits with its complaint if it fails."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, input=text, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise SystemExit(f"cannot run {words[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
    return done.stdout + done.stderr if with_log else done.stdout


def table(rows: list[list[str]], text_columns: int = 1) -> str:
    """Markdown, with the first row as the heading and the later columns aligned right."""
    rule = "|" + "---|" * text_columns + "--:|" * (len(rows[0]) - text_columns)
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], rule, *lines[1:]])
