"""Damaged model files go through the real commands, under caps on memory and CPU time.

DAMAGED_MODELS sets how many. A failure's seed is the FIRST of `damage_models FOLDER FIRST 1`.
"""

import collections
import os
import re
import resource
import subprocess

import pytest
from conftest import BUILD, CAIRN, clean_environment

COUNT = int(os.environ.get("DAMAGED_MODELS", "100"))
BUDGET_MIB = 256
DATA_LIMIT_MIB = 1024
CPU_SECONDS = 20
# For a process that waits for ever. It leaves room for a loaded machine.
WALL_SECONDS = 300
# Long enough to seal a KVarN record and to leave a window.
PROMPT = "the cairn on the hill, é 😀\n" * 12
# What the C++ library or the system says when Cairn has no words of its own.
UNEXPLAINED = re.compile(r"out of memory;|system refused|std::|_M_|::at\b|basic_string|bad_\w+")


def command_for(seed, path, target):
    chat = ["chat", "-p", PROMPT, "-n", 6, "--seed", 1]
    if target:
        return [*chat, "-m", target, "--spec-draft-model", path]
    return [
        [*chat, "-m", path],
        [*chat, "-m", path, "-ctk", "kvarn4", "-ctv", "kvarn4"],
        [*chat, "-m", path, "-ctk", "q8_0", "-ctv", "q4_1"],
        [*chat, "-m", path],
        ["inspect", "-m", path],
    ][seed % 5]


def apply_caps():
    resource.setrlimit(resource.RLIMIT_DATA, (DATA_LIMIT_MIB << 20, DATA_LIMIT_MIB << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def run_capped(arguments):
    """Returns "ran", "refused", or what went wrong."""
    result = subprocess.run(
        [CAIRN, *map(str, arguments), "-t", "1", "--memory-budget", f"{BUDGET_MIB}M"],
        env=clean_environment({"GGML_NO_BACKTRACE": 1}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=apply_caps,
        timeout=WALL_SECONDS,
    )
    log = result.stderr.decode(errors="replace")
    errors = [line for line in log.splitlines() if line.startswith("error: ")]
    if result.returncode == 0:
        return "ran"
    if result.returncode == 1 and errors and not UNEXPLAINED.search(errors[0]):
        return "refused"
    return f"status {result.returncode}: {log[-300:]}"


@pytest.mark.unsanitized
def test_a_damaged_model_runs_or_is_refused_in_words(tmp_path):
    listing = subprocess.check_output(
        [BUILD / "tests" / "damage_models", tmp_path, "0", str(COUNT)], text=True
    )
    outcomes = collections.Counter()
    failures = []
    for line in listing.splitlines():
        seed, sample, target = line.split("\t")
        outcome = run_capped(command_for(int(seed), tmp_path / f"{seed}.gguf", target))
        outcomes[outcome] += 1
        if outcome not in ("ran", "refused"):
            failures.append(f"seed {seed} ({sample}): {outcome}")
    print(f"{outcomes['ran']} ran, {outcomes['refused']} were refused, {len(failures)} failed")
    assert not failures, "\n".join(failures)
    # Otherwise the damage would be too slight to matter, or too heavy to get past the reader.
    assert min(outcomes["ran"], outcomes["refused"]) >= COUNT // 5
