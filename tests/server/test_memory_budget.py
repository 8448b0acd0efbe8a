"""Holds a server's resident memory to --memory-budget, with more clients than it has room for."""

import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from raw_http import connect, wait_until
from sanitizer_reports import SANITIZER

CLIENTS = 32
MIB = 1 << 20


def status_bytes(server, name):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{name}:\s+(\d+) kB", status)[1]) * 1024


def peak_bytes(server):
    return status_bytes(server, "VmHWM")


def planned_mib(server):
    parts = re.search(r"memory: (.*)", server.log())[1]
    return {name: float(mib) for name, mib in re.findall(r"(\w+) ([\d.]+) MiB", parts)}


def complete(server, client):
    """Most answers cross the edge of a page, so requests outgrow what they started with."""
    prompt = random.Random(client).choices(range(256), k=360 + client % 16)
    body = {"prompt": prompt, "n_predict": 24, "seed": client, "ignore_eos": True}
    return server.ok("/completion", body | {"return_tokens": True})["tokens"]


@pytest.mark.parametrize("cache", ["kvarn4", "f16"])
def test_32_clients_get_their_own_answers_within_a_small_budget(serve, generated_model, cache):
    budget_mib = 90
    model = generated_model("tiny-large-state")
    flags = ("-c", 1024, "-ctk", cache, "-ctv", cache, "--parallel", CLIENTS)
    roomy = serve(*flags, model=model)
    alone = [complete(roomy, client) for client in range(CLIENTS)]
    assert len({tuple(tokens) for tokens in alone}) == CLIENTS

    tight = serve(*flags, "--memory-budget", budget_mib, model=model)
    with ThreadPoolExecutor(CLIENTS) as clients:
        assert list(clients.map(lambda client: complete(tight, client), range(CLIENTS))) == alone

    plan = planned_mib(tight)
    assert sum(plan.values()) == pytest.approx(budget_mib, abs=0.5)
    assert plan["cache"] + plan["scratch"] > budget_mib / 2
    assert SANITIZER or 0.8 * budget_mib < peak_bytes(tight) / MIB < 1.1 * budget_mib


@pytest.mark.unsanitized
def test_streamed_experts_and_states_share_a_budget_that_neither_fits(serve, generated_model):
    budget_mib = 60
    model = generated_model("tiny-many-experts", "F32")
    server = serve("-c", 1024, "-ub", 64, "-np", 4, "--memory-budget", budget_mib, model=model)
    with ThreadPoolExecutor(4) as clients:
        list(clients.map(lambda client: complete(server, client), range(12)))
    assert server.ok("/status")["experts"]["hits"] > 0
    assert 0.8 * budget_mib < peak_bytes(server) / MIB < 1.1 * budget_mib


@pytest.mark.unsanitized
def test_long_texts_are_tokenised_one_at_a_time(serve):
    """Tokenising takes about 90 bytes a byte, and a request that waits holds a few copies."""
    server = serve("-c", 256)
    body = {"prompt": "Another stone on the cairn. " * 20000}
    server.request("/completion", body)
    alone = peak_bytes(server)
    with ThreadPoolExecutor(CLIENTS) as clients:
        replies = clients.map(lambda _: server.request("/completion", body)[1], range(CLIENTS))
        assert {reply["error"]["type"] for reply in replies} == {"exceed_context_size_error"}
    assert (peak_bytes(server) - alone) / (CLIENTS * len(body["prompt"])) < 10


@pytest.mark.unsanitized
def test_the_memory_of_a_burst_goes_back_to_the_system(serve):
    server = serve("-c", 256)
    before = status_bytes(server, "RssAnon")
    head = b"POST /tokenize HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (MIB + 1)
    uploads = []
    for _ in range(64):
        uploads.append(connect(server, head + b" " * MIB))
        wait_until(lambda: status_bytes(server, "RssAnon") > before + (len(uploads) - 4) * MIB)
    # The last ones stay, so that what the others free is not at the top of a heap.
    for upload in uploads[:-8]:
        upload.close()
    wait_until(lambda: status_bytes(server, "RssAnon") < before + 32 * MIB)
    for upload in uploads[-8:]:
        upload.close()
