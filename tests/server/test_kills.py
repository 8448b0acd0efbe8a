"""`kill -9` at random moments, while the disk tier writes and evicts. See docs/testing.md."""

import contextlib
import functools
import http.client
import itertools
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from saved_states import HYBRID, KVARN4, complete, kill, prompt_of, shut_down

KILLS = int(os.environ.get("CAIRN_KILLS", "3"))
# They share pages in pairs, and the quota holds about half of them.
PROMPTS = [prompt_of(seed // 2, 300) + prompt_of(100 + seed, 150) for seed in range(8)]
QUOTA_MIB = 6
LONGEST_LIFE = 0.3  # In seconds, after the first write.
USUAL_WRITE = 0.002


def is_changing(folder):
    """A writer stamps the lock with its count before and after each change."""
    return int((folder / "states-v1/lock").read_text()[16:], 16) % 2 == 1


def stored_bytes(folder):
    return sum(path.stat().st_size for path in folder.glob("states-v1/*/*"))


def wait_until(server, condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, server.log()
        time.sleep(0.0002)


def keep_asking(server, order, answers):
    with contextlib.suppress(OSError, http.client.HTTPException):
        for index in itertools.cycle(order):
            answers.append((index, complete(server, PROMPTS[index])[1]))


def kill_at_random(server, folder, generator, cold):
    order = generator.sample(range(len(PROMPTS)), len(PROMPTS))
    answers = []
    with ThreadPoolExecutor(1) as pool:
        asker = pool.submit(keep_asking, server, order, answers)
        try:
            wait_until(server, lambda: answers and server.ok("/status")["disk"]["writes"] > 0)
            time.sleep(generator.uniform(0, LONGEST_LIFE))
            # Writes take little of a server's time, so most kills wait for the next one.
            if generator.random() < 0.8:
                wait_until(server, lambda: is_changing(folder))
                time.sleep(generator.uniform(0, USUAL_WRITE))
        finally:
            kill(server)
        asker.result()
    assert server.process.returncode == -signal.SIGKILL, server.log()
    assert all(answer == cold[index] for index, answer in answers)


def test_a_killed_server_restarts_and_answers_as_a_cold_one(serve, generated_model, tmp_path):
    model = generated_model(HYBRID)
    reference = serve(*KVARN4, model=model)
    cold = [complete(reference, prompt, cache_prompt=False)[1] for prompt in PROMPTS]
    # With no room in memory, each state goes straight to disk, and all reuse comes from there.
    flags = ("--cache-ram", "1b", "--cache-dir", tmp_path)
    start = functools.partial(serve, *KVARN4, *flags, model=model)
    generator = random.Random(1)
    in_a_write = 0
    restored = []

    for _ in range(KILLS):
        kill_at_random(start("--cache-disk", QUOTA_MIB), tmp_path, generator, cold)
        in_a_write += is_changing(tmp_path)
        assert stored_bytes(tmp_path) <= QUOTA_MIB << 20

        # With no quota to speak of, all that the kill left stays until it is asked for.
        server = start()
        server.wait_for_log("the disk cache in")
        assert not list(tmp_path.rglob("*.tmp"))
        reused, answers = zip(*(complete(server, prompt) for prompt in PROMPTS), strict=True)
        assert list(answers) == cold
        assert server.ok("/status")["disk"]["rejections"] == 0, server.log()
        restored.append(reused.count(len(PROMPTS[0]) - 1))
        shut_down(server)

    print(
        f"\n{KILLS} kills, {in_a_write} in a write. {KILLS - restored.count(0)} restarts restored"
        f" from disk, for {sum(restored)} of {KILLS * len(PROMPTS)} prompts."
    )
    assert 0 not in restored
