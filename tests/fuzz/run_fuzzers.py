"""Runs fuzz targets one after another, each for a number of CPU seconds."""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

MEMORY_LIMIT_MIB = 2048
ALLOCATION_LIMIT_MIB = 512
HANG_SECONDS = 60
ENVIRONMENT = {"GGML_DISABLE_VULKAN": "1", "CUDA_VISIBLE_DEVICES": "-1"}
# File targets write each input to a temporary file.
if os.access("/dev/shm", os.W_OK):
    ENVIRONMENT["TMPDIR"] = "/dev/shm"


def ask(fuzzer: Path, *arguments: str) -> str:
    return subprocess.check_output([fuzzer, *arguments], text=True, env=ENVIRONMENT | os.environ)


def cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = fields[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def run_for(command: list[str], seconds: float, log: Path) -> tuple[int, float]:
    """Returns the exit status and the CPU time used. libFuzzer's own limit is wall time."""
    used = 0.0
    with (
        log.open("w") as output,
        subprocess.Popen(
            command, stdout=output, stderr=output, env=ENVIRONMENT | os.environ
        ) as process,
    ):
        while process.poll() is None and used < seconds:
            time.sleep(0.25)
            used = cpu_seconds(process.pid)
        process.send_signal(signal.SIGUSR1)  # Asks libFuzzer to finish its input and report.
    return process.returncode, used


def last_figure(pattern: str, log: str) -> str:
    return ["?", *re.findall(pattern, log)][-1]


def fuzz(fuzzer: Path, target: str, folder: Path, seconds: float) -> bool:
    """Prints one line of results, and returns whether the run was clean."""
    max_bytes = int(ask(fuzzer, f"--target={target}", f"--prepare={folder}"))
    command = [
        str(fuzzer),
        f"--target={target}",
        f"-max_len={max_bytes}",
        f"-timeout={HANG_SECONDS}",
        f"-rss_limit_mb={MEMORY_LIMIT_MIB}",
        f"-malloc_limit_mb={ALLOCATION_LIMIT_MIB}",
        f"-artifact_prefix={folder}/",
        "-print_final_stats=1",
        "-print_funcs=0",
        str(folder / "corpus"),
    ]
    if (folder / "dictionary").stat().st_size > 0:
        command.append(f"-dict={folder}/dictionary")
    status, used = run_for(command, seconds, folder / "log")
    log = (folder / "log").read_text(errors="replace")
    clean = status == 0 and "runtime error:" not in log
    executions = last_figure(r"number_of_executed_units: +(\d+)", log)
    edges = last_figure(r" cov: (\d+)", log)
    verdict = "clean" if clean else f"FINDING: see {folder / 'log'}"
    print(f"{target:<20}{executions:>12}{edges:>8}{used:>8.0f}  {verdict}", flush=True)
    return clean


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help="default: all")
    parser.add_argument("--seconds", type=float, default=300, help="CPU time for each target")
    parser.add_argument("--fuzzer", type=Path, default=Path("build/asan/tests/fuzzer"))
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"), help="for corpora")
    options = parser.parse_args()
    fuzzer = options.fuzzer.absolute()
    known = ask(fuzzer, "--list").split()
    for target in options.targets:
        if target not in known:
            parser.error(f"there is no target {target}; choose from {', '.join(known)}")
    print(f"{'target':<20}{'executions':>12}{'edges':>8}{'CPU s':>8}", flush=True)
    clean = [
        fuzz(fuzzer, target, options.folder / target, options.seconds)
        for target in options.targets or known
    ]
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
