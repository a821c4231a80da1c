"""The items of a blob, by its type, read in batches.

A reader yields a `BadInput` in place of an item that is malformed, and goes on. It raises an error
that spoils the rest of the blob.
"""

import re
from collections.abc import Iterator

from corbie.plugin.api import BadInput, Blob, Context, Exposed, Value, essence_of, method, quote
from corbie.plugin.memory import within_memory
from corbie_plugins.blobs._json_items import json_entries, json_lines
from corbie_plugins.blobs._layouts import Layout
from corbie_plugins.blobs._tables import rows
from corbie_plugins.blobs._text import TextStream

_BATCH_ITEMS_MAX = 1000
# Each format goes by several names, as few of them were ever registered.
_CSV = r"(text|application)/(x-)?(csv|comma-separated-values)"
_TSV = r"(text|application)/(x-)?(tsv|tab-separated-values)"
_JSON_LINES = r"(text|application)/(x-)?(jsonl|json-?lines(\+json)?|ndjson|ldjson|stream\+json)"
_JSON = r"application/(.+\+)?json"


class Items(Exposed):
    """Gives each item once, in order. A malformed one throws, and the next is read as usual."""

    is_iterator = True

    def __init__(
        self,
        job: Context,
        stream: TextStream,
        items: Iterator[Value | BadInput],
        skip: int,
        count: int | None,
    ) -> None:
        self._job = job
        self._stream = stream
        self._items = items
        self._to_skip = skip
        self._left = count
        self._bad_item: BadInput | None = None  # Raised once, after the items before it.
        self._failure: Exception | None = None  # Raised by every later call.

    @method()
    def batch(self) -> list[Value]:
        """The next items, or none at the end."""
        if not self._bad_item:
            if self._to_skip and self._left != 0:
                self.pass_over(self._to_skip)
                self._to_skip = 0
            items = self._take(self._left, stops_at_bad=True)
            if self._left is not None:
                self._left -= len(items)
            if not items or self._left == 0:
                self._items = iter(())
                self._stream.close()
            if items and isinstance(items[-1], BadInput):
                self._bad_item = items.pop()
            if items or not self._bad_item:
                return items
        error, self._bad_item = self._bad_item, None
        raise error

    def pass_over(self, most: int | None = None) -> int:
        """Drop `most` items, or all of them, malformed or not. Gives how many there were."""
        count = 0
        while taken := len(self._take(None if most is None else most - count, stops_at_bad=False)):
            count += taken
        return count

    def _take(self, most: int | None, *, stops_at_bad: bool) -> list[Value | BadInput]:
        """Stops once more has been read, so that large items make small batches."""
        items: list[Value | BadInput] = []
        stream = self._stream
        most = _BATCH_ITEMS_MAX if most is None else min(most, _BATCH_ITEMS_MAX)
        try:
            with within_memory(self._job):
                for item in self._items if most else ():
                    items.append(item)
                    if stream.unsettled_bytes or len(items) == most:
                        break
                    if stops_at_bad and type(item) is BadInput:
                        break
        except Exception as error:
            self._failure = error  # The good items come first.
        stream.settle()
        if self._failure and not items:
            raise self._failure
        return items


Items.calls["batch"].has_plain_result = True


def items_of(
    job: Context,
    blob: Blob,
    layout: Layout,
    encoding: str | None,
    *,
    start: int = 0,
    count: int | None = None,
) -> Items:
    """An iterator over a blob. `BadInput` if its type has no items, or an option does not apply."""
    kind = essence_of(blob.type)
    stream = TextStream(job, blob, encoding)
    items: Iterator[Value | BadInput]
    if re.fullmatch(_CSV, kind):
        items = rows(stream, ",", layout)
    elif re.fullmatch(_TSV, kind):
        items = rows(stream, "\t", layout)
    elif layout != Layout():
        raise BadInput(f"separator, skip and header are for tables, not for {quote(blob.type)}")
    elif re.fullmatch(_JSON_LINES, kind):
        items = json_lines(stream)
    elif re.fullmatch(_JSON, kind):
        items = json_entries(stream)
    elif kind.startswith("text/"):
        items = stream.lines()
    else:
        raise BadInput(
            f"a blob of the type {quote(blob.type)} has no items; give it a type that has, "
            'as in blobs.make(blob, { type: "text/csv" })'
        )
    return Items(job, stream, items, start, count)
