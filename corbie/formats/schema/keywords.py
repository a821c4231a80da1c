"""Replacements for the keywords where jsonschema uses Python's regexes or binary floats."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from jsonschema import FormatChecker, ValidationError

from corbie.core.jsontext import quote
from corbie.core.values import Value
from corbie.formats.schema.patterns import schema_pattern

_Errors = Iterator[ValidationError]


def pattern_checker() -> FormatChecker:
    """A checker of the format `regex`, for validating a schema against its draft."""
    checker = FormatChecker([])
    checker.checks("regex", ValueError)(
        lambda text: type(text) is not str or bool(schema_pattern(text))
    )
    return checker


def _matches(pattern: str, text: str) -> bool:
    return schema_pattern(pattern).find(text) is not None


def _pattern(_: Any, pattern: str, value: Value, schema: Value) -> _Errors:
    if type(value) is str and not _matches(pattern, value):
        yield ValidationError(f"{quote(value)} does not match the pattern {pattern}")


def _pattern_properties(validator: Any, parts: Value, value: Value, schema: Value) -> _Errors:
    for name in value if type(value) is dict else ():
        for pattern, part in parts.items():
            if _matches(pattern, name):
                yield from validator.descend(value[name], part, path=name)


def _additional_properties(validator: Any, part: Value, value: Value, schema: Value) -> _Errors:
    known, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    for name in value if type(value) is dict else ():
        if name in known or any(_matches(pattern, name) for pattern in patterns):
            continue
        if part is False:
            yield ValidationError("unknown name", path=[name])
        else:
            yield from validator.descend(value[name], part, path=name)


def _multiple_of(_: Any, unit: float, value: Value, schema: Value) -> _Errors:
    """Compares decimals as they are written: in binary, 19.99 is no multiple of 0.01."""
    if type(value) in (int, float) and Fraction(str(value)) % Fraction(str(unit)):
        yield ValidationError(f"{value} is not a multiple of {unit}")


KEYWORDS = {
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "multipleOf": _multiple_of,
}
