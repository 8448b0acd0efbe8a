"""A converted model must compute what transformers does, in Cairn and in libllama."""

import copy

import pytest
import torch
from checkpoints import SIZES, convert, edit_json, output_of, random_model, save
from safetensors.torch import load_file, save_file

TOKENS = torch.randint(SIZES["vocab_size"], (150,), generator=torch.Generator().manual_seed(2))

# Cairn rounds keys and values to F16. The logits' standard deviation is about 1.
TOLERANCE = 0.01


def rope(rope_type, **settings):
    return {"rope_parameters": {"rope_type": rope_type, "rope_theta": 500.0} | settings}


LLAMA3 = rope(
    "llama3",
    factor=8.0,
    low_freq_factor=1.5,
    high_freq_factor=5.0,
    original_max_position_embeddings=64,
)
YARN = rope("yarn", factor=4.0, original_max_position_embeddings=48)
HYBRID = rope("default", partial_rotary_factor=0.5, mrope_section=[2, 2, 2]) | {
    "num_hidden_layers": 4,
    "full_attention_interval": 3,
    "head_dim": 24,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
}
EXPERTS = {"num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 40}
# The window is far shorter than the text.
GEMMA = {"num_hidden_layers": 6, "sliding_window": 20, "head_dim": 16, "pad_token_id": None}
GEMMA3 = GEMMA | {
    "sliding_window_pattern": 3,
    "query_pre_attn_scalar": 30,
    "rope_parameters": {
        "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 900.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 70.0},
    },
}
GEMMA4 = GEMMA | {
    "layer_types": ["sliding_attention", "full_attention"] * 3,
    "global_head_dim": 24,
    "hidden_size_per_layer_input": 0,
    "rope_parameters": {
        "full_attention": {
            "rope_type": "proportional",
            "partial_rotary_factor": 0.5,
            "rope_theta": 900.0,
        },
        "sliding_attention": {"rope_type": "default", "rope_theta": 70.0},
    },
}
SHARING = {
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 12,
    "vocab_size_per_layer_input": SIZES["vocab_size"],
    "final_logit_softcapping": 3.0,
}
KEYS_AS_VALUES = {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
GEMMA_EXPERTS = {
    "enable_moe_block": True,
    "num_experts": 5,
    "top_k_experts": 2,
    "moe_intermediate_size": 40,
}

MODELS = {
    "llama": ("llama", {}),
    "llama-biases": ("llama", {"attention_bias": True, "head_dim": 20}),
    "llama-llama3": ("llama", LLAMA3 | {"tie_word_embeddings": True}),
    "llama-linear": ("llama", rope("linear", factor=3.0)),
    "llama-yarn": ("llama", YARN),
    "mistral": ("mistral", {"sliding_window": None}),
    "qwen2": ("qwen2", rope("default") | {"tie_word_embeddings": True}),
    "qwen3": ("qwen3", {"head_dim": 20}),
    "qwen3-yarn": ("qwen3", YARN | {"head_dim": 20}),
    "qwen35": ("qwen3_5_text", HYBRID),
    "qwen35-equal-heads": ("qwen3_5_text", HYBRID | {"linear_num_key_heads": 6}),
    "qwen3moe": ("qwen3_moe", EXPERTS | {"norm_topk_prob": True}),
    "qwen35moe": ("qwen3_5_moe_text", HYBRID | EXPERTS | {"shared_expert_intermediate_size": 56}),
    "gemma3": ("gemma3_text", GEMMA3),
    "gemma3-no-window": ("gemma3_text", GEMMA3 | {"sliding_window_pattern": 1}),
    "gemma4-sharing": ("gemma4_text", GEMMA4 | SHARING),
    "gemma4-experts": ("gemma4_text", GEMMA4 | KEYS_AS_VALUES | GEMMA_EXPERTS),
    "gemma4-unified": ("gemma4_unified_text", GEMMA4 | KEYS_AS_VALUES),
}


def named_model(name, **changes):
    model_type, settings = MODELS[name]
    return random_model(model_type, **copy.deepcopy(SIZES | settings | changes))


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
