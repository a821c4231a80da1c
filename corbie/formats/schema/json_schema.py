"""JSON Schema, with defaults. Importing this is slow, so it is done only when needed."""

import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import jsonschema
import referencing
import referencing.exceptions
import referencing.jsonschema

from corbie.core.encoding import pack, unpack
from corbie.core.jsontext import quote, write_json
from corbie.core.limits import GIB
from corbie.core.values import Blob, Value
from corbie.formats.places import Fault, kind_of, place_of
from corbie.formats.schema.keywords import KEYWORDS, pattern_checker
from corbie.platform.resources import DATA, lower_limit

_MESSAGE_CHARACTERS_MAX = 300
_DEFAULTS_TIMEOUT_SECONDS = 5
_DEFAULTS_MEMORY_BYTES = GIB // 2

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
# Keywords that hold schemas for the value itself, and then those for its parts or for later use.
_IN_PLACE = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"}
_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "dependencies"}
_BY_NAME |= {"$defs", "definitions"}
_NESTING = _IN_PLACE | _BY_NAME | {"items", "prefixItems", "additionalItems", "contains"}
_NESTING |= {"additionalProperties", "propertyNames", "unevaluatedItems", "unevaluatedProperties"}
# With these, trying a small default can take any time.
_UNBOUNDED = {"pattern", "patternProperties", "uniqueItems", *_REFERENCES}
_UNBOUNDED |= {"unevaluatedItems", "unevaluatedProperties"}

_Path = list[str | int]


def fit_schema(schema: dict[str, Value], value: Value) -> tuple[Value, list[str]]:
    """`value` completed with a sound schema's defaults, and every way it does not fit.

    A schema's patterns can take any time, so this belongs in a process that can be stopped.
    """
    return _fit(_validator(schema), value)


def check(schema: dict[str, Value], isolate: bool) -> list[Fault]:
    """Faults against the schema's own draft, then in its references, then in its defaults."""
    draft = _draft(schema)
    if draft in (None, jsonschema.Draft3Validator):
        return [
            (["$schema"], "unknown draft; use draft 4 or later, or leave $schema out for 2020-12")
        ]
    checker = draft(draft.META_SCHEMA, format_checker=pattern_checker())
    try:
        faults: list[Fault] = [
            (list(error.absolute_path), f"not valid JSON Schema: {_fault_in_schema(error)}")
            for error in checker.iter_errors(schema)
        ]
        return faults or _check_parts(schema, checker, isolate)
    except ValueError:
        return [([], "an $id in the schema is not a URI")]
    except (RecursionError, OverflowError):
        return [([], "the schema, or a pattern in it, is too deep or too large")]


def _fault_in_schema(error: Any) -> str:
    if error.validator == "format":
        return f"{quote(error.instance)} is not a JavaScript regular expression: {error.cause}"
    return _shortened(error.message)


def _draft(schema: dict[str, Value]) -> Any:
    if "$schema" not in schema:
        return jsonschema.Draft202012Validator
    if type(schema["$schema"]) is not str:
        return None
    unknown: Any = None
    try:
        return jsonschema.validators.validator_for(schema, default=unknown)
    except ValueError:
        return None


def _validator(schema: dict[str, Value]) -> Any:
    extend: Any = jsonschema.validators.extend
    # A `$schema` would make jsonschema switch back to its own keywords from ours.
    bare = {keyword: held for keyword, held in schema.items() if keyword != "$schema"}
    # The default registry would fetch a remote reference.
    return extend(_draft(schema), KEYWORDS)(bare, registry=referencing.Registry())


def _fit(validator: Any, value: Value) -> tuple[Value, list[str]]:
    completed = _complete(validator.schema, value)
    try:
        errors = validator.iter_errors(_with_blobs_as_maps(completed))
        return completed, list(dict.fromkeys(text for error in errors for text in _explain(error)))
    except referencing.exceptions.Unresolvable as error:
        return completed, [f"the reference {quote(error.ref)} is not inside the shape"]
    except RecursionError:
        return completed, ["the value is nested too deeply to check against its schema"]
    except re.error:
        return completed, ["beside unevaluatedProperties, only a plain pattern can be used"]
    except (OverflowError, ValueError):
        return completed, ["a number is too large to check against its schema"]


def _complete(schema: Value, value: Value) -> Value:
    if type(schema) is not dict:
        return value
    if type(value) is list and type(schema.get("items")) is dict:
        skipped = len(prefix) if type(prefix := schema.get("prefixItems")) is list else 0
        return value[:skipped] + [_complete(schema["items"], item) for item in value[skipped:]]
    if type(value) is dict and "properties" in schema:
        value = dict(value)
        for name, part in schema["properties"].items():
            if name in value:
                value[name] = _complete(part, value[name])
            elif type(part) is dict and "default" in part:
                value[name] = _complete(part, part["default"])
    return value


def _with_blobs_as_maps(value: Value) -> Value:
    """A schema sees a blob as a script does."""
    if type(value) is dict:
        return {key: _with_blobs_as_maps(item) for key, item in value.items()}
    if type(value) is list:
        return [_with_blobs_as_maps(item) for item in value]
    return {"type": value.type, "size": value.size} if type(value) is Blob else value


