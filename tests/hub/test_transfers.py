"""Downloads arrive whole or not at all, whatever the network, the hub or the disk does."""

import json
import os
import pty
import random
import resource
import signal
import ssl
import subprocess
import sys
import threading
from pathlib import Path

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


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (status(401), "if the repository is private, set HF_TOKEN"),
        (status(403, X_Error_Code="GatedRepo"), "accept its terms"),
        (status(404, X_Error_Message="Gone \x1b[2J"), '"Gone \\x1b[2J"'),
        (status(429, Retry_After=600), "try again in 600 s"),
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


def test_the_token_stays_with_the_hub(hub, pull):
    with MockHub() as other:
        other.repositories = hub.repositories
        next_page = f'<{other.url}/api/models/{REPO}/tree/main>; rel="next"'
        hub.listing_faults = [lambda handler: handler.reply(200, b"[]", {"Link": next_page})]
        hub.file_faults = [
            lambda handler: handler.reply(307, headers={"Location": handler.path}),
            lambda handler: handler.reply(302, headers={"Location": other.url + handler.path}),
        ]
        other.file_faults = [cut_after(1000)]
        result = pull.run(REPO, HF_TOKEN="hf_secret\r\n")
    assert result.returncode == 0
    assert "hf_secret" not in result.stderr
    assert [request.authorization for request in hub.requests] == ["Bearer hf_secret"] * 4
    assert [request.authorization for request in other.requests] == [None, None]


def test_a_token_cannot_add_headers(hub, pull):
    assert "token" in pull.error(REPO, HF_TOKEN="a\r\nX-More: 1")
    assert not hub.requests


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
