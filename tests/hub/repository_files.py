"""Small files for the mock hub's repositories."""

import json
import struct

WIDTH = 32


def named(*paths):
    """Files that hold their own paths. Pulling does not look inside a GGUF."""
    return {path: path.encode() for path in paths}


def safetensors(shapes):
    header, size = {}, 0
    for name, shape in shapes.items():
        end = size + 4 * shape[0] * (shape[1] if len(shape) > 1 else 1)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [size, end]}
        size = end
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + struct.pack("<f", 0.5) * (size // 4)


def checkpoint(sharded=False, **changes):
    """The files of a llama model of one layer."""
    config = {
        "model_type": "llama",
        "num_hidden_layers": 1,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_attention_heads": 4,
        "vocab_size": 3,
        "eos_token_id": 0,
        "max_position_embeddings": 512,
        "tie_word_embeddings": True,
    }
    tokenizer = {
        "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]},
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
    }
    outer = {"model.embed_tokens.weight": [3, WIDTH], "model.norm.weight": [WIDTH]}
    matrices = [f"self_attn.{name}" for name in "qkvo"] + ["mlp.gate", "mlp.up", "mlp.down"]
    layer = {f"model.layers.0.{name}_proj.weight": [WIDTH, WIDTH] for name in matrices}
    layer |= {f"model.layers.0.{n}_layernorm.weight": [WIDTH] for n in ("input", "post_attention")}
    files = {
        "chat_template.jinja": b"{# the template #}",
        "config.json": json.dumps(config | changes).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
    }
    if not sharded:
        return files | {"model.safetensors": safetensors(outer | layer)}
    shards = {"model-1.safetensors": outer, "model-2.safetensors": layer}
    index = {"weight_map": {tensor: name for name, shard in shards.items() for tensor in shard}}
    files["model.safetensors.index.json"] = json.dumps(index).encode()
    return files | {name: safetensors(shard) for name, shard in shards.items()}
