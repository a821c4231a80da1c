"""Writing to a terminal or a pipe. Every line passes here, so no script's text acts on either."""

import os
import re
import sys
from typing import TextIO

import typer

from corbie.core.jsontext import write_json
from corbie.core.values import Value

# Control characters but for tab and line feed, line separators, and the marks that reorder text.
_UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]"
_CONTINUED = "\n      "  # Deeper than any line of ours, so that text cannot pose as one.

STATUS_COLOURS = {
    "done": "green",
    "ok": "green",
    "failed": "red",
    "error": "red",
    "timeout": "red",
    "denied": "red",
    "cancelled": "yellow",
    "waiting": "yellow",
    "running": "cyan",
    "active": "cyan",
}


def safe(text: str) -> str:
    if text.isprintable():
        return text
    escaped = re.sub(_UNSAFE, lambda found: f"\\u{ord(found[0]):04x}", text)
    return escaped.replace("\n", _CONTINUED)


def json_text(value: Value) -> str:
    return safe(write_json(value, sort_keys=True))


def is_fancy(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def paint(text: str, colour: str | None = None, *, dim: bool = False) -> str:
    """Text that is already safe, in colour if standard output is a terminal."""
    return typer.style(text, fg=colour, dim=dim or None) if is_fancy(sys.stdout) else text


def tell(text: str) -> None:
    """Anything but a result."""
    sys.stdout.flush()
    print(safe(text), file=sys.stderr, flush=True)


def answer(data: Value, text: str, *, as_json: bool) -> None:
    """A result of one line."""
    print(json_text(data) if as_json else safe(text), flush=True)
