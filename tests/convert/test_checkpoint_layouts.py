"""The ways in which published checkpoints lay out the same model convert to the same file."""

import re
import subprocess
from pathlib import Path

import pytest
import torch
from checkpoints import convert, edit_json, named_model, save
from safetensors.torch import load_file, save_file

LLAMA_QUANTIZE = Path(__file__).resolve().parents[2] / ".env" / "build" / "bin" / "llama-quantize"


def edit_tensors(folder, change):
    path = folder / "model.safetensors"
    save_file({name: values.clone() for name, values in change(load_file(path)).items()}, path)


def converted_bytes(cairn, folder):
    return convert(cairn, folder).read_bytes()


def with_separate_experts(tensors):
    separate = {}
    for name, values in tensors.items():
        module, _, matrix = name.rpartition(".")
        if not module.endswith(".experts"):
            separate[name] = values
            continue
        parts = ["gate", "up"] if matrix == "gate_up_proj" else ["down"]
        for expert, rows in enumerate(values):
            for part, chunk in zip(parts, rows.chunk(len(parts)), strict=True):
                separate[f"{module}.{expert}.{part}_proj.weight"] = chunk
    return separate


@pytest.mark.parametrize("name", ["qwen3moe", "qwen35moe", "gemma4-experts"])
def test_fused_and_separate_experts_convert_alike(cairn, tmp_path, name):
    folder = save(named_model(name), tmp_path / "model", save_original_format=False)
    assert any(name.endswith(".gate_up_proj") for name in load_file(folder / "model.safetensors"))
    fused = converted_bytes(cairn, folder)
    edit_tensors(folder, with_separate_experts)
    assert converted_bytes(cairn, folder) == fused


@pytest.mark.parametrize(
    ("name", "model_type", "root", "other"),
    [
        ("gemma3", "gemma3", "language_model.model.", "vision_tower.head.weight"),
        ("gemma4-sharing", "gemma4", "model.language_model.", "model.audio_tower.conv.weight"),
        ("gemma4-sharing", "gemma4", "model.", "model.layers.5.self_attn.k_proj.weight"),
        ("qwen35moe", "qwen3_5_moe", "model.language_model.", "model.visual.pos_embed.weight"),
    ],
)
def test_only_the_language_model_is_kept(cairn, tmp_path, name, model_type, root, other):
    def nest(tensors):
        nested = {
            re.sub(r"^model\.(language_model\.)?", root, name): tensors[name] for name in tensors
        }
        return nested | {other: torch.ones(2, 2)}

    def wrap(config):
        text = {key: config.pop(key) for key in list(config)}
        config |= {"model_type": model_type, "text_config": text}

    folder = save(named_model(name), tmp_path / "model")
    alone = converted_bytes(cairn, folder)
    edit_tensors(folder, nest)
    edit_json(folder / "config.json", wrap)
    assert converted_bytes(cairn, folder) == alone


def as_published_gemma3(config):
    ropes = config.pop("rope_parameters")
    config["rope_theta"] = ropes["full_attention"].pop("rope_theta")
    config["rope_scaling"] = ropes["full_attention"]
    config["rope_local_base_freq"] = ropes["sliding_attention"]["rope_theta"]
    config["sliding_window_pattern"] = config.pop("layer_types").index("full_attention") + 1
    config.pop("tie_word_embeddings")


def as_published_gemma4(config):
    full = next(iter(config.pop("per_layer_config").values()))
    config["global_head_dim"] = full["head_dim"]
    config["num_global_key_value_heads"] = full["num_key_value_heads"]


@pytest.mark.parametrize(
    ("name", "change"), [("gemma3", as_published_gemma3), ("gemma4-experts", as_published_gemma4)]
)
def test_gemmas_published_settings_mean_the_same(cairn, tmp_path, name, change):
    folder = save(named_model(name), tmp_path / "model")
    saved = converted_bytes(cairn, folder)
    edit_json(folder / "config.json", change)
    assert converted_bytes(cairn, folder) == saved


def reported_types(gguf, tag):
    """Each tensor's type in the file, and the type that llama-quantize would give it."""
    run = subprocess.run(
        [LLAMA_QUANTIZE, "--dry-run", "--allow-requantize", gguf, tag],
        capture_output=True,
        text=True,
        errors="replace",
        check=True,
    )
    lines = re.findall(r"\] (\S+) +- \[.*type = +(\w+),(?:.*\((\w+)\))?", run.stderr)
    return {name: (stored, chosen or stored) for name, stored, chosen in lines}


@pytest.mark.parametrize("name", ["qwen35moe", "gemma4-experts", "gemma4-sharing"])
def test_mixes_match_llama_quantize(cairn, tmp_path, name):
    sizes = {"hidden_size": 256, "intermediate_size": 256, "num_attention_heads": 8}
    if "sharing" in name:
        sizes |= {"hidden_size_per_layer_input": 128}
    else:
        sizes |= {
            "moe_intermediate_size": 256,
            "shared_expert_intermediate_size": 256,
        }
    folder = save(named_model(name, **sizes), tmp_path / "model")
    expected = reported_types(convert(cairn, folder, "BF16"), "Q4_K_M")
    actual = reported_types(convert(cairn, folder, "Q4_K_M"), "Q4_K_M")
    assert {"q4_K", "q6_K"} <= {stored for stored, _ in actual.values()}
    assert {name: types[0] for name, types in actual.items()} == {
        name: types[1] for name, types in expected.items()
    }
