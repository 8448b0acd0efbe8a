"""Qwen3.8-Flash-Next against transformers, at contexts below and above its sparse budget."""

import pytest
import torch
from checkpoints import FLASH_NEXT, SIZES, convert, edit_json, flash_next, output_of, save
from safetensors.torch import load_file, save_file

BUDGET = FLASH_NEXT["indexer_budget"]
TOKENS = torch.randint(
    SIZES["vocab_size"], (8 * BUDGET,), generator=torch.Generator().manual_seed(2)
)
# N-grams start anew after each of these.
TOKENS[[0, 30, 31, 200, 202]] = SIZES["eos_token_id"]


def logits_of(gguf, *flags):
    raw = bytearray(output_of("dump_logits", gguf, *flags, *TOKENS.tolist()))
    return torch.frombuffer(raw, dtype=torch.float32).reshape(len(TOKENS), -1)


def divergences(expected, actual):
    expected, actual = (logits.double().log_softmax(-1) for logits in (expected, actual))
    return (expected.exp() * (expected - actual)).sum(-1)


@pytest.fixture(scope="module", name="model")
def model_fixture():
    return flash_next()


@pytest.mark.parametrize(
    "changes",
    [{}, {"ngram_size": 2, "hc_count": 3, "indexer_compress_ratio": 8, "eos_token_id": [0, 5]}],
    ids=["published", "other sizes"],
)
def test_logits_match_transformers(cairn, tmp_path, changes):
    model = flash_next(**changes)
    gguf = convert(cairn, save(model, tmp_path / "model"))
    expected = model(TOKENS[None], use_cache=False).logits[0]
    exact = divergences(expected, logits_of(gguf, "--f32-cache"))
    rounded = divergences(expected, logits_of(gguf))
    print(*(f"{kl[:BUDGET].mean():.1e} {kl[BUDGET:].mean():.1e}" for kl in (exact, rounded)))
    assert exact.mean() < 1e-6
    assert rounded[:BUDGET].mean() < 1e-4 and rounded[BUDGET:].mean() < 1e-4


def test_the_choice_of_blocks_matters_to_this_model(cairn, tmp_path, model):
    folder = save(model, tmp_path / "model")
    sparse = logits_of(convert(cairn, folder))
    edit_json(folder / "config.json", lambda config: config.update(indexer_budget=len(TOKENS)))
    distances = divergences(sparse, logits_of(convert(cairn, folder)))
    assert distances[:BUDGET].max() == 0
    assert distances[BUDGET:].mean() > 5e-4  # Far more than the test above allows.


def test_the_table_may_come_whole_or_in_uneven_shards(cairn, tmp_path, model):
    folder = save(model, tmp_path / "model", save_original_format=False)
    whole = convert(cairn, folder).read_bytes()
    tensors = load_file(folder / "model.safetensors")
    (name,) = [name for name in tensors if name.endswith("ngram_embedding.weight")]
    for index, rows in enumerate(tensors.pop(name).split(23)):
        tensors[name.replace(".weight", f".shard_{index}.weight")] = rows.clone()
    assert index >= 10  # Their names do not sort in order.
    save_file(tensors, folder / "model.safetensors")
    assert convert(cairn, folder).read_bytes() == whole

    # The padding at the table's end may go, but no row that a head uses.
    shards = {key: rows for key, rows in tensors.items() if ".shard_" not in key or "_0." in key}
    save_file(shards, folder / "model.safetensors")
    result = cairn("pull", folder, env={"XDG_CACHE_HOME": tmp_path / "cache"})
    assert result.returncode == 1 and "n-gram table has 23 rows" in result.stderr


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("output_gate_type", "silu"),
        ("norm_topk_prob", False),
        ("ple_layer_ids", [1, 2]),
        ("ple_embed_dim", 41),
        ("indexer_budget", 63),
        ("indexer_budget", 1 << 17),
        ("indexer_compress_ratio", 3),
        ("indexer_kv_heads", 2),
        ("hc_count", 1),
        ("ngram_size", 17),
    ],
)
def test_a_setting_that_it_cannot_keep_is_refused_by_name(cairn, tmp_path, model, key, value):
    folder = save(model, tmp_path / "model")
    edit_json(folder / "config.json", lambda config: config.update({key: value}))
    result = cairn("pull", folder, env={"XDG_CACHE_HOME": tmp_path / "cache"})
    assert result.returncode == 1 and key in result.stderr
