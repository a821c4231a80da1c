"""Shapes: the short form, from name to type word, or else JSON Schema."""

from corbie.core.values import Blob, Value
from corbie.formats.places import Fault, below, kind_of

# For each word: the types that it accepts (none means all), its name in a message, its JSON Schema.
_WORDS: dict[str, tuple[tuple[type, ...], str, dict[str, Value]]] = {
    "string": ((str,), "text", {"type": "string"}),
    "number": ((int, float), "a number", {"type": "number"}),
    "boolean": ((bool,), "true or false", {"type": "boolean"}),
    "list": ((list,), "a list", {"type": "array", "items": {}}),
    "map": ((dict,), "a map", {"type": "object"}),
    "blob": ((Blob,), "a blob", {"type": "object", "description": "A blob."}),
    "any": ((), "anything", {}),
}
TYPE_WORDS = [word + mark for word in _WORDS for mark in ("", "?")]


def is_json_schema(shape: dict[str, Value]) -> bool:
    return shape.get("type") == "object"


def declared_names(shape: dict[str, Value]) -> list[str]:
    """The names that a sound shape lists at its top."""
    return list(shape.get("properties", {}) if is_json_schema(shape) else shape)


def as_json_schema(shape: dict[str, Value], *, closed: bool = False) -> dict[str, Value]:
    """A sound shape as JSON Schema. With `closed`, a short form rejects other names."""
    if is_json_schema(shape):
        return shape
    return {
        "type": "object",
        "properties": {name: dict(_WORDS[word.rstrip("?")][2]) for name, word in shape.items()},
        "required": [name for name, word in shape.items() if not word.endswith("?")],
        **({"additionalProperties": False} if closed else {}),
    }


def fit_short(shape: dict[str, Value], value: Value, *, closed: bool = False) -> list[str]:
    """Every way in which `value` does not fit a sound short form, each as `<place>: <cause>`."""
    if type(value) is not dict:
        return [f"expected a map, got {kind_of(value)}"]
    mismatches = []
    for name, word in shape.items():
        types, wanted, _ = _WORDS[word.rstrip("?")]
        if name not in value:
            if not word.endswith("?"):
                mismatches.append(f"{name}: missing; expected {wanted}")
        elif types and type(value[name]) not in types:
            mismatches.append(f"{name}: expected {wanted}, got {kind_of(value[name])}")
    if closed:
        mismatches += [f"{below('', name)}: unknown name" for name in value if name not in shape]
    return mismatches


def check_shape(shape: Value, *, isolate: bool = False) -> list[Fault]:
    """Everything that is wrong with a shape itself. A shape with no fault is sound.

    Validating a schema's defaults can take any time. Outside a worker, which its parent can stop,
    pass `isolate` to have that done in a subprocess.
    """
    if type(shape) is not dict:
        return [([], f"expected a shape such as {{ name: string }}, got {kind_of(shape)}")]
    if is_json_schema(shape):
        from corbie.formats.schema import json_schema

        return json_schema.check(shape, isolate)
    faults: list[Fault] = []
    for name, word in shape.items():
        if word not in TYPE_WORDS:
            advice = "add ? if it is optional, or write JSON Schema, starting with type: object"
            shown = f'"{word[:80]}"' if type(word) is str else kind_of(word)
            faults.append(([name], f"{shown} is not one of {', '.join(_WORDS)}; {advice}"))
        elif name.endswith("?"):
            faults.append(([name], f'the ? goes after the type, as in "{word.rstrip("?")}?"'))
    return faults
