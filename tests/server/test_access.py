"""Who may use the server: keys, web pages and host names; and the ids of their requests."""

import json
import re

import openai
import pytest
from raw_http import SHORT, connect, exchange, message_of, read_to_end

PUBLIC = {"GET /", "GET /health", "GET /v1/health"}
KEY = {"X-Api-Key": "first"}


@pytest.fixture(scope="module")
def locked(serve, tmp_path_factory):
    keys = tmp_path_factory.mktemp("keys") / "keys"
    keys.write_bytes(b"\xef\xbb\xbfthird\r\n\r\n4%41th\r\n")
    flags = ["--cors-origins", "https://App.example:443/", "--allowed-hosts", "Proxy.example"]
    return serve("--api-key-file", keys, *flags, env={"LLAMA_API_KEY": "first,second"})


def test_every_registered_route_but_health_and_the_index_needs_a_key(locked):
    routes = set(locked.ok("/")["routes"])
    assert routes >= PUBLIC | {"POST /completions", "GET /metrics", "POST /slots/*"}
    wrong = [{}, {"Authorization": "Bearer "}, {"X-Api-Key": "firs"}, {"X-Api-Key": "firsts"}]
    for route in routes | {"GET /unknown", "POST /health", "POST /", "GET /health/../props"}:
        method, path = route.replace("*", "0").split()
        body = {} if method == "POST" else None
        statuses = {exchange(locked, method, path, body, headers).status for headers in wrong}
        assert statuses == ({200} if route in PUBLIC else {401}), route
        assert exchange(locked, method, path, body, KEY).status != 401, route
    for method in ["HEAD", "OPTIONS", "PUT"]:
        assert exchange(locked, method, "/props").status == 401


def test_each_key_works_in_either_header(locked):
    with pytest.raises(openai.AuthenticationError):
        locked.client("firsts").models.list()
    for key in ["first", "second", "third", "4%41th"]:
        assert locked.client(key).models.list().data
        for headers in [{"x-api-key": key}, {"authorization": f"bearer  {key}"}]:
            assert locked.request("/props", headers=headers)[0] == 200


def test_a_refused_body_is_never_read_as_a_request(locked):
    inner = b"GET /health HTTP/1.1\r\n\r\n"
    head = b"POST /completion HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(inner)
    assert re.findall(rb"HTTP/1.1 (\d+)", read_to_end(connect(locked, head + inner))) == [b"401"]


@pytest.mark.parametrize(
    "origin",
    [
        "https://other.example",
        "null",
        "http://localhost.other.example",
        "http://127.0.0.1.other.example:80",
        "http://notlocalhost",
        "http://192.0.2.1",
    ],
)
def test_a_foreign_page_is_refused_on_every_route(server, origin):
    for route in [*server.ok("/")["routes"], "OPTIONS /completion"]:
        response = exchange(server, *route.split(), headers={"Origin": origin})
        assert (response.status, response.getheader("Access-Control-Allow-Origin")) == (403, None)
    assert "--cors-origins" in message_of(response)


def test_a_foreign_page_without_an_origin_can_only_link_to_the_index(server, serve):
    foreign = {"Sec-Fetch-Site": "cross-site"}
    for path, headers, status in [
        ("/props", foreign | {"Sec-Fetch-Dest": "image"}, 403),
        ("/props", foreign | {"Sec-Fetch-Dest": "document"}, 403),
        ("/", foreign | {"Sec-Fetch-Dest": "iframe"}, 403),
        ("/", foreign | {"Sec-Fetch-Dest": "document"}, 200),
        ("/props", foreign | {"Origin": "http://localhost:3000"}, 200),
        ("/props", {"Sec-Fetch-Site": "none", "Sec-Fetch-Dest": "document"}, 200),
    ]:
        assert server.request(path, headers=headers)[0] == status, (path, headers)
    assert serve("--cors-origins", "*").request("/props", headers=foreign)[0] == 200


@pytest.mark.parametrize("origin", ["http://localhost:3000", "http://127.0.0.1", "http://[::1]:80"])
def test_a_local_page_may_read_its_answer(server, origin):
    response = exchange(server, "POST", "/completion", SHORT, {"Origin": origin})
    assert (response.status, response.getheader("Access-Control-Allow-Origin")) == (200, origin)


