"""What `make package` and `make install` leave, as someone with no checkout runs it."""

import re
import subprocess
import tarfile
from pathlib import Path

import pytest
from running_server import RunningServer

pytestmark = pytest.mark.unsanitized

CHECKOUT = Path(__file__).resolve().parents[2]
TOOLS = CHECKOUT / ".env" / "build" / "bin"
C_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv))(-[\d.]+)?\.so.*")


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """The unpacked folder. It skips the compression, which takes over a minute."""
    packed = tmp_path_factory.mktemp("packed")
    configuration = CHECKOUT / "build" / "CPackConfig.cmake"
    command = [TOOLS / "cpack", "--config", configuration, "-G", "TAR", "-B", packed]
    subprocess.run(command, check=True)
    (path,) = packed.glob("cairn-*-linux-*.tar")
    parent = tmp_path_factory.mktemp("another folder")
    with tarfile.open(path) as archive:
        archive.extractall(parent, filter="data")
    return parent / path.stem


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_it_serves_with_an_empty_environment_and_loads_only_its_own_code(
    package, generated_model, server, tmp_path, monkeypatch
):
    monkeypatch.chdir("/")
    # The flag leaves the machine's GPU drivers unloaded, as no variable may.
    flags = ["-m", generated_model(), "--port", "0", "-t", "1", "--device", "none"]
    moved = RunningServer([package / "bin" / "cairn", "serve", *flags], {}, tmp_path / "log")
    try:
        body = {"prompt": "A cairn", "n_predict": 8, "n_probs": 3, "temperature": 0}
        answers = [each.ok("/completion", body) for each in (moved, server)]
        maps = Path(f"/proc/{moved.process.pid}/maps").read_text()
    finally:
        moved.stop()
    assert answers[0]["completion_probabilities"] == answers[1]["completion_probabilities"] != []
    mapped = {Path(path) for path in re.findall(r" (/.*)", maps)}
    assert package / "lib" / "cairn" / "libllama.so.0" in mapped
    others = {path for path in mapped - {generated_model()} if not path.is_relative_to(package)}
    assert [path for path in others if not C_LIBRARY.fullmatch(path.name)] == []
    assert [path for path in others if path.is_relative_to(CHECKOUT)] == []


def test_no_file_names_the_build_environment(package):
    # A library that searched it would load whatever anyone put there on another machine.
    assert [path.name for path in files_in(package / "lib") if b"/.env/" in path.read_bytes()] == []
    assert (package / "bin" / "cairn").read_bytes().count(bytes(CHECKOUT) + b"/") == 0


def test_the_manuals_links_lead_to_its_own_files(package):
    targets = [
        page.parent / link
        for page in (package / "share" / "doc" / "cairn").rglob("*.md")
        if "licences" not in page.parts
        for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())
    ]
    assert len(targets) > 100
    assert [target for target in targets if not target.exists()] == []


def test_it_is_small_and_has_no_mkl(package):
    assert list(package.rglob("*mkl*")) == []
    assert sum(path.stat().st_size for path in files_in(package)) < 110 * 2**20


def test_each_library_has_its_licence(package):
    licences = package / "share" / "doc" / "cairn" / "licences"
    notice = (licences / "NOTICE").read_text()
    owners = dict(re.findall(r"^(\S+): conda-forge's (\S+)", notice, re.MULTILINE))
    libraries = {path.name for path in (package / "lib" / "cairn").iterdir()}
    assert libraries - owners.keys() == {"libggml-blas.so.0"}
    assert [name for name in owners.values() if not files_in(licences / name)] == []


@pytest.mark.parametrize(
    ("shell", "path"),
    [
        ("bash", "bash-completion/completions/cairn"),
        ("zsh", "zsh/site-functions/_cairn"),
        ("fish", "fish/vendor_completions.d/cairn.fish"),
    ],
)
def test_each_shells_completions_are_where_it_looks(package, cairn, shell, path):
    assert (package / "share" / path).read_text() == cairn("completions", shell).stdout != ""


def test_an_install_has_the_packages_files(package, tmp_path):
    command = [TOOLS / "cmake", "--install", CHECKOUT / "build", "--prefix", "/opt/cairn"]
    subprocess.run(command, env={"DESTDIR": tmp_path, "PATH": "/usr/bin:/bin"}, check=True)
    prefix = tmp_path / "opt" / "cairn"
    installed, packed = (
        {path.relative_to(root) for path in files_in(root)} for root in (prefix, package)
    )
    assert installed == packed and Path("lib/systemd/system/cairn.service") in installed
    assert subprocess.run([prefix / "bin" / "cairn", "--version"], env={}).returncode == 0
