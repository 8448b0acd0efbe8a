"""Makes small Hugging Face checkpoints, and runs Cairn's programs on them."""

import copy
import json
import subprocess
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

PROGRAMS = Path(__file__).resolve().parents[2] / "build" / "tests"

# No size is a power of two, and the embedding has more rows than the tokenizer has tokens.
SIZES = {
    "vocab_size": 283,
    "hidden_size": 72,
    "intermediate_size": 104,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 192,
    "rms_norm_eps": 0.01,
    "eos_token_id": 0,
}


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
    "top_k_experts": 5,  # All, because six layers of choices would meet a near tie.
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


# libllama lacks it. With eight index heads, two blocks hardly ever tie at a score of zero.
FLASH_NEXT = MODELS["qwen35moe"][1] | {
    "num_hidden_layers": 6,
    "max_position_embeddings": 1024,
    "output_gate_type": "sigmoid",
    "hc_lowrank": 20,
    "ple_layer_ids": [2],
    "ple_embed_dim": 40,
    "heads_per_ngram": 2,
    "ngram_vocab_size_base": 50,
    "split_ngram_parts": 4,
    "indexer_n_heads": 8,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 20,
    "indexer_budget": 64,
    "indexer_compress_ratio": 4,
}


def flash_next(**changes):
    return random_model("qwen4_exp_text", **copy.deepcopy(SIZES | FLASH_NEXT | changes))


def random_model(model_type, **settings):
    """A model in which every tensor matters: the default initialisation hides most of them."""
    config = AutoConfig.for_model(model_type, **settings)
    loader = AutoModelForImageTextToText if "vision_config" in settings else AutoModelForCausalLM
    model = loader.from_config(config).eval().requires_grad_(False)
    torch.manual_seed(1)
    for name, values in model.named_parameters():
        if name.endswith("A_log"):
            values.normal_(-2, 1)
        elif "norm" in name:
            values.add_(torch.randn_like(values), alpha=0.3)
        elif values.dim() == 1:
            values.normal_(0, 0.5)
        else:
            values.normal_(0, values.shape[-1] ** -0.5)
    for name, values in model.named_buffers():
        if name.endswith("layer_scalar"):
            values.uniform_(0.5, 1.5)
    return model


def named_model(name, **changes):
    model_type, settings = MODELS[name]
    model = random_model(model_type, **copy.deepcopy(SIZES | settings | changes))
    if name.startswith("gemma4"):
        # It leaves the scores' scale to its norms. Larger scores would magnify the F16 rounding.
        for layer in model.model.layers:
            layer.self_attn.q_norm.weight *= layer.self_attn.head_dim**-0.5
    return model


def byte_tokenizer():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({text: index for index, text in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return tokenizer


def save(model, folder, tokenizer=None, **options):
    model.save_pretrained(folder, **options)
    (tokenizer or byte_tokenizer()).save(str(folder / "tokenizer.json"))
    return folder


def edit_json(path, change):
    contents = json.loads(path.read_text())
    change(contents)
    path.write_text(json.dumps(contents))


def convert(cairn, folder, tag="F32"):
    result = cairn("pull", f"{folder}:{tag}", env={"XDG_CACHE_HOME": folder.parent / "cache"})
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.splitlines()[-1])


def output_of(program, *arguments):
    result = subprocess.run([PROGRAMS / program, *map(str, arguments)], capture_output=True)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout
