"""Models with sliding windows: their flags, their memory, and resuming from checkpoints."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from saved_states import KVARN4, complete, prompt_of, shut_down

# Of tiny-gemma4-moe, whose layers 0 and 2 have a window, with two heads of 64 channels.
WINDOW = 150
WINDOW_PAGE = 2 * 2 * 2 * 64 * 128 * 2


@pytest.fixture(scope="module")
def model(generated_model):
    return generated_model("tiny-gemma4-moe", "F16")


@pytest.fixture(scope="module")
def cold(serve, model):
    server = serve(*KVARN4, model=model)
    return lambda prompt: complete(server, prompt, cache_prompt=False)[1]


def lines(result, heading):
    assert result.returncode == 0, result.stderr
    return re.findall(rf"^{heading} +(.*)", result.stdout, re.M)


@pytest.mark.parametrize("tails", ["300,9", "SWA=9, full=300", "full@l1=300,swa@l0=9"])
def test_each_group_takes_its_own_types_and_tail(cairn, model, tails):
    flags = (*KVARN4, "--kv-tail-tokens", tails, "--cache-type-k-swa", "q8_0")
    result = cairn("inspect", "-m", model, *flags, env={"LLAMA_ARG_CACHE_TYPE_V_SWA": "q4_0"})
    assert lines(result, "Cache")[0] == "q8_0/q4_0 in 2 layers, kvarn4 in 1 layer"
    assert lines(result, "Tail") == [
        "full@l1: 300 tokens requested, 384 effective, in f16",
        "swa@l0: 9 tokens requested, 9 effective, in bf16",
    ]
    assert lines(result, "KV heads")[1].endswith(f"with a window of {WINDOW} tokens")


def test_the_automatic_tail_is_capped_at_the_window(cairn, model):
    result = cairn("inspect", "-m", model, *KVARN4, "--kv-tail-tokens", "auto")
    assert f"{WINDOW} effective, in f16; it covers the window" in lines(result, "Tail")[1]


@pytest.mark.parametrize(
    ("tails", "cause"),
    [("full=5", "lacks the group swa"), ("full@l0=5,swa=5", "full or full@l1, and swa or swa@l0")],
)
def test_a_list_of_tails_must_name_the_models_groups(cairn, model, tails, cause):
    result = cairn("inspect", "-m", model, "--kv-tail-tokens", tails)
    assert result.returncode == 1
    assert cause in result.stderr


def test_window_types_draw_a_warning_where_there_is_no_window(cairn, generated_model):
    result = cairn("inspect", "-m", generated_model(), "--cache-type-k-swa", "q8_0")
    assert lines(result, "Cache")[0] == "f16"
    assert "no layer has a window" in result.stderr


def test_window_layers_hold_as_much_at_ten_times_the_window_as_at_twice(cairn, model):
    flags = ("-p", f"{2 * WINDOW},{10 * WINDOW}", "-n", 0, "-r", 1, "-t", 1, "--kv-memory")
    twice, tenfold = json.loads(cairn("bench", "-m", model, *flags, "-o", "json").stdout)
    assert twice["kv_swa_resident_bytes"] == tenfold["kv_swa_resident_bytes"] == 2 * WINDOW_PAGE
    assert tenfold["kv_global_resident_bytes"] == 4 * twice["kv_global_resident_bytes"]
    for row in (twice, tenfold):
        parts = row["kv_swa_resident_bytes"] + row["kv_global_resident_bytes"]
        assert parts == row["kv_resident_bytes"]


def test_many_sequences_keep_kvarn_in_window_layers(serve, model, cold):
    server = serve(*KVARN4, "-np", 4, model=model)
    assert "cache: kvarn4\n" in server.log()
    assert "swa@l0: 0 tokens requested, 128 effective, in f16\n" in server.log()
    prompts = [prompt_of(0, 300) + prompt_of(seed, 70 * seed) for seed in range(1, 5)]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda prompt: complete(server, prompt)[1], prompts))
    assert answers == [cold(prompt) for prompt in prompts]


def test_an_edit_behind_the_window_resumes_from_a_checkpoint(serve, model, cold):
    server = serve(*KVARN4, "-cpent", 256, model=model)
    prompt = prompt_of(0, 1000)
    complete(server, prompt)
    edited = prompt[:600] + prompt_of(1, 50)
    assert complete(server, edited) == (512, cold(edited))


def test_states_on_disk_survive_a_restart(serve, model, cold, tmp_path):
    prompt = prompt_of(0, 700)
    first = serve(*KVARN4, "--cache-dir", tmp_path, model=model)
    complete(first, prompt)
    shut_down(first)
    second = serve(*KVARN4, "--cache-dir", tmp_path, model=model)
    assert complete(second, prompt) == (699, cold(prompt))


def test_tune_leaves_alone_the_layers_whose_tail_covers_their_window(cairn, model, tmp_path):
    path = tmp_path / "plan.json"
    flags = ("-c", 512, "--chunks", 1, "--max-runs", 1, "--max-kld", 5, "-t", 1, "-o", path)
    result = cairn("tune", "-m", model, *flags, "--kv-tail-tokens", "0,256")
    assert result.returncode == 0, result.stderr
    plan = json.loads(path.read_text())
    assert [layer["keys"] for layer in plan["layers"]] == ["f16", "kvarn4", "f16"]
    assert (plan["tail_tokens"], plan["window_tail_tokens"]) == (0, 256)
    tails = lines(cairn("inspect", "-m", model, "--kv-plan", path), "Tail")
    assert tails[1].startswith("swa@l0: 256 tokens requested")
