"""Drafters' logits and choices against other implementations, on targets that transformers runs."""

import functools
import json
from itertools import accumulate

import numpy as np
import numpy_drafters
import pytest
import torch
from convert.checkpoints import SIZES, convert, output_of, random_model, save
from plain_gguf import PlainGguf
from transformers import AutoConfig, AutoModel, Gemma4AssistantConfig, Gemma4AssistantForCausalLM

DEPTH = 5
# Within the first page, with a draft that crosses its edge, and beyond it.
LENGTHS = [2, 126, 150]
SHAPES = [
    "eagle3",
    "eagle3-normed",
    "dflash",
    "dflash-windows",
    "dflash2",
    "dspark",
    "dspark-reduced",
]
TOLERANCE = 0.002  # In logits whose standard deviation is about 2.

LAYER_NAMES = {
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}


class Pairing:
    """A target in transformers and as a GGUF file, with drafters generated for it."""

    def __init__(self, cairn, folder, model):
        self.model = model
        self.folder = folder
        self.path = convert(cairn, save(model, folder / "target"))
        self.drafter = functools.cache(self._generate)

    def _generate(self, shape):
        output_of("generate_drafter", shape, self.path, "F32", self.folder / shape)
        return PlainGguf(self.folder / shape)

    def draft(self, shape, tokens, least_probability=0):
        self.drafter(shape)
        arguments = [self.path, self.folder / shape, DEPTH, least_probability, *tokens]
        trace = json.loads(output_of("dump_drafts", *arguments))
        return trace["tokens"], np.array(trace["logits"])

    def numpy_target(self, tokens):
        last = []
        hook = self.model.model.norm.register_forward_pre_hook(lambda _, rows: last.extend(rows))
        output = self.model(torch.tensor([tokens[:-1]]), output_hidden_states=True)
        hook.remove()
        return numpy_drafters.Target(
            self.model.get_input_embeddings().weight.numpy(),
            self.model.lm_head.weight.numpy(),
            [rows[0].double().numpy() for rows in [*output.hidden_states[:-1], *last]],
        )

    def numpy_draft(self, shape, tokens, drafts):
        run = numpy_drafters.eagle3 if shape.startswith("eagle3") else numpy_drafters.dflash
        return run(self.drafter(shape), self.numpy_target(tokens), tokens, drafts)


def random_tokens(length):
    return np.random.default_rng(length).integers(256, size=length).tolist()


def load_weights(model, file, names, layer_prefix, layer_names):
    weights = {theirs: file[ours] for ours, theirs in names.items()}
    for layer in range(file.setting("block_count")):
        for ours, theirs in (LAYER_NAMES | layer_names).items():
            if f"blk.{layer}.{ours}" in file:
                weights[f"{layer_prefix}.{layer}.{theirs}"] = file[f"blk.{layer}.{ours}"]
    model.load_state_dict(
        {
            name if name.endswith("scalar") else f"{name}.weight": torch.tensor(values)
            for name, values in weights.items()
        }
    )
    return model.eval().requires_grad_(False)


@pytest.fixture(scope="module")
def qwen(cairn, tmp_path_factory):
    model = random_model("qwen3", **SIZES | {"hidden_size": 96, "num_hidden_layers": 5})
    model.get_input_embeddings().weight *= 96**0.5
    model.lm_head.weight *= 96**0.5
    return Pairing(cairn, tmp_path_factory.mktemp("qwen"), model)


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("shape", SHAPES)
def test_logits_and_choices_are_those_of_the_authors_arithmetic(qwen, shape, length):
    tokens = random_tokens(length)
    drafts, logits = qwen.draft(shape, tokens)
    expected, choices = qwen.numpy_draft(shape, tokens, drafts)
    assert len(drafts) == DEPTH
    assert expected.std() > 1
    np.testing.assert_allclose(logits, expected, atol=TOLERANCE)
    for token, choice in zip(drafts, choices, strict=True):
        assert choice.scores[token] > max(choice.scores.values()) - TOLERANCE


@pytest.mark.parametrize("shape", ["eagle3", "dflash", "dflash2", "dspark", "dspark-reduced"])
def test_a_draft_ends_before_its_first_doubtful_token(qwen, shape):
    cuts = set()
    for length in range(20, 24):
        tokens = random_tokens(length)
        drafts, _ = qwen.draft(shape, tokens)
        _, choices = qwen.numpy_draft(shape, tokens, drafts)
        lows = [1, *accumulate((choice.probability for choice in choices), min), 0]
        for kept in range(DEPTH + 1):
            if lows[kept] - lows[kept + 1] > 0.02:
                cuts.add(kept)
                limit = (lows[kept] + lows[kept + 1]) / 2
                assert qwen.draft(shape, tokens, limit)[0] == drafts[:kept]
    assert cuts > {0, DEPTH}


