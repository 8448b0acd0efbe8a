"""Answers under a schema, from random weights, judged by the jsonschema package."""

import json

import pytest
from jsonschema import Draft202012Validator

WORD = {"type": "string", "maxLength": 5}
SMALL = {"type": "integer", "minimum": -7, "exclusiveMaximum": 130}
FORMATS = ["date", "time", "date-time", "duration", "ipv4", "ipv6", "uuid", "hostname"]
PATTERNS = [r"^[A-Z]{2}-\d{1,4}$", r"^(ab|c\.d){1,3}$", r'^["\\\n]{2}$', "^[à-ü]{1,3}$", "^.{3}$"]
VALUES = [
    WORD,
    SMALL,
    {"type": ["boolean", "null", "integer"]},
    {"type": "number"},
    {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.001},
    {"type": "number", "minimum": -1e25, "maximum": -2.75},
    {"type": "string", "minLength": 3, "maxLength": 3},
    {"enum": ['a"b', 1.5, None, [1, {"x": "é"}]]},
    {"const": {"a": [True]}},
    {"type": "string", "enum": ["red", "green", 3], "minLength": 4},
    {"type": "string", "pattern": "x[0-9]", "maxLength": 6},
    {"type": "string", "format": "email", "maxLength": 12},
    {"type": "string", "format": "uri", "maxLength": 9},
    {"allOf": [SMALL, {"minimum": 100}]},
    {
        "oneOf": [
            {"properties": {"k": {"const": k}}, "required": ["k"], "type": "object"} for k in "ab"
        ]
    },
    {"type": "array", "prefixItems": [SMALL, WORD], "items": False, "minItems": 1},
    {"$ref": "#/$defs/chain"},
    *({"type": "string", "format": name} for name in FORMATS),
    *({"type": "string", "pattern": pattern} for pattern in PATTERNS),
]
CHAIN = {
    "anyOf": [
        {"type": "null"},
        {"type": "array", "items": {"$ref": "#/$defs/chain"}, "maxItems": 1},
    ]
}


def schemas():
    for value, other in zip(VALUES, VALUES[1:] + VALUES[:1], strict=True):
        yield value
        yield {"type": "array", "items": value, "minItems": 1, "maxItems": 2}
        yield {"type": "object", "properties": {"é\n": value, "b": other}, "required": ["é\n"]}
        yield {
            "anyOf": [
                {"required": ["z"], "properties": {}, "allOf": [{"properties": {"z": value}}]},
                other,
            ]
        }


def test_every_answer_finishes_and_validates(serve):
    server = serve("-c", 1024)
    all_schemas = [schema | {"$defs": {"chain": CHAIN}} for schema in schemas()]
    assert len(all_schemas) >= 100
    for seed, schema in enumerate(all_schemas):
        reply = server.ok("/completion", {"prompt": "Hi", "json_schema": schema, "seed": seed})
        assert reply["stop_type"] == "eos", (schema, reply["content"])
        assert "unenforced_schema_keywords" not in reply, schema
        validator = Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)
        validator.validate(json.loads(reply["content"]))


@pytest.mark.parametrize(
    "response_format",
    [
        {"type": "json_schema", "json_schema": {"name": "n", "schema": {"const": [7]}}},
        {"type": "json_schema", "schema": {"const": [7]}},
        {"type": "json_object", "schema": {"const": [7]}},
    ],
)
def test_response_format_takes_a_schema(server, response_format):
    reply = server.ok("/v1/completions", {"prompt": "Hi", "response_format": response_format})
    assert json.loads(reply["choices"][0]["text"]) == [7]


def test_json_object_asks_for_an_object(server):
    body = {"prompt": "Hi", "response_format": {"type": "json_object"}, "max_tokens": 4}
    assert server.ok("/completion", body)["content"].lstrip().startswith("{")


def test_unenforced_keywords_are_reported(server):
    body = {"prompt": "Hi", "json_schema": SMALL | {"multipleOf": 3}}
    for path in ["/completion", "/v1/completions"]:
        assert server.ok(path, body)["unenforced_schema_keywords"] == ["/multipleOf"]
        assert server.events(path, body)[0]["unenforced_schema_keywords"] == ["/multipleOf"]
    server.wait_for_log("/multipleOf")


def test_a_flag_sets_the_default_schema(serve, tmp_path):
    path = tmp_path / "schema.json"
    path.write_text('\ufeff{"const": "x"}\r\n')
    for flags in [("-j", '{"const": "x"}'), ("--json-schema-file", path)]:
        assert json.loads(serve(*flags).ok("/completion", {"prompt": "Hi"})["content"]) == "x"
