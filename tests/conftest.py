"""Fixtures for the black-box tests, which run the built programs as a user would."""

import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(__file__).resolve().parent.parent / "build"
CAIRN = BUILD / "bin" / "cairn"


def clean_environment(extra=None):
    """This process's environment without the variables that stand in for flags."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
    return kept | {name: str(value) for name, value in (extra or {}).items()}


@pytest.fixture(scope="session")
def cairn():
    """Runs `cairn ARGUMENTS...` to its end, with `env` added to the environment."""

    def run(*arguments, env=None, input="", timeout=120):
        return subprocess.run(
            [CAIRN, *map(str, arguments)],
            env=clean_environment(env),
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    return run
