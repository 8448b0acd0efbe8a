"""Drafters that read hidden states, as `cairn serve` loads them and saves their caches."""

import functools
import subprocess
from pathlib import Path

import pytest
from saved_states import complete, prompt_of, shut_down

GENERATE = Path(__file__).resolve().parents[2] / "build" / "tests" / "generate_drafter"
PROMPT = prompt_of(0, 250)
ALWAYS = ("-c", 512, "--spec-dm-controller", "off")


@pytest.fixture(scope="module")
def drafter(generated_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("drafters")

    @functools.cache
    def generate(shape, target="tiny-qwen35", weights="Q8_0"):
        path = folder / f"{shape}-{target}-{weights}.gguf"
        subprocess.run([GENERATE, shape, generated_model(target), weights, path], check=True)
        return path

    return generate


def answer(server):
    body = {"prompt": PROMPT, "n_predict": 12, "n_probs": 3, "seed": 1, "ignore_eos": True}
    reply = server.ok("/completion", body)
    shut_down(server)
    return reply["completion_probabilities"], reply["timings"].get("draft_n", 0)


@pytest.mark.parametrize(
    ("shape", "target", "cache"),
    [
        ("mtp-sidecar", "tiny-qwen35", "q8_0"),
        ("assistant", "tiny-gemma4", "f16"),
        ("eagle3", "tiny-llama", "kvarn4"),
        ("dflash2", "tiny-qwen35", "kvarn4"),
        ("dspark", "tiny-gemma4", "f16"),
    ],
)
def test_a_sidecar_drafts_and_changes_no_token(
    serve, generated_model, drafter, shape, target, cache
):
    model = generated_model(target)
    plain, _ = answer(serve(*ALWAYS, "--spec-type", "none", model=model))
    flags = ("-md", drafter(shape, target), "-ctkd", cache, "-ctvd", cache)
    drafted, drafts = answer(serve(*ALWAYS, *flags, model=model))
    assert drafted == plain
    assert drafts > 12


def test_a_models_own_head_drafts_unasked(serve, drafter):
    plain, none = answer(serve(*ALWAYS, "--spec-type", "none", model=drafter("mtp")))
    drafted, drafts = answer(serve(*ALWAYS, model=drafter("mtp")))
    assert drafted == plain
    assert (none, drafts > 12) == (0, True)


def test_a_drafter_of_another_kind_stops_the_start(cairn, generated_model, drafter):
    flags = ("--spec-type", "draft-dflash", "-md", drafter("eagle3"))
    result = cairn("serve", "-m", generated_model("tiny-qwen35"), "--port", 0, *flags)
    assert result.returncode != 0
    assert "is no draft-dflash drafter but a draft-eagle3 one" in result.stderr


def test_a_slot_file_is_read_again_only_for_another_drafter(
    serve, generated_model, drafter, tmp_path
):
    def start(*flags):
        model = generated_model("tiny-qwen35")
        home = {"XDG_CACHE_HOME": tmp_path / "home"}
        return serve(*ALWAYS, "--slot-save-path", tmp_path, *flags, model=model, env=home)

    server = start("-md", drafter("dflash"))
    _, expected = complete(server, PROMPT)
    saved = server.ok("/slots/0?action=save", {"filename": "slot"})["n_saved"]
    shut_down(server)
    for flags, prefilled in [
        (("-md", drafter("dflash")), 0),
        (("-md", drafter("dflash", weights="F16")), saved),
        (("--spec-type", "none"), saved),
    ]:
        server = start(*flags)
        reply = server.ok("/slots/0?action=restore", {"filename": "slot"})
        assert (reply["n_restored"], reply["n_prefilled"]) == (saved, prefilled)
        assert complete(server, PROMPT)[1] == expected
        shut_down(server)
