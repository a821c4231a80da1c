"""The entries of a JSON list and the values of JSON Lines, read from a stream of text."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from corbie.plugin.api import NESTING_MAX, BadInput, Value, parse_json
from corbie_plugins.blobs._text import TextStream

_TOKEN_CHARACTERS_MAX = 16  # An error this near the end of what was read may be only a cut token.
_OVER_SEVERAL_LINES = r"\[ *\r?\n|\{ *\r?\n[ \t]"
_OPEN_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+\\?\Z')  # It runs to the end of what was read.
_IF_JSON_LINES = 'for a value on each line, give the blob the type "application/jsonl"'


def json_lines(stream: TextStream) -> Iterator[Value | BadInput]:
    """The value on each line that is not blank, or the line's error in its place."""
    start = stream.start()
    if "\0" in start[:2]:
        raise stream.wrong_encoding(1)
    if re.match(_OVER_SEVERAL_LINES, start):  # Some of its lines would pass for values.
        raise BadInput(
            'line 1 starts a value of several lines; give the blob the type "application/json"'
        )
    for number, line in enumerate(stream.lines(is_json=True), 1):
        try:
            if line.strip():
                yield parse_json(line)
        except BadInput as error:
            yield BadInput(f"line {number}: {str(error).replace('line 1, ', '')}")


def json_entries(stream: TextStream) -> Iterator[Value | BadInput]:
    """Each entry of a list, or the one value. Broken syntax is raised: it hides the next entry."""
    if "\0" in stream.start()[:2]:
        raise stream.wrong_encoding(1)
    start, texts = "", stream.texts(is_json=True)
    for text in texts:
        start += text
        if text.strip():
            break
    if start.lstrip(" \t\r\n").startswith("["):
        yield from _JsonList(start, texts).entries()
        return
    whole = "".join([start, *texts])
    try:
        yield parse_json(whole)
    except BadInput as error:
        with suppress(ValueError, RecursionError):
            if json.JSONDecoder().raw_decode(whole := whole.strip())[1] < len(whole):
                raise BadInput(f"{error}; {_IF_JSON_LINES}") from None
        raise


class _JsonList:
    """Finds where each entry of a top-level list ends, holding little more than one of them."""

    def __init__(self, start: str, texts: Iterator[str]) -> None:
        self._texts = texts
        self._text = start
        self._at = start.index("[") + 1
        self._line = 1  # Of the start of `_text`.
        self._count = 0
        self._scan = json.JSONDecoder().raw_decode
        self._mark = re.compile(r"[^ \t\r\n]").search

    def entries(self) -> Iterator[Value | BadInput]:
        mark = self._next_mark()
        while mark != "]":
            yield self._entry()
            mark = self._next_mark()
            if mark == ",":
                self._at += 1
                self._next_mark()
            elif mark != "]":
                raise self._malformed("expected , or ]", self._at)
        self._at += 1
        if self._next_mark():
            raise self._malformed(f"text follows the list; {_IF_JSON_LINES}", self._at)

    def _entry(self) -> Value | BadInput:
        self._count += 1
        while True:
            near_end = len(self._text) - _TOKEN_CHARACTERS_MAX
            try:
                _, end = self._scan(self._text, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = error.pos > near_end or _OPEN_STRING.match(self._text, error.pos)
                if may_be_cut and self._read_more():
                    continue
                raise self._malformed(error.msg.lower(), error.pos) from None
            except RecursionError:
                raise self._malformed(
                    f"nested deeper than {NESTING_MAX} levels", self._at
                ) from None
            except ValueError:
                raise self._malformed("a number is too long", self._at) from None
            if end <= near_end or not self._read_more():
                break
        start, self._at = self._at, end
        try:
            return parse_json(self._text[start:end])
        except BadInput as error:
            cause = str(error).partition(" at line ")[0]
            return BadInput(f"line {self._line_at(start)}, entry {self._count}: {cause}")

    def _next_mark(self) -> str:
        """The next character that is not a space, without taking it. Empty at the end."""
        while not (found := self._mark(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def _read_more(self) -> bool:
        """At least doubles what is unread, so that a large entry is scanned only a few times."""
        more, size = [], 0
        for text in self._texts:
            more.append(text)
            size += len(text)
            if size > len(self._text) - self._at:
                break
        if size:
            self._line = self._line_at(self._at)
            self._text, self._at = "".join([self._text[self._at :], *more]), 0
        return size > 0

    def _line_at(self, position: int) -> int:
        return self._line + self._text.count("\n", 0, position)

    def _malformed(self, cause: str, position: int) -> BadInput:
        return BadInput(f"line {self._line_at(position)}: not valid JSON: {cause}")
