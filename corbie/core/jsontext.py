"""The JSON form of values."""

import json
import re

import msgspec

from corbie.core.errors import BadInput
from corbie.core.limits import NESTING_MAX
from corbie.core.values import Blob, Value

# An escaped backslash, a surrogate pair, or (captured) half of a pair.
_ESCAPE = rb"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})"
_BRACES_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")
_ALL_BUT_MARKS = bytes(range(256)).translate(None, b'[]{}"')


def parse_json(data: str | bytes) -> Value:
    """Strict JSON, less a leading byte order mark. `BadInput` gives the line and the cause."""
    text = data.encode(errors="replace") if isinstance(data, str) else data
    text = text.removeprefix(b"\xef\xbb\xbf")
    try:
        value = msgspec.json.decode(text)
    except RecursionError:
        raise BadInput(f"JSON nested deeper than {NESTING_MAX} levels") from None
    except msgspec.DecodeError as error:
        if (mended := re.sub(_ESCAPE, _replace_lone_surrogate, text)) != text:
            return parse_json(mended)
        raise BadInput(_explain(text, str(error))) from None
    if len(text) > 2 * NESTING_MAX and _too_deep(text):
        raise BadInput(f"JSON nested deeper than {NESTING_MAX} levels")
    return value


def write_json(value: Value, *, sort_keys: bool = False) -> str:
    """Compact JSON: text unescaped, no `.0` on a whole number, a blob as `{"$blob": ...}`."""
    encode = (_SORTED if sort_keys else _IN_ORDER).encode
    text = encode(value)
    if b".0," in text or b".0]" in text or b".0}" in text or text.endswith(b".0"):
        text = encode(_with_whole_numbers(value))
    return text.decode()


def quote(text: str) -> str:
    """A user's text in double quotes, short enough for a message."""
    return json.dumps(text if len(text) <= 80 else text[:77] + "...", ensure_ascii=False)


def _blob_form(value: object) -> Value:
    if not isinstance(value, Blob):
        raise BadInput("a handle to a secret, a document or an iterator cannot be written as JSON")
    return {"$blob": value.hash, "size": value.size, "type": value.type}


_IN_ORDER = msgspec.json.Encoder(enc_hook=_blob_form)
_SORTED = msgspec.json.Encoder(enc_hook=_blob_form, order="sorted")


def _with_whole_numbers(value: Value) -> Value:
    if type(value) is float and value.is_integer() and abs(value) < 1e21:
        return int(value)
    if type(value) is list:
        return [_with_whole_numbers(item) for item in value]
    if type(value) is dict:
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    return value


def _replace_lone_surrogate(escape: re.Match[bytes]) -> bytes:
    return rb"\ufffd" if escape[1] else escape[0]


def _too_deep(text: bytes) -> bool:
    """For valid JSON. Stripping pairs of brackets is far quicker than walking the value."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = text.translate(_BRACES_AS_BRACKETS, _ALL_BUT_MARKS).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])
    for _ in range(NESTING_MAX):
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)


def _explain(text: bytes, message: str) -> str:
    if text.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "not valid JSON: it is UTF-16 text; save it as UTF-8"
    found = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", message)
    cause, offset = (found[1], int(found[2])) if found else (message.lower(), len(text))
    line = text.count(b"\n", 0, offset) + 1
    column = offset - text.rfind(b"\n", 0, offset)
    return f"not valid JSON: {cause} at line {line}, column {column}"
