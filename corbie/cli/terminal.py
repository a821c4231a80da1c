"""Writing to a terminal or a pipe. Text is escaped here, since a script may have chosen it."""

import os
import sys
from typing import TextIO

import typer

from corbie.core.escaping import json_text, safe
from corbie.core.values import Value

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


def is_fancy(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def paint(text: str, status: str) -> str:
    """Escaped text, in a status's colour (or else dim) if standard output is a terminal."""
    colour = STATUS_COLOURS.get(status)
    return typer.style(text, fg=colour, dim=not colour or None) if is_fancy(sys.stdout) else text


def tell(text: str) -> None:
    """Print a message that is not a result, on standard error."""
    sys.stdout.flush()
    print(safe(text), file=sys.stderr, flush=True)


def answer(data: Value, text: str, *, as_json: bool) -> None:
    """Print a result, on one line."""
    print(json_text(data) if as_json else safe(text), flush=True)
