"""Holds a trained model's logits to libllama's, and a loaded model to its memory bound."""

import re
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, TRAINED_REPOSITORY

TEXT = (
    "Walkers on high ground pile stones into cairns, so that whoever comes later can find the path "
    "when the cloud is down. The custom is older than any map: in 1802 a surveyor counted 37 of "
    "them between the two villages.\n\ndef nearest(cairns, here):\n"
    "    return min(cairns, key=lambda cairn: distance(cairn, here))\n"
)
MIB = 1 << 20


def divergences(cairn, tag, mode):
    model = cairn("pull", f"{TRAINED_REPOSITORY}:{tag}", timeout=600).stdout.splitlines()[-1]
    command = [BUILD / "tests" / "measure_divergence", mode, model, TEXT]
    return [float(word) for word in subprocess.check_output(command, text=True).split()]


@pytest.mark.usefixtures("trained_model")
def test_f16_weights_match_libllama(cairn):
    assert divergences(cairn, "F16", "direct")[0] < 1e-4


@pytest.mark.usefixtures("trained_model")
def test_quantised_products_are_rounded_as_well_as_libllamas(cairn):
    ours, theirs = divergences(cairn, "Q4_K_M", "from-f32")
    assert ours < 1.2 * theirs


def test_repacked_weights_are_never_in_memory_twice(serve, generated_model):
    model = generated_model("qwen3-0.6b", "Q4_K_M")
    server = serve(model=model)
    server.ok("/completion", {"prompt": [1] * 100, "n_predict": 2})
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    peak = int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024
    one_page = 128 * 28 * 8 * 128 * 2 * 2
    assert peak < 1.15 * model.stat().st_size + one_page + 200 * MIB
