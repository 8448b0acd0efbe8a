"""A stand-in for the Hugging Face hub on loopback, and fixtures that point `cairn pull` at it."""

import hashlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

PAGE_SIZE = 3
# With these empty, no test finds the login of whoever runs it.
HUB_VARIABLES = [
    "HF_TOKEN",
    "HUGGING_FACE_HUB_TOKEN",
    "HF_TOKEN_PATH",
    "HF_HOME",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN",
    "HF_HUB_OFFLINE",
]


@dataclass
class Request:
    path: str
    range: str | None
    authorization: str | None


def describe(path, data):
    """A listing's entry. As on the hub, only weights have a SHA-256."""
    git_hash = hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()
    entry = {"type": "file", "path": path, "size": len(data), "oid": git_hash}
    if path.lower().endswith((".gguf", ".safetensors")):
        large = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 134}
        entry |= {"oid": "0" * 40, "lfs": large}
    return entry


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, body=b"", headers=None, cut_after=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:cut_after])

    def do_GET(self):
        hub, address = self.server, urlsplit(self.path)
        path = unquote(address.path)
        hub.requests.append(Request(path, self.headers["Range"], self.headers["Authorization"]))
        is_listing = path.startswith("/api/models/")
        name, _, self.file = path.removeprefix("/api/models").partition(
            "/tree/main" if is_listing else "/resolve/main/"
        )
        known = {"/" + name.lower(): files for name, files in hub.repositories.items()}
        self.files = known.get(name.lower())
        faults = hub.listing_faults if is_listing else hub.file_faults
        if faults:
            faults.pop(0)(self)
        elif self.files is None:
            self.reply(401)
        elif is_listing:
            self.send_listing(address)
        else:
            self.send_file()

    def send_listing(self, address):
        entries = [{"type": "directory", "path": "folder", "oid": "0" * 40, "size": 0}]
        entries += [describe(path, data) for path, data in self.files.items()]
        end = int(parse_qs(address.query).get("cursor", [0])[0]) + PAGE_SIZE
        link = {"Link": f'<{self.server.url}{address.path}?cursor={end}>; rel="next"'}
        page = json.dumps(entries[end - PAGE_SIZE : end]).encode()
        self.reply(200, page, link if end < len(entries) else {})

    def send_file(self, cut_after=None):
        data = self.files[self.file]
        if wanted := self.headers["Range"]:
            start = int(wanted.removeprefix("bytes=").removesuffix("-"))
            extent = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}
            self.reply(206, data[start:], extent, cut_after)
        else:
            self.reply(200, data, cut_after=cut_after)


class MockHub(ThreadingHTTPServer):
    """`repositories` maps names to {path: bytes}. Each fault answers one request in its stead."""

    def __init__(self, tls=None, host="127.0.0.1", port=0):
        super().__init__((host, port), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{host}:{self.server_port}"
        self.repositories = {}
        self.requests = []
        self.listing_faults = []
        self.file_faults = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    def downloads(self):
        return [
            r.path.partition("/resolve/main/")[2] for r in self.requests if "/resolve/" in r.path
        ]


def status(code, **headers):
    """A fault that answers with `code`."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda handler: handler.reply(code, b"no", headers)


def cut_after(count):
    """A fault that drops the connection after `count` bytes."""
    return lambda handler: handler.send_file(count)


@pytest.fixture(name="hub")
def hub_fixture():
    with MockHub() as hub:
        yield hub


class Puller:
    """Runs `cairn pull` with its own cache."""

    def __init__(self, cairn, hub, folder):
        self.cairn = cairn
        self.cache = folder / "cairn"
        self.env = {
            "XDG_CACHE_HOME": folder,
            "HF_ENDPOINT": hub.url + "/",
            **dict.fromkeys(HUB_VARIABLES, ""),
            "no_proxy": "*",
        }

    def run(self, *arguments, **env):
        return self.cairn("pull", *arguments, env=self.env | env)

    def path(self, *arguments, **env):
        result = self.run(*arguments, **env)
        assert result.returncode == 0, result.stderr
        return Path(result.stdout.removesuffix("\n"))

    def error(self, *arguments, **env):
        result = self.run(*arguments, **env)
        assert (result.returncode, result.stdout) == (1, ""), result.stderr
        return result.stderr[result.stderr.index("error: ") :]


@pytest.fixture(name="pull")
def pull_fixture(cairn, hub, tmp_path):
    return Puller(cairn, hub, tmp_path / "cache")
