"""Makes a script's text safe to print: it can neither steer a terminal nor pose as our output."""

import re

from corbie.core.jsontext import write_json
from corbie.core.values import Value

# Control characters but for tab and line feed, line separators, and the marks that reorder text.
_UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]"
_CONTINUED = "\n      "  # Deeper than any line of ours, so that text cannot pose as one.


def safe(text: str) -> str:
    if text.isprintable():
        return text
    escaped = re.sub(_UNSAFE, lambda found: f"\\u{ord(found[0]):04x}", text)
    return escaped.replace("\n", _CONTINUED)


def json_text(value: Value) -> str:
    return safe(write_json(value, sort_keys=True))
