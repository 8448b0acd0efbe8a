"""Holds what the program says to what earlier releases said, in pins/. It may say more.

`make pins` adds what is new, and changes nothing that is pinned.
"""

import json
import os
import re
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "pins"
STORED = Path(__file__).parent / "stored"
CACHE = STORED / "downloads-1"
MODEL = next(CACHE.glob("cairn/models/acme/tiny/converted/*/*.gguf"))
RECORDING = "CAIRN_RECORD" in os.environ

# These differ by run, machine or release, or are prose, so only their types are pinned.
VARYING = re.compile(
    r"(^|[ ._])(ms|seconds?|ts|bytes|time|created|\w+_at|release_date|fingerprint)$"
    r"|error\.message$|(item|call)_id$|signature$|path$|build_info$|description$|draft_n"
    r"|^placement|tokens_per_step|bos_token"
)
RANDOM_ID = re.compile(r"([a-z]+[-_])[0-9A-Za-z]{16,}")
IN_ORDER = "(in order)"
JOINED = re.compile(
    r"[ .](content|text|delta|arguments|partial_json|thinking|reasoning_content|tokens)$"
)


def flatten(value, path=""):
    """Each value in a JSON document by its path. A list of plain values is one value."""
    if isinstance(value, dict) and value:
        members = [(f"{path}.{key}".lstrip("."), member) for key, member in value.items()]
    elif isinstance(value, list) and any(isinstance(each, dict) for each in value):
        members = [(f"{path}[{index}]", each) for index, each in enumerate(value)]
        members.append((f"{path}.length", len(value)))
    else:
        return {path: value}
    return {key: leaf for place, member in members for key, leaf in flatten(member, place).items()}


def flatten_stream(events):
    """The same for (name, data) events, however a slow reader made the server join them.

    Fragments are put together, and any other field keeps its last value.
    """
    order, fields = [], {}
    for name, data in events:
        if isinstance(data, dict):
            name = f"{name}{data.get('index', data.get('output_index', ''))}"
            if isinstance(data.get("delta"), dict) and "type" in data["delta"]:
                name += "/" + data["delta"]["type"]
            for path, value in flatten(data).items():
                key = name + " " + re.sub(r"\[\d+\]", "[]", path)
                if JOINED.search(key) and fields.get(key) is not None:
                    value = fields[key] + value if value else fields[key]
                if not path.endswith(".length"):
                    fields[key] = value
        if name not in order[-1:]:
            order.append(name)
    return {IN_ORDER: order} | fields


def type_of(value):
    names = {bool: "boolean", int: "integer", float: "number", str: "string", list: "list"}
    return None if value is None else f"<{names.get(type(value), 'object')}>"


def pin_for(path, value, varying):
    is_varying = VARYING.search(path) or (varying and re.search(varying, path))
    if value == {} or (is_varying and not (path.endswith("bytes") and isinstance(value, list))):
        return type_of(value)
    if isinstance(value, str) and (match := RANDOM_ID.fullmatch(value)):
        return f"{match[1]}*"
    return value


def is_in_order(wanted, found):
    rest = iter(found)
    return all(each in rest for each in wanted)


def keeps(pin, value):
    if isinstance(pin, float):
        # Kernels for other instruction sets round differently.
        return type_of(value) in ("<number>", "<integer>") and value == pytest.approx(
            pin, 2e-3, 1e-4
        )
    if isinstance(pin, list):
        return isinstance(value, list) and len(pin) == len(value) and all(map(keeps, pin, value))
    if isinstance(pin, str) and pin.endswith("*") and isinstance(value, str):
        return value.startswith(pin[:-1])
    if (
        pin is not None
        and pin == type_of(value)
        or (pin, type_of(value)) == ("<number>", "<integer>")
    ):
        return True
    return type(pin) is type(value) and pin == value


def broken_pins(pinned, fields):
    faults = []
    for path, pin in pinned.items():
        if pin == "<object>" and any(key.startswith(f"{path}.") for key in fields):
            continue
        if path not in fields:
            faults.append(f"{path} is gone")
        elif not (is_in_order if path == IN_ORDER else keeps)(pin, fields[path]):
            faults.append(f"{path} was {pin!r}, and is {fields[path]!r}")
    return faults


def read_pins(file, name, new):
    """What `file` pins under `name`, after `new` has joined it if pins are being recorded."""
    path = FOLDER / f"{file}.json"
    groups = json.loads(path.read_text()) if path.exists() else {}
    if RECORDING:
        groups[name] = new | groups.get(name, {})
        texts = [
            f"{json.dumps(group)}: {{\n"
            + ",\n".join(f"  {json.dumps(key)}: {json.dumps(pin)}" for key, pin in pins.items())
            + "\n}"
            for group, pins in groups.items()
        ]
        path.write_text("{" + ",\n".join(texts) + "}\n")
    assert groups.get(name), f"{path.name} has nothing for {name!r}; 'make pins' adds it"
    return groups[name]


def check(file, name, fields, varying=None):
    """Fails unless `fields` keep their pins. Paths that match `varying` pin only a type."""
    new = {path: pin_for(path, value, varying) for path, value in fields.items()}
    faults = broken_pins(read_pins(file, name, new), fields)
    assert not faults, f"{name} breaks a promise in docs/compatibility.md:\n" + "\n".join(faults)
