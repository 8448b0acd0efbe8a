"""Output that cannot be written is an error, so that a script does not go on without it."""

import subprocess

import pytest
from conftest import CAIRN, clean_environment


@pytest.mark.parametrize("arguments", ["--version", "--help", "pull --help"])
def test_a_full_disk_fails_the_command(arguments):
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [CAIRN, *arguments.split()],
            env=clean_environment(None),
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert result.returncode == 1
    assert "cannot write the output" in result.stderr