@pytest.mark.parametrize("length", LENGTHS)
def test_dflash_has_the_logits_of_transformers(qwen, length):
    file = qwen.drafter("dflash")
    config = AutoConfig.for_model(
        "muse_glimmer_assistant",
        hidden_size=96,
        intermediate_size=file.setting("feed_forward_length"),
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=64,
        layer_types=["full_attention"] * 2,
        target_layer_ids=[layer - 1 for layer in file.setting("target_layers")],
        rope_parameters={"rope_type": "default", "rope_theta": file.setting("rope.freq_base")},
    )
    names = {
        "fc": "encoder.fc",
        "enc.output_norm": "encoder.output_norm_enc",
        "output_norm": "norm",
    }
    layer_names = {"ffn_norm": "post_attention_layernorm"}
    drafter = load_weights(AutoModel.from_config(config), file, names, "layers", layer_names)

    tokens = random_tokens(length)
    states = qwen.model(torch.tensor([tokens[:-1]]), output_hidden_states=True).hidden_states
    block = [tokens[-1]] + [file.metadata["tokenizer.ggml.mask_token_id"]] * DEPTH
    hidden = drafter(
        noise_embeds=qwen.model.get_input_embeddings()(torch.tensor([block])),
        context_hidden_states=torch.cat([states[id + 1] for id in config.target_layer_ids], -1),
        attention_mask={"full_attention": None},
    ).last_hidden_state
    _, logits = qwen.draft("dflash", tokens)
    np.testing.assert_allclose(logits, qwen.model.lm_head(hidden)[0], atol=TOLERANCE)


GEMMA = SIZES | {
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 24,
    "hidden_size_per_layer_input": 0,
    "vocab_size_per_layer_input": 0,
}
SLIDING, FULL = "sliding_attention", "full_attention"


@pytest.fixture(scope="module")
def gemma(cairn, tmp_path_factory):
    layers = {"num_hidden_layers": 6, "layer_types": [SLIDING, FULL] * 3, "num_kv_shared_layers": 2}
    model = random_model("gemma4_text", **GEMMA | layers)
    # Gemma 4 does not scale its scores, and sharp attention magnifies rounding.
    for layer in model.model.layers:
        layer.self_attn.q_norm.weight *= 0.3
    return Pairing(cairn, tmp_path_factory.mktemp("gemma"), model)


def gemma_assistant(file):
    sizes = {
        "hidden_size": file.setting("embedding_length"),
        "intermediate_size": file.setting("feed_forward_length"),
        "rms_norm_eps": file.setting("attention.layer_norm_rms_epsilon"),
        "num_hidden_layers": 3,
        "layer_types": [SLIDING, SLIDING, FULL],
    }
    config = Gemma4AssistantConfig(
        text_config=GEMMA | sizes, backbone_hidden_size=GEMMA["hidden_size"]
    )
    file.tensors["tied.weight"] = file["token_embd"]
    names = {
        "token_embd": "model.embed_tokens",
        "tied": "lm_head",
        "output_norm": "model.norm",
        "nextn.pre_projection": "pre_projection",
        "nextn.post_projection": "post_projection",
    }
    layer_names = {
        "post_attention_norm": "post_attention_layernorm",
        "ffn_norm": "pre_feedforward_layernorm",
        "post_ffw_norm": "post_feedforward_layernorm",
        "layer_output_scale": "layer_scalar",
    }
    model = Gemma4AssistantForCausalLM(config)
    return load_weights(model, file, names, "model.layers", layer_names)


@pytest.mark.parametrize("length", LENGTHS)
def test_gemmas_assistant_has_the_logits_of_transformers(gemma, length):
    tokens = random_tokens(length)
    drafts, logits = gemma.draft("assistant", tokens)
    assert len(drafts) == DEPTH
    assistant = gemma_assistant(gemma.drafter("assistant"))
    output = gemma.model.model(torch.tensor([tokens[:-1]]), return_shared_kv_states=True)
    shared = dict(output.shared_kv_states)
    # transformers shows the assistant all that its cache holds, which after a prompt is more than
    # the window of the assistant's position.
    shared[SLIDING] = [rows[:, :, 1 - GEMMA["sliding_window"] :] for rows in shared[SLIDING]]
    hidden = output.last_hidden_state[:, -1:]
    for token, row in zip([tokens[-1], *drafts[:-1]], logits, strict=True):
        embedded = gemma.model.get_input_embeddings()(torch.tensor([[token]]))
        expected = assistant(
            inputs_embeds=torch.cat([embedded, hidden], -1),
            position_ids=torch.tensor([[length - 1]]),
            shared_kv_states=shared,
        )
        np.testing.assert_allclose(row, expected.logits[0, 0], atol=TOLERANCE)
        hidden = expected.last_hidden_state
