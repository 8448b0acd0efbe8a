"""A converted model must compute what transformers does, in Cairn and in libllama."""

import pytest
import torch
from checkpoints import (
    HYBRID,
    MODELS,
    SIZES,
    convert,
    edit_json,
    named_model,
    output_of,
    random_model,
    save,
)
from safetensors.torch import load_file, save_file

TOKENS = torch.randint(SIZES["vocab_size"], (150,), generator=torch.Generator().manual_seed(2))

# Cairn rounds keys and values to F16. The logits' standard deviation is about 1.
TOLERANCE = 0.01


def largest_error(gguf, model, program="dump_logits"):
    expected = model(TOKENS[None], use_cache=False).logits[0]
    raw = bytearray(output_of(program, gguf, *TOKENS.tolist()))
    actual = torch.frombuffer(raw, dtype=torch.float32).reshape(expected.shape)
    return (actual - expected).abs().max().item()


@pytest.mark.parametrize("name", MODELS)
def test_logits_match_transformers(cairn, tmp_path, name):
    model = named_model(name)
    gguf = convert(cairn, save(model, tmp_path / "model"))
    assert largest_error(gguf, model) < TOLERANCE
    assert largest_error(gguf, model, "dump_libllama_logits") < 2 * TOLERANCE


@pytest.mark.parametrize("name", ["llama-llama3", "llama-linear", "qwen2", "qwen3-yarn", "qwen35"])
def test_configs_from_before_transformers_5_mean_the_same(cairn, tmp_path, name):
    def to_old_layout(config):
        scaling = config.pop("rope_parameters")
        config["rope_theta"] = scaling.pop("rope_theta")
        config["partial_rotary_factor"] = scaling.pop("partial_rotary_factor", None)
        scaling["type"] = scaling.pop("rope_type")
        config["rope_scaling"] = None if scaling == {"type": "default"} else scaling
        if config.pop("layer_types", None) and name == "qwen35":
            config["full_attention_interval"] = HYBRID["full_attention_interval"]

    model = named_model(name)
    folder = save(model, tmp_path / "model")
    edit_json(folder / "config.json", to_old_layout)
    assert largest_error(convert(cairn, folder), model) < TOLERANCE


def test_a_multimodal_checkpoint_yields_its_language_model(cairn, tmp_path):
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
    model = random_model(
        "qwen3_5",
        text_config=SIZES | HYBRID,
        vision_config=vision | {"out_hidden_size": SIZES["hidden_size"]},
        tie_word_embeddings=True,
    )
    folder = save(model, tmp_path / "model")
    tensors = load_file(folder / "model.safetensors")
    assert any(name.startswith("model.visual.") for name in tensors)
    save_file(tensors | {"mtp.fc.weight": torch.ones(2, 2)}, folder / "model.safetensors")
    assert largest_error(convert(cairn, folder), model) < TOLERANCE


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_shards_of_16_bit_weights_convert_exactly(cairn, tmp_path, dtype):
    model = named_model("qwen35")
    for values in model.parameters():
        values.data = values.to(dtype)
    folder = save(model, tmp_path / "model", max_shard_size="100KB")
    assert len(list(folder.glob("*.safetensors"))) > 2
    assert largest_error(convert(cairn, folder), model.float()) < TOLERANCE
