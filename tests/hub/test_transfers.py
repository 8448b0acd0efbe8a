"""Downloads arrive whole or not at all, whatever the network, the hub or the disk does."""

import fcntl
import gzip
import json
import os
import pty
import random
import resource
import shutil
import signal
import ssl
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from mock_hub import MockHub, cut_after, describe, hub_fixture, pull_fixture, status  # noqa: F401

CAIRN = Path(__file__).resolve().parents[2] / "build" / "bin" / "cairn"
WEIGHTS = random.Random(1).randbytes(3 << 20)
REPO = "acme/tiny"


@pytest.fixture(autouse=True)
def publish(hub):
    hub.repositories[REPO] = {"tiny-Q8_0.gguf": WEIGHTS}


def start_pull(pull, **options):
    env = {name: str(value) for name, value in pull.env.items()}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen([CAIRN, "pull", REPO], env=env, text=True, **options)


def ranges(hub):
    return [request.range for request in hub.requests if "/resolve/" in request.path]


def listing_of(*entries):
    return lambda handler: handler.reply(200, json.dumps(entries).encode())


def test_a_dropped_connection_resumes(hub, pull):
    hub.file_faults = [cut_after(1000)] * 6
    assert pull.path(REPO).read_bytes() == WEIGHTS
    assert ranges(hub) == [None, *(f"bytes={n}000-" for n in range(1, 7))]


@pytest.mark.parametrize("damaged", [False, True])
def test_a_later_run_resumes_and_checks_what_it_finds(hub, pull, damaged):
    hub.file_faults = [cut_after(1000), status(404)]
    assert "404" in pull.error(REPO)
    assert not list(pull.cache.rglob("*.gguf"))
    if damaged:
        next(pull.cache.rglob("*.part")).write_bytes(bytes(1000))
    hub.requests.clear()
    assert pull.path(REPO).read_bytes() == WEIGHTS
    assert ranges(hub) == (["bytes=1000-", None] if damaged else ["bytes=1000-"])
    assert not list(pull.cache.rglob("*.part"))


@pytest.mark.parametrize("fault", [lambda handler: handler.reply(200, WEIGHTS), status(416)])
def test_a_server_without_ranges_starts_over(hub, pull, fault):
    hub.file_faults = [cut_after(1000), fault]
    assert pull.path(REPO).read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("body", "cause"),
    [(WEIGHTS[::-1], "checksum"), (WEIGHTS + b"!", "other bytes")],
    ids=["changed", "longer"],
)
def test_wrong_bytes_are_discarded(hub, pull, body, cause):
    hub.file_faults = [lambda handler: handler.reply(200, body)]
    assert cause in pull.error(REPO)
    assert all(path.stat().st_size == 0 for path in pull.cache.rglob("*") if path.is_file())
    assert pull.path(REPO).read_bytes() == WEIGHTS


def test_a_busy_hub_is_tried_again(hub, pull):
    hub.listing_faults = [status(503)]
    hub.file_faults = [status(429, Retry_After=1)]
    result = pull.run(REPO)
    assert result.returncode == 0
    assert "HTTP 429; trying again in 1 s" in result.stderr


def test_only_a_limit_that_is_used_up_sets_the_wait(hub, pull):
    hub.listing_faults = [status(429, RateLimit='"api";r=7;t=600')]
    hub.file_faults = [status(429, RateLimit='"resolvers";r=0;t=0')]
    notes = pull.run(REPO).stderr
    assert f"note: {REPO}: HTTP 429; trying again in 0 s" in notes
    assert f"Q8_0.gguf of {REPO}: HTTP 429; trying again in 1 s" in notes


def test_a_silent_connection_is_given_up_and_resumed(hub, pull):
    def fall_silent(handler):
        handler.connection.recv(1)  # Returns when the client hangs up.

    hub.file_faults = [cut_after(1000), fall_silent]
    assert pull.path(REPO, HF_HUB_DOWNLOAD_TIMEOUT=1).read_bytes() == WEIGHTS
    assert ranges(hub)[:3] == [None, "bytes=1000-", "bytes=1000-"]


def test_a_range_that_starts_elsewhere_is_not_appended(hub, pull):
    extent = {"Content-Range": f"bytes 512-{len(WEIGHTS) - 1}/{len(WEIGHTS)}"}
    hub.file_faults = [cut_after(1000), lambda handler: handler.reply(206, WEIGHTS[512:], extent)]
    assert "other bytes" in pull.error(REPO)
    assert pull.path(REPO).read_bytes() == WEIGHTS


def test_what_a_proxy_compresses_unasked_is_decoded(hub, pull):
    asked = []

    def compress(handler):
        asked.append(handler.headers["Accept-Encoding"])
        handler.reply(200, gzip.compress(WEIGHTS, 1), {"Content-Encoding": "gzip"})

    hub.file_faults = [compress]
    assert pull.path(REPO).read_bytes() == WEIGHTS
    assert asked == ["identity"]


def test_a_page_of_the_listing_that_fails_is_asked_for_again(hub, pull):
    hub.repositories[REPO] = {f"{n}.txt": b"" for n in range(4)} | hub.repositories[REPO]

    def whole(handler):
        handler.send_listing(urlsplit(handler.path))

    hub.listing_faults = [whole, lambda handler: handler.reply(200, b"[{}]", cut_after=2)]
    assert pull.path(REPO).read_bytes() == WEIGHTS
    assert len(hub.requests) == 4


