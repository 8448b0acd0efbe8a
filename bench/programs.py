"""Runs one speed test in Cairn or a peer."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"


@dataclass(frozen=True)
class Test:
    """Reading `prompt` tokens or generating `generated`, after `depth` tokens."""

    prompt: int = 0
    generated: int = 0
    depth: int = 0

    def __str__(self) -> str:
        name = f"pp{self.prompt}" if self.prompt else f"tg{self.generated}"
        return f"{name} @ d{self.depth}" if self.depth else name


@dataclass(frozen=True)
class Program:
    """One benchmark command with one choice of flags."""

    name: str
    command: tuple[str, ...]
    flags: str = ""


@dataclass(frozen=True)
class Result:
    tokens_per_second: float
    version: str


def cairn(flags: str = "") -> Program:
    return Program("Cairn", (str(BUILD / "bin" / "cairn"), "bench"), flags)


def llama_cpp(binary: str) -> list[Program]:
    return [Program("llama.cpp", (binary,), flags) for flags in ("-fa 0", "-fa 1")]


def ik_llama_cpp(binary: str) -> list[Program]:
    choices = ("-rtr 0", "-rtr 1", "-rtr 0 -thp 1", "-rtr 1 -thp 1")
    return [Program("ik_llama.cpp", (binary,), flags) for flags in choices]


def output_of(*command: str | Path) -> str:
    """What the command prints. Exits with its complaint if it fails."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise SystemExit(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def run_tests(program: Program, model: Path, threads: int, tests: list[Test]) -> list[Result]:
    """Runs tests of one depth, prompts first, in one process."""
    prompts = ",".join(str(test.prompt) for test in tests if test.prompt) or "0"
    generations = ",".join(str(test.generated) for test in tests if test.generated) or "0"
    output = output_of(
        *program.command,
        *("-m", model, "-t", str(threads), "-p", prompts, "-n", generations, "-r", "2"),
        *("-o", "json", *program.flags.split()),
    )
    rows = json.loads(output)
    return [Result(row["avg_ts"], version_in(row)) for row in rows]


def version_in(row: dict[str, str]) -> str:
    """A peer's commit; for Cairn, also what it ran on."""
    if "build_commit" in row:
        return row["build_commit"]
    return f"{row['build_version']} on {row['cpu_info']}, {row['backends']}"
