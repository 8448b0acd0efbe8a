"""The archive of `make gpu-check`, as someone with no checkout runs it."""

import re
import subprocess
import tarfile
from pathlib import Path

import pytest

ARCHIVE = Path(__file__).resolve().parents[2] / "build" / "cairn-gpu-check.tar.gz"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    parent = tmp_path_factory.mktemp("another folder")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(parent, filter="data")
    return parent / "cairn-gpu-check"


@pytest.fixture(scope="module")
def check(folder, lavapipe):
    driver = {name: str(value) for name, value in lavapipe.items() if value is not None}

    def run(*arguments, env=driver):
        return subprocess.run(
            [folder / "gpu-check", *arguments], env=env, cwd="/", capture_output=True, text=True
        )

    return run


def test_the_archive_is_small_and_brings_its_libraries_and_their_licences(folder):
    assert ARCHIVE.stat().st_size < 40 * 2**20
    listing = subprocess.check_output(
        [folder / "bin" / "gpu_check"],
        env={"LD_TRACE_LOADED_OBJECTS": "1", "LD_LIBRARY_PATH": folder / "loader"},
        text=True,
    )
    found = dict(re.findall(r"(lib[\w+-]+)\.so\S* => (.*)", listing))
    own = {name for name, path in found.items() if path.startswith(str(folder))}
    assert found.keys() - own <= {"libc", "libm", "libdl", "libpthread", "librt"}
    assert "libggml-vulkan" in own and not own & {"libllama", "libggml", "libmkl_rt", "libcurl"}
    notice = (folder / "licences" / "NOTICE").read_text()
    assert [name for name in own if f"{name}.so" not in notice] == []


def test_lavapipe_agrees_and_is_timed(check):
    result = check("--quick")
    assert result.returncode == 0, result.stdout + result.stderr
    agreeing = re.findall(r"^(\w+) +(?:f16|kvarn4) .* ok$", result.stdout, re.MULTILINE)
    assert agreeing == ["dense", "hybrid", "experts", "windows"]
    for test in ("prefill of", "decode at depth 512", "fan-out of"):
        rates = re.search(rf"^{test}.*/s +(\S+) +(\S+)", result.stdout, re.MULTILINE).groups()
        assert min(map(float, rates)) > 0
    assert "software device" in result.stdout and "32768, is not tested" in result.stdout


def test_disagreement_fails_the_check(check):
    result = check("--quick", "--limit", "0")
    assert result.returncode == 1 and "Vulkan0 DISAGREES" in result.stdout


def test_a_missing_driver_is_named(check):
    result = check(env={"VK_DRIVER_FILES": "/missing.json"})
    assert result.returncode == 2 and "no GPU was found" in result.stderr
