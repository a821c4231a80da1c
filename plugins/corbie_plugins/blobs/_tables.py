"""The rows of a CSV or TSV file, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, filterfalse, islice

from corbie.plugin.api import WHOLE_BYTES_MAX, BadInput
from corbie_plugins.blobs._layouts import (
    Layout,
    Record,
    choose_separator,
    column_names,
    filled_width,
)
from corbie_plugins.blobs._text import TextStream, whole_lines

_SAMPLE_LINES = 50  # How many lines, from the header on, show the table's layout.


def rows(
    stream: TextStream, usual: str, layout: Layout
) -> Iterator[dict[str, str] | list[str] | BadInput]:
    """Each row, or its error in its place. `usual` is the separator of the blob's type."""
    csv.field_size_limit(WHOLE_BYTES_MAX)
    blocks = whole_lines(stream.texts(), bare_returns=True)
    all_lines = chain.from_iterable(io.StringIO(block, newline="") for block in blocks)
    lines = islice(all_lines, layout.skip, None)
    separator, start = layout.separator, layout.skip + 1
    for first in lines:
        if hint := re.fullmatch(r'"?sep=(.)"?[,;\t]*\r?\n?', first):  # Excel's own way to say it.
            separator = separator or hint[1]
        elif first.strip(f',;\t"\r\n {separator or ""}'):
            break
        start += 1
    else:
        return
    if "\0" in first:
        raise stream.wrong_encoding(start)
    sample = [first, *islice(lines, _SAMPLE_LINES - 1)]
    separator = separator or choose_separator(sample, usual, start)
    is_spaced = separator != " " and 0 < first.count(f"{separator} ") == first.count(separator)
    records = _records(chain(sample, lines), start, separator, is_spaced)
    if layout.header:
        sampled = _records(iter(sample), start, separator, is_spaced)
        below = [record for record in islice(sampled, 1, None) if isinstance(record, tuple)]
        yield from _by_name(records, below, separator)
        return
    for record in records:
        if isinstance(record, BadInput):
            yield record
        elif filled_width(record[1]):
            yield record[1]


def _by_name(
    records: Iterator[Record | BadInput], sample: list[Record], separator: str
) -> Iterator[dict[str, str] | BadInput]:
    header = next(records, (0, []))
    if isinstance(header, BadInput):
        raise header
    names = column_names(header, sample, separator)
    named, width = len(names), len(header[1])
    may_be_longer = _allows_empty_extras([row for _, row in sample], width)
    for record in records:
        if isinstance(record, BadInput):
            yield record
            continue
        line, row = record
        size = len(row)
        if size == named or (
            size > named >= filled_width(row) and (size <= width or may_be_longer)
        ):
            yield dict(zip(names, row, strict=False))
        elif filled_width(row):
            yield _misfit(line, row, *header)


def _allows_empty_extras(sample: list[list[str]], width: int) -> bool:
    """Whether a row with empty fields past the header's end can be trusted.

    Where the last column is often empty and few rows are longer, such a row more likely has an
    unquoted separator in it, which has moved its values to the wrong columns.
    """
    exact = [row for row in sample if len(row) == width]
    longer = sum(len(row) > width for row in sample)
    return longer >= len(exact) or all(row[-1] for row in exact)


def _records(
    lines: Iterator[str], line: int, separator: str, is_spaced: bool
) -> Iterator[Record | BadInput]:
    """Each row that is not empty, or the error in its quotes. `line` numbers the first line."""
    taken: list[str] = []  # The lines of the row being read.
    again: Iterator[str] = iter(())
    reread_to = 0  # No line is read a third time, which keeps the work linear.
    while True:
        # No real line is empty, so the reader takes the last one only at the end of the data.
        source = filterfalse(taken.append, chain(again, lines, [""]))
        try:
            for row in csv.reader(
                source, delimiter=separator, skipinitialspace=is_spaced, strict=True
            ):
                if any(row):
                    yield line, row
                line += len(taken)
                taken.clear()
            return
        except csv.Error:
            if is_at_end := not taken[-1]:
                taken.pop()
        last = line + len(taken) - 1
        # A quote left open swallows the rows below, up to the end or to the next quoted field.
        opens_field = re.match(rf'(?:[^"]*{re.escape(separator)})? *"', taken[-1])
        if (is_at_end or (last > line and opens_field)) and line >= reread_to:
            yield BadInput(f"line {line}: a quoted field is never closed")
            again, reread_to = iter([*taken[1:], *again]), last
            line += 1
        else:
            place = f"lines {line} to {last}" if last > line else f"line {line}"
            yield BadInput(
                f"{place}: a quoted field is never closed"
                if is_at_end
                else f"{place}: text follows a closing quote; double a quote inside a field, "
                "or check the separator"
            )
            line = last + 1
        taken.clear()


def _misfit(line: int, row: list[str], header_line: int, header: list[str]) -> BadInput:
    if filled_width(header) < len(row) <= len(header):
        cause = f"has a value in a column that the header on line {header_line} does not name"
    else:
        cause = f"has {_fields(row)}, but the header on line {header_line} has {_fields(header)}"
    quoting = "put quotes around a field that holds the separator, or " * (len(row) > len(header))
    return BadInput(
        f"line {line} {cause}; {quoting}read rows of any length as lists, with {{ header: false }}"
    )


def _fields(row: list[str]) -> str:
    return "1 field" if len(row) == 1 else f"{len(row)} fields"
