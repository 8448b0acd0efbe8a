"""Cuts a generated model into the parts of a split GGUF file."""

import io
import struct

GGUF_ALIGNMENT = 32
GGUF_UINT16, GGUF_INT32, GGUF_STRING, GGUF_ARRAY = 2, 5, 8, 9
GGUF_NUMBERS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}


def take_apart(path):
    """A GGUF file's encoded settings, and each tensor's name, encoded description and data."""
    data = path.read_bytes()
    stream = io.BytesIO(data)

    def number(code):
        return struct.unpack(f"<{code}", stream.read(struct.calcsize(code)))[0]

    def value(kind):
        if kind == GGUF_STRING:
            return stream.read(number("Q"))
        if kind == GGUF_ARRAY:
            element = number("I")
            return [value(element) for _ in range(number("Q"))]
        return number(GGUF_NUMBERS[kind])

    _, _, tensor_count, setting_count = struct.unpack("<4sIQQ", stream.read(24))
    settings, places = [], []
    for _ in range(setting_count):
        start = stream.tell()
        value(GGUF_STRING)
        value(number("I"))
        settings.append(data[start : stream.tell()])
    for _ in range(tensor_count):
        start = stream.tell()
        name = value(GGUF_STRING).decode()
        stream.read(8 * number("I") + 4)  # Its shape and type.
        places.append((name, data[start : stream.tell()], number("Q")))
    weights = data[stream.tell() + -stream.tell() % GGUF_ALIGNMENT :]
    ends = [offset for _, _, offset in places[1:]] + [len(weights)]
    return settings, [
        (name, description, weights[offset:end])
        for (name, description, offset), end in zip(places, ends, strict=True)
    ]


def write_gguf(path, settings, tensors):
    def aligned(data):
        return data + bytes(-len(data) % GGUF_ALIGNMENT)

    head = struct.pack("<4sIQQ", b"GGUF", 3, len(tensors), len(settings)) + b"".join(settings)
    weights = b""
    for _, description, data in tensors:
        head += description + struct.pack("<Q", len(weights))
        weights += aligned(data)
    path.write_bytes(aligned(head) + weights)


def split_by_expert_matrix(model, folder):
    """Writes five parts: the settings, the other tensors, and experts' gates, ups and downs."""
    settings, tensors = take_apart(model)
    # A published file may have no tensor in its first part.
    parts = [[], [tensor for tensor in tensors if "_exps." not in tensor[0]]]
    for matrix in ("gate", "up", "down"):
        parts.append([tensor for tensor in tensors if f"_{matrix}_exps." in tensor[0]])
    paths = []
    for index, part in enumerate(parts):
        split = [
            struct.pack(f"<Q{len(key)}sI{GGUF_NUMBERS[kind]}", len(key), key, kind, value)
            for key, kind, value in (
                (b"split.no", GGUF_UINT16, index),
                (b"split.count", GGUF_UINT16, len(parts)),
                (b"split.tensors.count", GGUF_INT32, len(tensors)),
            )
        ]
        paths.append(folder / f"model-{index + 1:05}-of-{len(parts):05}.gguf")
        write_gguf(paths[-1], split if index else settings + split, part)
    return paths