def test_a_warning_of_the_hub_is_shown_once_as_text(hub, pull):
    warning = {"X-HF-Warning": "old; upgrade \x1b[2J"}
    hub.file_faults = [
        lambda handler: handler.reply(503, headers=warning),
        lambda handler: handler.reply(200, WEIGHTS, warning),
    ]
    assert pull.run(REPO).stderr.count('the hub warns: "old; upgrade \\x1b[2J"') == 1


def test_the_official_client_reads_the_mock_alike(hub, pull, tmp_path):
    hub.repositories[REPO] |= {f"{n}.txt": b"%d" % n for n in range(5)}
    script = f"""if True:
        import huggingface_hub as hf
        for file in hf.list_repo_tree({REPO!r}, recursive=True):
            if getattr(file, "lfs", None):
                print(file.lfs.sha256, hf.hf_hub_url({REPO!r}, file.path))
    """
    env = {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path, "HF_HUB_DISABLE_TELEMETRY": "1"}
    checksum, url = subprocess.check_output([sys.executable, "-c", script], env=env).split()
    pages = [request.path for request in hub.requests]
    hub.requests.clear()
    assert pull.path(REPO).resolve().name == checksum.decode()
    assert len(pages) == 3
    assert [request.path for request in hub.requests] == [*pages, urlsplit(url.decode()).path]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (status(401), "if the repository is private, set HF_TOKEN"),
        (status(403, X_Error_Code="GatedRepo"), "accept its terms"),
        (status(404, X_Error_Message="Gone \x1b[2J"), '"Gone \\x1b[2J"'),
        (status(429, Retry_After=600), "try again in 600 s"),
        (status(429, RateLimit='"api"; r=0; t=600'), "try again in 601 s"),
        (status(404, X_Error_Code="RepoNotFound"), "check the name"),
        (status(200), "did not answer with a list"),
        (listing_of(describe("a.gguf", b"a") | {"lfs": {"oid": "../a", "size": 1}}), "no checksum"),
    ],
)
def test_a_refusal_names_its_remedy_without_retries(hub, pull, fault, cause):
    hub.listing_faults = [fault]
    assert cause in pull.error(REPO)
    assert len(hub.requests) == 1


def test_endless_redirects_end(hub, pull):
    hub.listing_faults = [
        lambda handler: handler.reply(307, headers={"Location": handler.path})
    ] * 99
    assert "redirects more than" in pull.error(REPO)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "CURL_CA_BUNDLE"])
def test_tls_trusts_only_the_named_certificates(hub, pull, tmp_path, variable):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    subprocess.run(
        [Path(sys.prefix) / "bin" / "openssl", "req", "-x509", "-newkey", "ed25519", "-nodes"]
        + ["-subj", "/CN=mock", "-addext", "subjectAltName=IP:127.0.0.1"]
        + ["-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with MockHub(tls) as secure:
        secure.repositories = hub.repositories
        pull.env |= {"HF_ENDPOINT": secure.url, "SSL_CERT_FILE": "", "CURL_CA_BUNDLE": ""}
        assert "certificates to trust" in pull.error(REPO)
        pull.env[variable] = certificate
        secure.file_faults = [status(302, Location=hub.url)]
        assert "not encrypted" in pull.error(REPO)
        assert pull.path(REPO).read_bytes() == WEIGHTS
    assert not hub.requests


def test_a_second_pull_waits_for_the_first(hub, pull):
    downloading, second_waits = threading.Event(), threading.Event()

    def hold(handler):
        downloading.set()
        second_waits.wait(30)
        handler.send_file()

    hub.file_faults = [hold]
    with start_pull(pull) as first:
        assert downloading.wait(30)
        with start_pull(pull) as second:
            notice = second.stderr.readline()
            second_waits.set()
            paths = {first.communicate()[0], second.communicate()[0]}
    assert "waiting for another process" in notice
    assert [Path(path.strip()).read_bytes() for path in paths] == [WEIGHTS]
    assert len(hub.downloads()) == 1


def test_a_pull_that_waited_for_a_removal_takes_a_new_lock(hub, pull):
    folder = pull.cache / "models" / REPO
    folder.mkdir(parents=True)
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = start_pull(pull)
        notice = process.stderr.readline()
        shutil.rmtree(folder)
    assert Path(process.communicate()[0].strip()).read_bytes() == WEIGHTS
    assert "waiting for another process" in notice
    assert (folder / ".lock").exists()


def test_a_disk_without_room_is_named_before_downloading(hub, pull):
    vast = describe("a.gguf", b"a")
    vast["lfs"]["size"] = 2**60
    hub.listing_faults = [listing_of(vast)]
    assert "the disk is too full" in pull.error(REPO)
    assert not hub.downloads()


def test_a_disk_that_fills_is_named_and_the_part_is_kept(hub, pull):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    with start_pull(pull, preexec_fn=limit_files) as process:
        assert "error: the disk is full" in process.communicate()[1]
    assert pull.path(REPO).read_bytes() == WEIGHTS
    assert ranges(hub) == [None, "bytes=4096-"]


def test_a_terminal_gets_a_bar_and_a_log_gets_lines(hub, pull):
    screen, terminal = pty.openpty()
    with start_pull(pull, stderr=terminal) as process:
        process.communicate()
    shown = b""
    os.write(terminal, b"<end>")
    while not shown.endswith(b"<end>"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"\rDownloading tiny-Q8_0.gguf [################] 100% of 3.0 MiB" in shown

    hub.repositories[REPO] = {"new.gguf": WEIGHTS[::-1]}
    lines = pull.run(REPO).stderr.splitlines()
    assert 2 <= len(lines) <= 11
    assert lines[-1].startswith("Downloading new.gguf: 100% of 3.0 MiB")
