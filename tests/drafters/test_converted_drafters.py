"""Checkpoints in their authors' layouts convert to drafters that have the oracles' logits."""

# ruff: noqa: F811 (the imported fixtures)
import copy
import json

import numpy as np
import pytest
import torch
from convert.checkpoints import SIZES, convert, flash_next, named_model, output_of, save
from safetensors.torch import load_file, save_file
from test_drafter_logits import (  # noqa: F401
    DEPTH,
    LAYER_NAMES,
    SHAPES,
    TOLERANCE,
    gemma,
    gemma_assistant,
    qwen,
    random_tokens,
)

TOKENS = random_tokens(40)
SOURCE_NAMES = LAYER_NAMES | {
    "token_embd": "embed_tokens",
    "output": "lm_head",
    "output_norm": "norm",
    "fc": "fc",
    "attn_norm_2": "hidden_norm",
    "ffn_norm": "post_attention_layernorm",
    "attn_conv_base": "attention_conv.base_kernel",
    "attn_conv_proj": "attention_conv.kernel_projection",
    "ffn_conv_base": "mlp_conv.base_kernel",
    "ffn_conv_proj": "mlp_conv.kernel_projection",
    "selector_predecessor": "candidate_selector.predecessor_codebook",
    "selector_successor": "candidate_selector.successor_codebook",
    "selector_hidden": "candidate_selector.hidden_projection",
    "markov_w1": "markov_head.markov_w1",
    "markov_w2": "markov_head.markov_w2",
    "conf_proj": "confidence_head.proj",
}
LAYER_SETTINGS = {
    "num_hidden_layers": "block_count",
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "head_dim": "attention.key_length",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "rope_theta": "rope.freq_base",
    "max_position_embeddings": "context_length",
    "sliding_window": "attention.sliding_window",
}
OWN_SETTINGS = {
    "input_embedding_scale": "embedding_scale",
    "output_multiplier": "logit_scale",
} | {
    name: name
    for name in [
        *["block_size", "sample_from_anchor", "final_logit_softcapping"],
        *["conv_kernel_size", "conv_group_size", "selector_rank", "selector_top_k"],
        *["target_hidden_size", "norm_before_residual", "norm_before_fc"],
    ]
}
# These go into the speculators format, and the others into their authors' own.
SPECULATORS = {"eagle3-normed": "eagle3", "dspark-reduced": "dspark"}


def checkpoint_tensors(file, shape):
    is_eagle = shape.startswith("eagle3")
    names = SOURCE_NAMES | {"enc.output_norm": "input_norm" if is_eagle else "hidden_norm"}
    tensors = {}
    for name, values in file.tensors.items():
        prefix = ""
        if name.startswith("blk."):
            _, layer, name = name.split(".", 2)
            prefix = "midlayer." if shape == "eagle3" else f"layers.{layer}."
        stem = name.removesuffix(".weight").removesuffix(".bias")
        if stem == "d2t":
            tensors["d2t"] = values - np.arange(len(values))
            tensors["t2d"] = np.isin(np.arange(SIZES["vocab_size"]), values)
            continue
        if is_eagle and stem in ["attn_q", "attn_k"]:
            pairs = values.reshape(
                -1, file.setting("attention.key_length") // 2, 2, values.shape[1]
            )
            values = pairs.swapaxes(1, 2).reshape(values.shape)
        suffix = "" if names[stem].endswith("codebook") else name.removeprefix(stem)
        tensors[prefix + names[stem] + suffix] = (
            values[None] if name == "conf_proj.weight" else values
        )
    return {name: torch.tensor(values) for name, values in tensors.items()}


