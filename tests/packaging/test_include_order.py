"""The build's check that a folder includes only what comes before it."""

import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


def check(source, path, header):
    (source / path).parent.mkdir(parents=True)
    (source / path).write_text(f"#pragma once\n#include <vector>\n#include {header}\n")
    settings = [f"-DSOURCE={source}", "-DFOLDERS=base,kv,cli"]
    command = [CHECKOUT / ".env/build/bin/cmake", *settings, "-P", "cmake/check_includes.cmake"]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("path", "header"),
    [("kv/a.h", '"base/b.h"'), ("kv/a.cc", '"kv/a.h"'), ("base/a.cc", "<sys/mman.h>")],
)
def test_an_include_in_order_passes(tmp_path, path, header):
    assert check(tmp_path, path, header).returncode == 0


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("kv/a.h", '"cli/b.h"'),
        ("base/deep/a.cc", "<kv/b.h>"),
        ("kv/a.cc", '"../cli/b.h"'),
        ("cli/a.cc", "<unistd.h>"),
        ("kv/a.h", "<sys/stat.h>"),
    ],
)
def test_a_later_folder_or_a_system_header_fails_by_name(tmp_path, path, header):
    result = check(tmp_path, path, header)
    assert result.returncode == 1
    assert f"{path}: #include {header}" in result.stderr
