"""Reads the generated drafters, whose tensors are floats or token ids."""

import io
import math
import struct

import numpy as np

NUMBERS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
STRING, ARRAY = 8, 9
TENSOR_TYPES = {0: np.float32, 27: np.int64}


class PlainGguf:
    def __init__(self, path):
        data = path.read_bytes()
        self._stream = io.BytesIO(data[8:])
        tensors, keys = self._number("Q"), self._number("Q")
        self.metadata = {self._value(STRING): self._value(self._number("I")) for _ in range(keys)}
        places = [self._place() for _ in range(tensors)]
        start = math.ceil((8 + self._stream.tell()) / 32) * 32
        self.tensors = {
            name: np.frombuffer(data, kind, math.prod(shape), start + offset).reshape(shape)
            for name, shape, kind, offset in places
        }

    def setting(self, key, default=None):
        return self.metadata.get(f"{self.metadata['general.architecture']}.{key}", default)

    def __contains__(self, name):
        return f"{name}.weight" in self.tensors

    def __getitem__(self, name):
        return self.tensors[f"{name}.weight"]

    def _number(self, code):
        return struct.unpack(f"<{code}", self._stream.read(struct.calcsize(code)))[0]

    def _value(self, kind):
        if kind == STRING:
            return self._stream.read(self._number("Q")).decode()
        if kind == ARRAY:
            element = self._number("I")
            return [self._value(element) for _ in range(self._number("Q"))]
        return self._number(NUMBERS[kind])

    def _place(self):
        name = self._value(STRING)
        shape = [self._number("Q") for _ in range(self._number("I"))]
        return name, shape[::-1], TENSOR_TYPES[self._number("I")], self._number("Q")
