"""EAGLE3, DFlash and DSpark as their authors compute them: whole sequences, and no cache.

Each follows `drafts`, the tokens that Cairn chose, so that a near tie cannot part the two.
"""

from dataclasses import dataclass

import numpy as np


@dataclass
class Target:
    embedding: np.ndarray
    head: np.ndarray
    entering: (
        list  # The residual before each layer and after the last, for all tokens but the last.
    )


@dataclass
class Choice:
    scores: dict  # By token.
    probability: float  # What --spec-draft-p-min is compared with.


def choice_among(tokens, scores, rivals=10):
    best = np.sort(scores)[::-1][:rivals]
    return Choice(dict(zip(tokens, scores, strict=True)), 1 / np.exp(best - best[0]).sum())


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def norm(file, name, x):
    epsilon = file.setting("attention.layer_norm_rms_epsilon")
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * file[name]


def heads(file, name, x):
    return (x @ file[name].T).reshape(len(x), -1, file.setting("attention.key_length"))


def rotate(file, x, first_position, neighbours):
    half = x.shape[-1] // 2
    frequencies = file.setting("rope.freq_base") ** (-np.arange(half) / half)
    turns = np.exp(1j * np.outer(first_position + np.arange(len(x)), frequencies))[:, None]
    left, right = (x[..., ::2], x[..., 1::2]) if neighbours else (x[..., :half], x[..., half:])
    turned = (left + 1j * right) * turns
    return np.concatenate([turned.real, turned.imag], -1)


def attend(queries, keys, values, visible):
    keys, values = (np.repeat(x, queries.shape[1] // x.shape[1], 1) for x in (keys, values))
    scores = np.einsum("qhc,khc->hqk", queries, keys) / np.sqrt(queries.shape[-1])
    weights = np.exp(scores - scores.max()) * visible
    weights /= weights.sum(-1, keepdims=True)
    return np.einsum("hqk,khc->qhc", weights, values).reshape(len(queries), -1)


def feed_forward(file, block, x):
    gate = x @ file[f"{block}.ffn_gate"].T
    return (gate * sigmoid(gate) * (x @ file[f"{block}.ffn_up"].T)) @ file[f"{block}.ffn_down"].T


def taps(file, target):
    return np.hstack([target.entering[layer] for layer in file.setting("target_layers")])


def embed(file, target, tokens):
    return file.tensors.get("token_embd.weight", target.embedding)[tokens]


def head(file, target):
    """The output matrix, and the token of each of its rows."""
    matrix = file.tensors.get("output.weight", target.head)
    return matrix, file.tensors.get("d2t", np.arange(len(matrix)))


def eagle3(file, target, tokens, drafts):
    fused = taps(file, target)
    if file.setting("norm_before_fc"):
        fused = norm(file, "enc.output_norm", fused)
    fused = fused @ file["fc"].T
    matrix, vocabulary = head(file, target)
    logits = []
    for depth in range(len(drafts)):
        # Position p pairs the state at p with the token after it.
        embedded = embed(file, target, tokens[1:] + drafts[:depth])
        normed = norm(file, "blk.0.attn_norm_2", fused)
        joined = np.hstack([norm(file, "blk.0.attn_norm", embedded), normed])
        q, k, v = (heads(file, f"blk.0.attn_{part}", joined) for part in "qkv")
        mixed = attend(rotate(file, q, 0, True), rotate(file, k, 0, True), v, np.tri(len(q)))
        x = normed if file.setting("norm_before_residual") else fused
        x = x + mixed @ file["blk.0.attn_output"].T
        x = x + feed_forward(file, "blk.0", norm(file, "blk.0.ffn_norm", x))
        logits.append(matrix @ norm(file, "output_norm", x[-1]))
        fused = np.vstack([fused, x[-1]])
    return np.array(logits), [choice_among(vocabulary, row) for row in logits]


def convolutions(file, name, x):
    """DFlash2's filters before and after a sublayer, whose kernels depend on its input."""
    if f"{name}_conv_proj" not in file:
        return [lambda rows: rows] * 2
    base = file.tensors[f"{name}_conv_base"]
    dynamic = (x @ file[f"{name}_conv_proj"].T).reshape(len(x), *base.shape[:2], -1)
    kernels = base + np.repeat(dynamic, file.setting("conv_group_size"), -1)

    def convolve(side, rows):
        delayed = (np.pad(rows, ((tap, 0), (0, 0)))[: len(rows)] for tap in range(base.shape[1]))
        return sum(kernels[:, side, tap] * shifted for tap, shifted in enumerate(delayed))

    return [lambda rows: convolve(0, rows), lambda rows: convolve(1, rows)]


def denoise(file, target, anchor, slots):
    context = norm(file, "enc.output_norm", taps(file, target) @ file["fc"].T)
    block_tokens = [anchor] + [file.metadata["tokenizer.ggml.mask_token_id"]] * (slots - 1)
    x = embed(file, target, block_tokens) * file.setting("embedding_scale", 1)
    distance = len(context) + np.arange(slots)[:, None] - np.arange(len(context) + slots)
    layers = file.setting("block_count")
    for layer, sliding in enumerate(file.setting("attention.sliding_window_pattern", [0] * layers)):
        block = f"blk.{layer}"
        visible = np.ones(distance.shape, bool)
        if sliding:
            visible = (distance >= 0) & (distance < file.setting("attention.sliding_window"))
        rows = norm(file, f"{block}.attn_norm", x)
        before, after = convolutions(file, f"{block}.attn", rows)
        rows = before(rows)
        q = norm(file, f"{block}.attn_q_norm", heads(file, f"{block}.attn_q", rows))
        k, v = (heads(file, f"{block}.attn_{part}", np.vstack([context, rows])) for part in "kv")
        k = rotate(file, norm(file, f"{block}.attn_k_norm", k), 0, False)
        mixed = attend(rotate(file, q, len(context), False), k, v, visible)
        x = x + after(mixed @ file[f"{block}.attn_output"].T)
        rows = norm(file, f"{block}.ffn_norm", x)
        before, after = convolutions(file, f"{block}.ffn", rows)
        x = x + after(feed_forward(file, block, before(rows)))
    return norm(file, "output_norm", x)


def choose_in_block(file, vocabulary, logits, hidden, previous):
    if "selector_hidden" in file:
        rivals = file.setting("selector_top_k")
        best = np.argsort(-logits)[:rivals]
        wish = file["selector_predecessor"][previous] * (file["selector_hidden"] @ hidden)
        scores = logits[best] + file["selector_successor"][vocabulary[best]] @ wish
        return choice_among(vocabulary[best], scores, rivals)
    if "markov_w1" not in file:
        return choice_among(vocabulary, logits)
    memory = file["markov_w1"][previous]
    choice = choice_among(vocabulary, logits + file["markov_w2"] @ memory)
    if "conf_proj" in file:
        logit = file["conf_proj"] @ np.hstack([hidden, memory]) + file.tensors["conf_proj.bias"]
        choice.probability = sigmoid(logit).item()
    return choice


def dflash(file, target, tokens, drafts):
    idle = 0 if file.setting("sample_from_anchor", "markov_w1" in file) else 1
    hidden = denoise(file, target, tokens[-1], idle + len(drafts))
    matrix, vocabulary = head(file, target)
    logits = hidden @ matrix.T * file.setting("logit_scale", 1)
    if cap := file.setting("final_logit_softcapping"):
        logits = cap * np.tanh(logits / cap)
    slots = zip(logits[idle:], hidden[idle:], [tokens[-1], *drafts[:-1]], strict=True)
    return logits, [choose_in_block(file, vocabulary, *slot) for slot in slots]