def checkpoint_config(file, shape):
    layer = {name: file.setting(key) for name, key in LAYER_SETTINGS.items()}
    layer["vocab_size"] = SIZES["vocab_size"]
    if windows := file.setting("attention.sliding_window_pattern"):
        layer["layer_types"] = [
            "sliding_attention" if each else "full_attention" for each in windows
        ]
    own = {name: file.setting(key) for name, key in OWN_SETTINGS.items()}
    own["mask_token_id"] = file.metadata.get("tokenizer.ggml.mask_token_id")
    own["markov_rank"] = file["markov_w1"].shape[1] if "markov_w1" in file else None
    own["draft_vocab_size"] = len(file["output"]) if "output" in file else None
    inputs = file.setting("target_layers")
    outputs = [each - 1 for each in inputs]
    if kind := SPECULATORS.get(shape):
        ids = (
            "eagle_aux_hidden_state_layer_ids" if kind == "eagle3" else "aux_hidden_state_layer_ids"
        )
        return own | {
            "speculators_model_type": kind,
            "transformer_layer_config": layer,
            ids: inputs,
        }
    if shape == "eagle3":
        nested = {"eagle_aux_hidden_state_layer_ids": outputs}
        return layer | own | {"architectures": ["LlamaForCausalLMEagle3"], "eagle_config": nested}
    own["target_layer_ids"] = outputs
    if shape == "dspark":
        return layer | own | {"architectures": ["Qwen3DSparkModel"]}
    return layer | {"architectures": ["DFlashDraftModel"], "dflash_config": own}


def write_checkpoint(folder, file, shape, **other_tensors):
    folder.mkdir()
    save_file(checkpoint_tensors(file, shape) | other_tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(checkpoint_config(file, shape)))
    return folder


def draft(target, drafter, least_probability=0):
    trace = json.loads(output_of("dump_drafts", target, drafter, DEPTH, least_probability, *TOKENS))
    return trace["tokens"], np.array(trace["logits"])


@pytest.mark.parametrize("shape", SHAPES)
def test_a_converted_sidecar_drafts_as_the_oracle_does(cairn, tmp_path, qwen, shape):
    folder = write_checkpoint(tmp_path / "drafter", qwen.drafter(shape), shape)
    gguf = convert(cairn, folder)
    drafts, logits = draft(qwen.path, gguf)
    np.testing.assert_allclose(logits, qwen.numpy_draft(shape, TOKENS, drafts)[0], atol=TOLERANCE)
    # The choices also depend on the heads that follow the logits.
    assert drafts == qwen.draft(shape, TOKENS)[0]
    assert draft(qwen.path, gguf, 0.4)[0] == qwen.draft(shape, TOKENS, 0.4)[0]
    assert len(draft(qwen.path, convert(cairn, folder, "Q8_0"))[0]) == DEPTH


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda ids: ids + SIZES["vocab_size"], "outside the vocabulary"),
        (lambda ids: ids[1:], "integers"),
    ],
)
def test_a_wrong_table_of_ids_is_refused(cairn, tmp_path, qwen, change, words):
    file = qwen.drafter("eagle3")
    ids = change(checkpoint_tensors(file, "eagle3")["d2t"])
    folder = write_checkpoint(tmp_path / "drafter", file, "eagle3", d2t=ids)
    result = cairn("pull", folder, env={"XDG_CACHE_HOME": tmp_path / "cache"})
    assert result.returncode != 0
    assert words in result.stderr


@pytest.mark.parametrize("has_tokenizer", [False, True])
def test_gemmas_assistant_converts_back_to_its_file(cairn, tmp_path, gemma, has_tokenizer):
    folder = save(gemma_assistant(gemma.drafter("assistant")), tmp_path / "drafter")
    if not has_tokenizer:
        (folder / "tokenizer.json").unlink()
    drafts, logits = draft(gemma.path, convert(cairn, folder))
    expected_drafts, expected = gemma.draft("assistant", TOKENS)
    assert drafts == expected_drafts
    np.testing.assert_allclose(logits, expected, atol=1e-4)


def randomised(head):
    for values in head.requires_grad_(False).parameters():
        values.normal_(0, 0.3 if values.dim() == 1 else values.shape[-1] ** -0.5)
    return head


def prediction_head(model):
    """The modules of Qwen3.5's head, which transformers lacks, from the model's own classes."""
    trunk = model.model
    width = model.config.hidden_size
    layer = trunk.layers[model.config.layer_types.index("full_attention")]
    norms = {
        name: copy.deepcopy(trunk.norm)
        for name in ["pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"]
    }
    layers = torch.nn.ModuleList([copy.deepcopy(layer)])
    head = torch.nn.ModuleDict(
        norms | {"fc": torch.nn.Linear(2 * width, width, bias=False), "layers": layers}
    )
    return randomised(head)


