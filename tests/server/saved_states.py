"""What the tests of the disk tier and of slot files share."""

import random
import signal

KVARN4 = ("-ctk", "kvarn4", "-ctv", "kvarn4", "-c", 2048)
HYBRID = "tiny-long-hybrid"


def prompt_of(seed, length=600):
    generator = random.Random(seed)
    return [generator.randrange(256) for _ in range(length)]


def complete(server, prompt, **fields):
    """How many tokens were reused, and every bit of the answer."""
    body = {"prompt": prompt, "n_predict": 4, "n_probs": 3, "temperature": 0, "ignore_eos": True}
    reply = server.ok("/completion", body | fields)
    return reply["timings"]["cache_n"], reply["completion_probabilities"]


def shut_down(server):
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(timeout=60) == 0, server.log()


def kill(server):
    server.process.kill()
    server.process.wait()


def flip_bit(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)
