"""The disk tier, through restarts and mishaps. Every answer must have the bits of a cold one."""

import contextlib
import functools
import http.client
import os
import resource
import shutil
import threading
import time

import pytest
from saved_states import HYBRID, KVARN4, complete, flip_bit, kill, prompt_of, shut_down

PROMPT = prompt_of(0)


@pytest.fixture(scope="module")
def cold(serve, generated_model):
    server = serve(*KVARN4, model=generated_model(HYBRID))
    return functools.cache(lambda seed: complete(server, prompt_of(seed), cache_prompt=False)[1])


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def start(serve, generated_model, folder):
    def started(*flags, model=None):
        return serve(*KVARN4, "--cache-dir", folder, *flags, model=model or generated_model(HYBRID))

    return started


@pytest.fixture
def reused(cold):
    """The share of a seed's prompt that a server reuses."""

    def ask(server, seed=0):
        tokens, answer = complete(server, prompt_of(seed))
        assert answer == cold(seed)
        return tokens / len(PROMPT)

    return ask


def fill(server):
    complete(server, PROMPT)
    shut_down(server)


def test_a_prompt_is_reused_after_a_restart(start, reused):
    fill(start())
    assert complete(start(), PROMPT, cache_salt="another")[0] == 0
    assert reused(start("-c", 1500, "-t", 2)) > 0.95


def test_the_response_and_the_status_tell_of_a_read_and_of_a_rejection(start, folder):
    def ask():
        server = start()
        timings = server.ok("/completion", {"prompt": PROMPT, "n_predict": 1})["timings"]
        disk = server.ok("/status")["disk"]
        kill(server)
        return timings, disk

    fill(start())
    timings, disk = ask()
    assert (timings["cache_source"], timings["cache_miss"]) == ("disk", None)
    assert (disk["reads"], disk["rejections"], disk["capacity_bytes"]) == (1, 0, 32 << 30)

    for path in folder.rglob("*.state"):
        flip_bit(path, path.stat().st_size // 2)
    timings, disk = ask()
    assert (timings["cache_source"], timings["cache_reason"]) == ("none", "disk_restore_failed")
    miss = timings["cache_miss"]
    assert (miss["reason"], miss["lost_n"]) == ("disk_rejected", len(PROMPT) - 1)
    assert (disk["reads"], disk["rejections"]) == (1, 1)


def test_the_status_counts_the_files(start, folder):
    server = start("--cache-ram", "1b")
    server.ok("/completion", {"prompt": PROMPT, "n_predict": 1})
    deadline = time.monotonic() + 60
    while (disk := server.ok("/status")["disk"])["writes"] == 0:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    stored = sum(path.stat().st_size for path in folder.glob("states-v1/*/*"))
    assert (disk["entries"], disk["bytes"], disk["write_failures"]) == (1, stored, 0)


def test_it_is_off_until_either_flag_asks(serve, tmp_path):
    home = {"XDG_CACHE_HOME": tmp_path}
    for flags in [(), ("--cache-dir", tmp_path / "named", "--cache-disk", 0)]:
        server = serve(*flags, env=home)
        complete(server, PROMPT)
        shut_down(server)
        assert "--cache-disk" in server.process.stdout.read()
        assert not list(tmp_path.iterdir())
    fill(serve("--cache-disk", "1G", env=home))
    assert list((tmp_path / "cairn").rglob("*.state"))


def test_evicted_states_come_back_from_disk(start, reused):
    server = start("--cache-ram", 2)
    assert [reused(server, seed) for seed in range(6)] == [0] * 6
    assert server.ok("/status")["state"]["evictions"] > 0
    assert all(reused(server, seed) > 0.95 for seed in range(6))


def test_the_quota_holds(start, folder, reused):
    server = start("--cache-ram", 2, "--cache-disk", 3)
    for seed in range(6):
        reused(server, seed)
    shut_down(server)
    stored = sum(path.stat().st_size for path in folder.glob("states-v1/*/*"))
    assert 1 << 20 < stored <= 3 << 20


def test_a_server_that_is_never_idle_writes_its_states_too(start, reused):
    server = start()
    complete(server, PROMPT)
    deadline = time.monotonic() + 60
    while server.ok("/status")["disk"]["writes"] == 0:
        assert time.monotonic() < deadline
        complete(server, [1], cache_prompt=False)
        time.sleep(0.5)
    kill(server)
    assert reused(start()) > 0.95


def test_a_kill_during_writes_costs_at_most_a_miss(start, folder, reused):
    def keep_asking(server, first_seed):
        with contextlib.suppress(OSError, http.client.HTTPException):
            for seed in range(first_seed, first_seed + 1000):
                complete(server, prompt_of(seed))

    def pages():
        return len(list(folder.rglob("*.page")))

    for first_seed in (0, 2, 4):
        server = start("--cache-ram", 2)
        before = pages()
        asker = threading.Thread(target=keep_asking, args=(server, first_seed))
        asker.start()
        # A state's pages are written before it is.
        while pages() <= before + first_seed:
            assert asker.is_alive(), server.log()
        kill(server)
        asker.join()
    server = start()
    for seed in range(6):
        reused(server, seed)
    shut_down(server)
    assert "rejects" not in server.log()
    server = start()
    assert all(reused(server, seed) > 0.95 for seed in range(6))


@pytest.mark.parametrize("pattern", ["*.page", "*.state"])
def test_a_flipped_bit_is_a_logged_miss_and_heals(start, folder, reused, pattern):
    fill(start())
    for path in folder.rglob(pattern):
        flip_bit(path, path.stat().st_size // 2)
    server = start()
    assert reused(server) == 0
    assert "a checksum does not match" in server.log()
    shut_down(server)
    assert reused(start()) > 0.95


def test_a_full_disk_is_logged(start, reused):
    server = start()
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
    fill(server)
    assert "free some disk space" in server.log()
    assert reused(start()) == 0


def test_an_unusable_folder_is_logged(start, folder, reused):
    folder.write_text("in the way")
    server = start()
    assert reused(server) == 0
    shut_down(server)
    assert "the disk cache cannot be written" in server.log()


def test_other_weights_under_the_same_name_size_and_time_miss(start, generated_model, tmp_path):
    model = tmp_path / "model.gguf"
    shutil.copy(generated_model(HYBRID), model)
    before = model.stat()
    time.sleep(3)  # The digest of a file that has only just changed is not remembered.
    fill(start(model=model))
    server = start(model=model)
    assert complete(server, PROMPT)[0] > 0
    assert "checksumming" not in server.log()
    kill(server)

    flip_bit(model, before.st_size // 4)
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    time.sleep(3)
    server = start(model=model)
    assert complete(server, PROMPT)[0] == 0
    server.wait_for_log("for another model")


def test_two_servers_share_a_folder(start, reused):
    first, second = start("--cache-ram", 2), start("--cache-ram", 2)
    for seed in range(3):
        reused(first, seed)
        reused(second, seed + 3)
    shut_down(first)
    assert all(reused(second, seed) > 0.95 for seed in range(6))
    assert "warning" not in first.log() + second.log()
