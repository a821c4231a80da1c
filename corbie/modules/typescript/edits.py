"""Changes to a source text that move no line."""

import re
from typing import NamedTuple, Protocol

_LINE_CONTENT = re.compile("[^\r\n\u2028\u2029]+")


class Range(Protocol):
    @property
    def start_byte(self) -> int: ...
    @property
    def end_byte(self) -> int: ...


class Span(NamedTuple):
    start_byte: int
    end_byte: int


class Edits:
    """Collects edits by their offsets in UTF-8. One that lies inside another is dropped."""

    def __init__(self, source: bytes) -> None:
        self._source = source
        self._replacements: list[tuple[int, int, str]] = []
        self._insertions: list[tuple[int, int, str]] = []
        self._statement_ends: set[int] = set()

    def erase(self, part: Range) -> None:
        self.replace(part, "")

    def replace(self, part: Range, text: str) -> None:
        """Puts `text` at the start of `part`. The rest becomes spaces, apart from line breaks."""
        self._replacements.append((part.start_byte, part.end_byte, text))

    def append(self, part: Range, text: str) -> None:
        """Of texts at one offset the last comes first, as a walk reaches inner nodes last."""
        self._insertions.append((part.end_byte, part.end_byte, text))

    def end_statement(self, offset: int) -> None:
        """Asks for a semicolon if the text that ends at `offset` is erased."""
        self._statement_ends.add(offset)

    def apply(self) -> str:
        edits = [*reversed(self._insertions), *self._replacements]
        edits.sort(key=lambda edit: (edit[0], edit[1] > edit[0], -edit[1]))
        pieces, position = [], 0
        for start, end, text in edits:
            if start < position:
                continue
            if not text and end in self._statement_ends:
                text = ";"
            old = self._source[start:end].decode()
            blank = _LINE_CONTENT.sub(lambda line: " " * len(line[0]), old)
            pieces += [self._source[position:start].decode(), text]
            pieces.append(blank.removeprefix(" " * min(len(text), _indent(blank))))
            position = end
        return "".join(pieces) + self._source[position:].decode()


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip(" "))
