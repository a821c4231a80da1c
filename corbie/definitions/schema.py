"""A JSON Schema of definitions, for editors. It is made from the declarations that checking uses.

It requires no field but the type, because any other may arrive by `include`.
"""

from corbie.core.values import Value
from corbie.definitions.fields import BLOCKS, NAME_PATTERN, TYPES, Block
from corbie.formats.schema.shapes import TYPE_WORDS

_Schema = dict[str, Value]


def definition_schema() -> _Schema:
    """Covers flows, statecharts and agents. It is draft 7, which editors support best."""
    blocks = {name: _block(block) for name, block in BLOCKS.items()}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Corbie definition",
        "allOf": [_ref("machine")],
        "definitions": blocks | _kinds(),
    }


def _block(block: Block) -> _Schema:
    fields = {
        name: {"description": field.doc, "allOf": [_ref(field.kind)]}
        for name, field in block.fields.items()
    }
    return _mapping(fields, False)


def _kinds() -> dict[str, _Schema]:
    text: _Schema = {"type": "string"}
    number: _Schema = {"type": "number", "minimum": 0}
    included = {**_mapping({}, False), "type": "object", "required": ["include"]}
    scalars: dict[str, _Schema] = {
        "text": text,
        "name": {"type": "string", "pattern": f"^{NAME_PATTERN}$"},
        "expression": {"type": "string", "pattern": r"^\$\{"},
        "duration": {"type": "string", "pattern": r"^([0-9.]+(ms|[smhd]))+$|\$\{"},
        "size": {"anyOf": [text, number]},
        "restart_limit": {"anyOf": [text, number]},
        "count": {"type": "integer", "minimum": 0},
        "boolean": {"type": "boolean"},
        "after": {"enum": ["failure", "always"]},
        "end": {"enum": ["done", "failed"]},
        "service": {"enum": ["anthropic", "openai-chat"]},
    }
    return {
        **{kind: _either(schema, included) for kind, schema in scalars.items()},
        "targets": _one_or_list(text),
        "texts": _either(_one_or_list(_ref("text")), {"type": "null"}),
        "prose": _one_or_list(_ref("text")),
        "data": {},
        "shape": {
            "type": "object",
            "if": {"properties": {"type": {"const": "object"}}, "required": ["type"]},
            "else": {"additionalProperties": {"enum": TYPE_WORDS}},
        },
        "machine": {
            "type": "object",
            "anyOf": [{"required": [name]} for name in (*TYPES, "include")],
            "allOf": [{"if": {"required": [name]}, "then": _ref(name)} for name in TYPES],
            "if": {"anyOf": [{"required": [name]} for name in TYPES]},
            "else": _either(*map(_ref, TYPES)),
        },
        "child": _if_mapping(_ref("machine"), text),
        "job_or_path": _if_mapping(_ref("job"), text),
        "each_or_items": _if_mapping(_ref("each"), _either({"type": "array"}, _ref("expression"))),
        "sends": _one_or_list(_ref("send")),
        "rules": _mapping({}, _one_or_list(_if_mapping(_ref("transition"), _ref("name")))),
        "stages": _named(_ref("stage")),
        "states": _named(_ref("state")),
        "jobs": _named(_ref("job_or_path")),
        "timers": _named(_ref("text")),
        "tools": _named(
            {"if": {"required": ["machine"]}, "then": _ref("machine_tool"), "else": _ref("tool")}
        ),
    }


def _ref(kind: str) -> _Schema:
    return {"$ref": f"#/definitions/{kind}"}


def _either(*schemas: _Schema) -> _Schema:
    return {"anyOf": list(schemas)}


def _if_mapping(mapping: _Schema, otherwise: _Schema) -> _Schema:
    return {"if": {"type": "object"}, "then": mapping, "else": otherwise}


def _one_or_list(item: _Schema) -> _Schema:
    return {"if": {"type": "array"}, "then": {"items": item}, "else": item}


def _mapping(fields: dict[str, _Schema], others: _Schema | bool) -> _Schema:
    include = {"description": "Files to merge in: <file> or <file>#<dotted.path>."}
    return {
        "type": ["object", "null"],
        "properties": {**fields, "include": {**include, "allOf": [_ref("targets")]}},
        "additionalProperties": others,
    }


def _named(value: _Schema) -> _Schema:
    return {**_mapping({}, value), "propertyNames": {"pattern": f"^{NAME_PATTERN}$"}}