def _explain(error: Any) -> list[str]:
    place, wanted = place_of(error.absolute_path), error.validator_value
    if error.validator == "required" and type(wanted) is list:
        missing = [name for name in wanted if name not in error.instance]
        return [f"{place_of([name], place)}: missing" for name in missing]
    if error.validator == "type":
        types = [wanted] if type(wanted) is str else wanted
        cause = f"expected {' or '.join(types)}, got {kind_of(error.instance)}"
    elif error.validator in ("enum", "const"):
        choices = wanted if error.validator == "enum" else [wanted]
        cause = _shortened(f"expected {' or '.join(map(write_json, choices))}")
    else:
        cause = _shortened(error.message)
    return [f"{place}: {cause}" if place else cause]


def _shortened(message: str) -> str:
    half = _MESSAGE_CHARACTERS_MAX // 2
    return message if len(message) <= 2 * half else f"{message[:half]} ... {message[-half:]}"


def _children(schema: dict[str, Value]) -> Iterator[tuple[_Path, dict[str, Value]]]:
    for keyword, held in schema.items():
        if keyword not in _NESTING:
            continue
        if type(held) is dict and keyword not in _BY_NAME:
            yield [keyword], held
        elif type(held) in (dict, list):
            pairs = held.items() if type(held) is dict else enumerate(held)
            yield from (([keyword, key], part) for key, part in pairs if type(part) is dict)


def _check_parts(schema: dict[str, Value], checker: Any, isolate: bool) -> list[Fault]:
    dialect = referencing.jsonschema.specification_with(
        schema.get("$schema", ""), default=referencing.jsonschema.DRAFT202012
    )
    faults: list[Fault] = []
    defaults: list[_Path] = []
    references: list[tuple[_Path, Value, Value]] = []
    leads_to: dict[int, list[int]] = {}  # From each subschema to those applied to the same value.
    is_unbounded = False
    registry: Any = referencing.Registry()
    pending: list[tuple[_Path, Value, Any, bool]] = [
        ([], schema, registry.resolver_with_root(dialect.create_resource(schema)), True)
    ]
    for path, part, resolver, takes_defaults in pending:
        leads_to[id(part)] = []
        is_unbounded |= not _UNBOUNDED.isdisjoint(part) or bool(
            type(part.get("default")) in (list, dict) and part["default"]
        )
        if "default" in part and takes_defaults:
            defaults.append(path)
        elif "default" in part:
            text = "a default applies only along properties and items from the top; move it there"
            faults.append(([*path, "default"], text))
        for keyword in _REFERENCES:
            if keyword in part:
                references.append(([*path, keyword], part, _look_up(resolver, part[keyword])))
        checked = set(map(id, dialect.subresources_of(part)))
        for steps, child in _children(part):
            # An older draft does not look inside a newer keyword, such as $defs.
            is_valid = id(child) in checked or checker.is_valid(child)
            if not is_valid or ("$schema" in child and _draft(child) is not _draft(schema)):
                faults.append((path + steps, "not valid JSON Schema in this shape's draft"))
                continue
            if steps[0] in _IN_PLACE:
                leads_to[id(part)].append(id(child))
            is_along = takes_defaults and (steps == ["items"] or steps[0] == "properties")
            inner = resolver.in_subresource(dialect.create_resource(child))
            pending.append((path + steps, child, inner, is_along))
    for path, part, target in references:
        if type(target) is not bool and id(target) not in leads_to:
            faults.append((path, 'it must point at a schema in this shape, such as "#/$defs/name"'))
        leads_to[id(part)].append(id(target))
    try:
        graphlib.TopologicalSorter(leads_to).prepare()
    except graphlib.CycleError as cycle:
        looping = set(cycle.args[1])
        path = next(path for path, part, _ in references if id(part) in looping)
        faults.append((path, "it leads back to itself without going into a property or an item"))
    if faults or not defaults:
        return faults
    return (_try_defaults_isolated if isolate and is_unbounded else _try_defaults)(schema, defaults)


def _look_up(resolver: Any, reference: Value) -> Value:
    try:
        return resolver.lookup(str(reference)).contents
    except (referencing.exceptions.Unresolvable, AttributeError, TypeError, ValueError):
        return None


def _try_defaults(schema: dict[str, Value], paths: list[_Path]) -> list[Fault]:
    validator = _validator(schema)
    faults: list[Fault] = []
    for path in paths:
        part: Value = schema
        for step in path:
            part = part[step]
        _, mismatches = _fit(validator.evolve(schema=part), part["default"])
        faults += [([*path, "default"], f"it does not fit its schema: {m}") for m in mismatches]
    return faults


def _try_defaults_isolated(schema: dict[str, Value], paths: list[_Path]) -> list[Fault]:
    """Use a process that can be stopped: Python cannot interrupt a pattern on another thread."""
    command = [sys.executable, "-P", "-m", __name__]
    try:
        answer = subprocess.check_output(
            command,
            input=pack([schema, paths]),
            stderr=subprocess.DEVNULL,
            timeout=_DEFAULTS_TIMEOUT_SECONDS,
        )
    except subprocess.SubprocessError:
        return [([], "trying its defaults takes too much time or memory; simplify the schema")]
    return [(path, text) for path, text in unpack(answer)]


if __name__ == "__main__":
    lower_limit(DATA, _DEFAULTS_MEMORY_BYTES)
    sys.stdout.buffer.write(pack(_try_defaults(*unpack(sys.stdin.buffer.read()))))
