"""What a YAML scalar means: YAML 1.2's core schema, except that `007` stays text."""

import math
import re

from corbie.core.values import Value

STANDARD_TAG = "tag:yaml.org,2002:"

_WORDS: dict[str, Value] = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
    **{
        sign + word: float(sign + "inf")
        for sign in ("", "+", "-")
        for word in (".inf", ".Inf", ".INF")
    },
}
_NUMBER_STARTS = frozenset("0123456789+-.")
_NUMBER_CHARACTERS_MAX = 250  # Longer runs of digits are no JavaScript number, so they stay text.
_NUMBER = re.compile(
    r"([-+]?(?:0|[1-9][0-9]*)|0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|[-+]?(?:\.[0-9]+|(?:0|[1-9][0-9]*)(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
)
_TEXT_TAGS = ("!", "str", "timestamp")
_TAG_TYPES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "bool": (bool,),
    "int": (int,),
    "float": (int, float),
}
# Everything that YAML 1.1 or 1.2 takes for a boolean, a number, a date or a marker.
_TYPED_ELSEWHERE = (
    r"(?i:y|n|yes|no|on|off|true|false|null)|=|<<"
    r"|[-+]?0[box][0-9a-fA-F_]+"
    r"|[-+]?(?:[0-9][0-9_]*(?::[0-5]?[0-9])*(?:\.[0-9_]*)?|\.[0-9_]+)(?:[eE][-+]?[0-9]+)?"
    r"|[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}(?:[Tt \t][ \t]*[0-9]{1,2}:[0-9]{2}:[0-9]{2}.*)?"
)


def plain_value(text: str) -> Value:
    """The value of a scalar that has neither quotes nor a tag."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in _NUMBER_STARTS or len(text) > _NUMBER_CHARACTERS_MAX:
        return text
    match = _NUMBER.fullmatch(text)
    if match is None:
        return text
    if match[1]:
        return int(text, 0)
    number = float(text)
    return number if math.isfinite(number) else text


def is_scalar_tag(tag: str) -> bool:
    """Whether `tagged_value` knows the tag."""
    return tag.removeprefix(STANDARD_TAG) in (*_TEXT_TAGS, *_TAG_TYPES)


def tagged_value(tag: str, text: str) -> Value:
    """The value of a scalar with a known tag. Raises ValueError if the text does not fit it."""
    name = tag.removeprefix(STANDARD_TAG)
    if name in _TEXT_TAGS:
        return text
    value = plain_value(text)
    if type(value) not in _TAG_TYPES[name]:
        raise ValueError(f"the value does not fit its tag !!{name}")
    return value


def written_tag(tag: str) -> str:
    """A tag as a document writes it: `!Ref`, `!!set` or `!<tag:example.com,2020:point>`."""
    if tag.startswith(STANDARD_TAG):
        return "!!" + tag.removeprefix(STANDARD_TAG)
    return tag if tag.startswith("!") else f"!<{tag}>"


def reads_as_text(text: str) -> bool:
    """Whether `text`, written without quotes, is text to this reader and to YAML 1.1 and 1.2."""
    return text not in _WORDS and re.fullmatch(_TYPED_ELSEWHERE, text) is None
