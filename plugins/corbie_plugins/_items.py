"""The items of a blob, by its type, read in batches."""

import json
import re
from collections.abc import Iterator

from corbie.base.limits import NESTING_MAX
from corbie.plugin.api import (
    BadInput,
    Blob,
    CallError,
    Context,
    Exposed,
    Value,
    method,
    parse_json,
    quote,
)
from corbie.plugin.memory import within_memory
from corbie_plugins import _tables
from corbie_plugins._text import TextStream, whole_lines

_BATCH_ITEMS_MAX = 1000
_TABLE_SEPARATORS = {"text/csv": ",", "text/tab-separated-values": "\t"}
_TOKEN_CHARACTERS_MAX = 16  # An error this near the end of what was read may be only a cut token.


class Items(Exposed):
    """Gives each item once, in order."""

    is_iterator = True

    def __init__(
        self, job: Context, stream: TextStream, items: Iterator[Value], skip: int, count: int | None
    ) -> None:
        self._job = job
        self._stream = stream
        self._items = items
        self._to_skip = skip
        self._left = count
        self._error: CallError | None = None

    @method()
    def batch(self) -> list[Value]:
        """The next items, or none at the end."""
        while self._to_skip and self._left != 0:
            skipped = len(self._take(self._to_skip))
            self._to_skip = self._to_skip - skipped if skipped else 0
        items = self._take(_BATCH_ITEMS_MAX if self._left is None else self._left)
        if self._left is not None:
            self._left -= len(items)
        if not items or self._left == 0:
            self._items, self._error = iter(()), None
            self._stream.close()
        return items

    def _take(self, most: int) -> list[Value]:
        """Stops once more has been read, so that large items make small batches."""
        items: list[Value] = []
        stream, most = self._stream, min(most, _BATCH_ITEMS_MAX)
        try:
            with within_memory(self._job):
                for item in self._items if most else ():
                    items.append(item)
                    if stream.unsettled_bytes or len(items) == most:
                        break
        except CallError as error:
            self._error = error  # The good items come first.
        stream.settle()
        if self._error and not items:
            raise self._error
        return items


def items_of(
    job: Context,
    blob: Blob,
    layout: _tables.Layout,
    encoding: str,
    *,
    start: int = 0,
    count: int | None = None,
) -> Items:
    """An iterator over a blob. `BadInput` if its type has no items, or an option does not apply."""
    kind = blob.type.partition(";")[0].strip().lower()
    stream = TextStream(job, blob, encoding)
    items: Iterator[Value]
    if kind in _TABLE_SEPARATORS:
        items = _tables.rows(stream, _TABLE_SEPARATORS[kind], layout)
    elif layout != _tables.Layout():
        raise BadInput(f"separator and skip are for tables, not for {quote(blob.type)}")
    elif kind == "application/json":
        items = _json_entries(stream.texts())
    elif kind == "application/jsonl":
        items = _json_lines(stream)
    elif kind.startswith("text/"):
        items = _lines(stream)
    else:
        raise BadInput(
            f"a blob of the type {quote(blob.type)} has no items; give it a type that has, "
            'as in blobs.make(blob, { type: "text/csv" })'
        )
    return Items(job, stream, items, start, count)


def _lines(stream: TextStream) -> Iterator[str]:
    for block in whole_lines(stream.texts()):
        yield from block.replace("\r\n", "\n").removesuffix("\n").split("\n")


def _json_lines(stream: TextStream) -> Iterator[Value]:
    for number, line in enumerate(_lines(stream), 1):
        try:
            if line.strip():
                yield parse_json(line)
        except BadInput as error:
            raise BadInput(f"line {number}: {str(error).replace('line 1, ', '')}") from None


def _json_entries(texts: Iterator[str]) -> Iterator[Value]:
    start = ""
    for text in texts:
        start += text
        if text.strip():
            break
    if start.lstrip(" \t\r\n").startswith("["):
        yield from _JsonList(start, texts).entries()
    else:
        yield parse_json("".join([start, *texts]))


class _JsonList:
    """Finds where each entry of a top-level list ends, holding little more than one of them."""

    def __init__(self, start: str, texts: Iterator[str]) -> None:
        self._texts = texts
        self._text = start
        self._at = start.index("[") + 1
        self._line = 1  # Of the start of `_text`.
        self._scan = json.JSONDecoder().raw_decode
        self._mark = re.compile(r"[^ \t\r\n]").search

    def entries(self) -> Iterator[Value]:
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
            raise self._malformed("text follows the list", self._at)

    def _entry(self) -> Value:
        while True:
            near_end = len(self._text) - _TOKEN_CHARACTERS_MAX
            try:
                _, end = self._scan(self._text, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = error.pos > near_end or error.msg.startswith("Unterminated")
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
            raise BadInput(f"the entry on line {self._line_at(start)}: {cause}") from None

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
