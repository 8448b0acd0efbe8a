"""Writes a draft model that is useless: random weights under another model's vocabulary."""

import math
import random
import struct
from pathlib import Path
from typing import BinaryIO

UINT32, FLOAT32, STRING, ARRAY = 4, 6, 8, 9
VALUE_BYTES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}
F32, Q8_0 = 0, 8
BLOCK_VALUES, BLOCK_BYTES = 32, 34
ALIGNMENT = 32
HEAD = 64


def number(file: BinaryIO, size: int) -> int:
    return int.from_bytes(file.read(size), "little")


def skip_value(file: BinaryIO, kind: int) -> int:
    """Returns the length of an array."""
    if kind == ARRAY:
        kind, length = number(file, 4), number(file, 8)
        for _ in range(length):
            skip_value(file, kind)
        return length
    file.read(number(file, 8) if kind == STRING else VALUE_BYTES[kind])
    return 0


def tokenizer_of(model: Path) -> tuple[list[bytes], int]:
    """Its tokenizer's metadata as stored, and the number of tokens."""
    entries, tokens = [], 0
    with model.open("rb") as file:
        if file.read(16)[:4] != b"GGUF":
            raise SystemExit(f"{model} is not a GGUF file")
        for _ in range(number(file, 8)):
            start = file.tell()
            key = file.read(number(file, 8))
            length = skip_value(file, number(file, 4))
            tokens = length if key == b"tokenizer.ggml.tokens" else tokens
            if key.startswith(b"tokenizer."):
                size = file.tell() - start
                file.seek(start)
                entries.append(file.read(size))
    return entries, tokens


def text(words: str) -> bytes:
    return struct.pack("<Q", len(words)) + words.encode()


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % ALIGNMENT)


def layer_shapes(width: int) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {"attn_norm": (width,), "ffn_norm": (width,)}
    shapes |= {"attn_q": (width, width), "attn_output": (width, width)}
    shapes |= {"attn_k": (width, HEAD), "attn_v": (width, HEAD)}
    shapes |= {"ffn_gate": (width, 4 * width), "ffn_up": (width, 4 * width)}
    return shapes | {"ffn_down": (4 * width, width)}


def write_random_drafter(target: Path, share: float, path: Path) -> None:
    """A llama in Q8_0, of about `share` of the target's bytes."""
    entries, tokens = tokenizer_of(target)
    weights = target.stat().st_size * share * BLOCK_VALUES / BLOCK_BYTES
    width = HEAD * max(1, round(math.sqrt(weights) / 1500))
    in_layer = sum(map(math.prod, layer_shapes(width).values()))
    layers = max(1, round((weights - tokens * width) / in_layer))
    shapes: dict[str, tuple[int, ...]] = {"token_embd": (width, tokens), "output_norm": (width,)}
    for layer in range(layers):
        shapes |= {f"blk.{layer}.{name}": shape for name, shape in layer_shapes(width).items()}

    counts = {"block_count": layers, "context_length": 1 << 17, "embedding_length": width}
    counts |= {"feed_forward_length": 4 * width, "attention.head_count": width // HEAD}
    counts |= {"attention.head_count_kv": 1}
    entries += [text(f"llama.{key}") + struct.pack("<II", UINT32, n) for key, n in counts.items()]
    entries += [
        text("general.architecture") + struct.pack("<I", STRING) + text("llama"),
        text("llama.attention.layer_norm_rms_epsilon") + struct.pack("<If", FLOAT32, 1e-5),
    ]

    chance = random.Random(1)
    blocks = [struct.pack("<e", 1e-3) + chance.randbytes(BLOCK_VALUES) for _ in range(4096)]
    header = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(entries)) + b"".join(entries)
    data = bytearray()
    for name, shape in shapes.items():
        kind = F32 if len(shape) == 1 else Q8_0
        header += text(f"{name}.weight")
        header += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, len(data))
        if kind == F32:
            data += padded(struct.pack("<f", 1) * width)
        else:
            data += padded(b"".join(chance.choices(blocks, k=math.prod(shape) // BLOCK_VALUES)))
    path.write_bytes(padded(header) + data)