def test_a_listed_page_gets_its_preflight_and_still_needs_the_key(locked):
    page = {"Origin": "https://app.example"}
    asked = page | {"Access-Control-Request-Headers": "authorization,content-type"}
    preflight = exchange(locked, "OPTIONS", "/completion", headers=asked)
    assert preflight.status == 204
    assert preflight.getheader("Access-Control-Allow-Headers") == "authorization,content-type"
    assert "POST" in preflight.getheader("Access-Control-Allow-Methods")
    refusal = exchange(locked, "POST", "/completion", SHORT, page)
    assert (refusal.status, refusal.getheader("Access-Control-Allow-Origin")) == (
        401,
        page["Origin"],
    )
    for origin, status in [
        (page["Origin"], 200),
        (locked.url, 200),
        ("http://app.example", 403),
        ("https://app.example:444", 403),
        ("http://localhost:3000", 403),
    ]:
        assert locked.request("/props", headers=KEY | {"Origin": origin})[0] == status, origin


def test_a_name_that_only_points_at_loopback_is_refused(server, locked):
    for host in ["proxy.example", "localhost.other.example", "127.0.0.1.other.example:80"]:
        status, reply = server.request("/props", headers={"Host": host})
        assert status == 403 and "--allowed-hosts" in reply["error"]["message"]
    for host in ["LOCALHOST:1", "127.0.0.2", "[::1]:8080", "host.docker.internal:8080"]:
        assert server.request("/props", headers={"Host": host})[0] == 200
    assert locked.request("/props", headers=KEY | {"Host": "proxy.example:8443"})[0] == 200
    assert locked.request("/props", headers=KEY | {"Host": "other.example"})[0] == 403


def test_only_exposure_without_a_key_draws_a_warning(server, cairn):
    def warns(*flags):
        # No machine has this address, so nothing is exposed and the start then fails.
        return "anyone who can reach" in cairn("serve", "--host", "192.0.2.1", *flags).stderr

    assert warns("-m", "missing.gguf") and not warns("-m", "missing.gguf", "--api-key", "key")
    assert "anyone who can reach" not in server.log()


def test_the_index_answers_and_other_paths_do_not(server):
    assert exchange(server, "HEAD", "/").status == 200
    for path in ["/index.html", "/v1", "/props/", "/slots/0/1", "/%0a"]:
        for method in ["GET", "HEAD", "POST"]:
            assert exchange(server, method, path).status == 404, path
    assert exchange(server, "GET", "/completion").getheader("Allow") == "POST"


@pytest.mark.parametrize(
    ("path", "body", "logged"),
    [
        ("/completion", SHORT, "tokens cached"),
        ("/v1/completions", SHORT | {"stream": True}, "tokens cached"),
        ("/tokenize", b"{", "with 400"),
        ("/a%0ab", b"", r'"POST /a\nb" with 404'),
    ],
)
def test_a_requests_id_is_in_its_response_and_its_log_lines(server, path, body, logged):
    chosen = f"trace-{len(path)}.A_z"
    before = len(server.log())
    response = exchange(server, "POST", path, body, {"X-Request-Id": chosen})
    assert response.getheader("X-Request-Id") == chosen
    lines = server.log()[before:].splitlines()
    assert logged in lines[-1] and all(f"[{chosen}] " in line for line in lines)


def test_an_id_that_is_not_plain_is_replaced(server):
    offers = ["", "", "two words", "a%0d%0aSet-Cookie:b", "a] [b", "\xe9", "x" * 129]
    replies = [exchange(server, "POST", "/x", b"", {"X-Request-Id": offer}) for offer in offers]
    ids = {reply.getheader("X-Request-Id") for reply in replies}
    assert len(ids) == len(offers)
    assert all(re.fullmatch("req-[0-9a-f]{24}", each) and each in server.log() for each in ids)
    malformed = read_to_end(connect(server, b"nonsense\r\n"))
    assert b"X-Request-Id: req-" in malformed
    assert json.loads(malformed.partition(b"\r\n\r\n")[2])["error"]["code"] == 400