def predicted_logits(model, head, drafts):
    trunk = model.model
    states = trunk(torch.tensor([TOKENS[:-1]]), use_cache=False).last_hidden_state
    states = torch.cat([torch.zeros_like(states[:, :1]), states], 1)
    for depth in range(len(drafts)):
        embedded = trunk.embed_tokens(torch.tensor([TOKENS + drafts[:depth]]))
        rows = head.fc(
            torch.cat([head.pre_fc_norm_embedding(embedded), head.pre_fc_norm_hidden(states)], -1)
        )
        turns = trunk.rotary_emb(rows, torch.arange(rows.shape[1]).expand(3, 1, -1))
        last = head.norm(head.layers[0](rows, position_embeddings=turns))[:, -1:]
        states = torch.cat([states, last], 1)
    return model.lm_head(states[0, -len(drafts) :])


@pytest.mark.parametrize("name", ["qwen35", "qwen35moe"])
def test_qwen35_keeps_its_prediction_head(cairn, tmp_path, name):
    model = named_model(name)
    head = prediction_head(model)
    folder = save(model, tmp_path / "model")
    headless = convert(cairn, folder)
    tensors = load_file(folder / "model.safetensors") | head.state_dict(prefix="mtp.")
    save_file(tensors, folder / "model.safetensors")
    gguf = convert(cairn, folder)
    for program in ["dump_logits", "dump_libllama_logits"]:
        assert output_of(program, gguf, *TOKENS) == output_of(program, headless, *TOKENS)
    drafts, logits = draft(gguf, gguf)
    assert len(drafts) == DEPTH
    np.testing.assert_allclose(logits, predicted_logits(model, head, drafts), atol=TOLERANCE)


def stream_head(model):
    """Flash-Next's head as vLLM and SGLang have it, from the model's own classes."""
    trunk = model.model
    width = model.config.hidden_size
    norm = type(trunk.hyper_connection_mixer.hc_norm)
    modules = {
        "pre_fc_norm_embedding": norm(width, eps=model.config.rms_norm_eps),
        "pre_fc_norm_hidden": norm(model.config.hc_count * width, eps=model.config.rms_norm_eps),
        "fc_embedding": torch.nn.Linear(width, width, bias=False),
        "fc_hidden": torch.nn.Linear(width, width, bias=False),
        "layers": torch.nn.ModuleList([copy.deepcopy(trunk.layers[-1])]),
        "hyper_connection_mixer": copy.deepcopy(trunk.hyper_connection_mixer),
    }
    return randomised(torch.nn.ModuleDict(modules))


def stream_head_logits(model, head, drafts):
    trunk = model.model
    seen = []
    trunk.hyper_connection_mixer.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    trunk(torch.tensor([TOKENS[:-1]]), use_cache=False)
    states = torch.cat([torch.zeros_like(seen[0][:, :1]), seen[0]], 1)
    for depth in range(len(drafts)):
        embedded = trunk.embed_tokens(torch.tensor([TOKENS + drafts[:depth]]))
        streams = head.pre_fc_norm_hidden(states).unflatten(-1, (model.config.hc_count, -1))
        added = head.fc_embedding(head.pre_fc_norm_embedding(embedded))[:, :, None]
        rows = (head.fc_hidden(streams) + added).flatten(-2)
        count = rows.shape[1]
        turns = trunk.rotary_emb(rows, torch.arange(count).expand(3, 1, -1))
        mask = torch.ones(1, 1, count, count, dtype=torch.bool).tril()
        last = head.layers[0](rows, position_embeddings=turns, attention_mask=mask)[:, -1:]
        states = torch.cat([states, last], 1)
    return model.lm_head(head.hyper_connection_mixer(states[0, -len(drafts) :]))


def test_flash_next_keeps_its_sparse_prediction_head(cairn, tmp_path):
    model = flash_next(indexer_budget=16)
    head = stream_head(model)
    folder = save(model, tmp_path / "model")
    tensors = load_file(folder / "model.safetensors") | head.state_dict(prefix="mtp.")
    save_file(tensors, folder / "model.safetensors")
    gguf = convert(cairn, folder)
    drafts, logits = draft(gguf, gguf)
    assert len(drafts) == DEPTH
    np.testing.assert_allclose(logits, stream_head_logits(model, head, drafts), atol=TOLERANCE)
