"""The rows of a CSV or TSV file, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice

import msgspec

from corbie.base.limits import WHOLE_BYTES_MAX
from corbie.plugin.api import BadInput, quote
from corbie_plugins._text import TextStream, whole_lines

Records = Iterator[tuple[int, list[str]]]
"""Rows, each with the line that it starts on."""

_SEPARATORS = (",", ";", "\t")
_SAMPLE_LINES = 50  # How many lines, from the header on, choose the separator.
_TITLE_LINES_MAX = 10
_NAME_CHARACTERS_MAX = 1000  # Every row repeats the names.


class Layout(msgspec.Struct, frozen=True):
    """What a script says about a table, where the file leaves doubt."""

    separator: str | None = None
    skip: int = 0

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise BadInput("separator must be one character, and not a quote or a line end")


def rows(stream: TextStream, usual: str, layout: Layout) -> Iterator[dict[str, str]]:
    """Each row after the header, by column name. `usual` is the separator of the blob's type."""
    records = _records(stream, usual, layout.separator, layout.skip)
    header_line, header = next(records, (0, []))
    names = _column_names(header, header_line)
    width, named = len(header), len(names)
    for line, row in records:
        if len(row) == width and (width == named or not any(row[named:])):
            yield dict(zip(names, row, strict=False))
        elif "".join(row).strip():
            raise _misfit(row, header, line, header_line)


def _records(stream: TextStream, usual: str, separator: str | None, skip: int) -> Records:
    """The header, then each row that is not empty."""
    csv.field_size_limit(WHOLE_BYTES_MAX)
    blocks = whole_lines(stream.texts(), bare_returns=True)
    lines = islice(chain.from_iterable(io.StringIO(b, newline="") for b in blocks), skip, None)
    for first in lines:
        if hint := re.fullmatch(r'"?sep=(.)"?[,;\t]*\r?\n?', first):  # Excel's own way to say it.
            separator = separator or hint[1]
        elif first.strip(f',;\t"\r\n {separator or ""}'):
            break
        skip += 1
    else:
        return
    if "\0" in first:
        raise stream.wrong_encoding(skip + 1)
    sample = [first, *islice(lines, _SAMPLE_LINES - 1)]
    separator = separator or _choose_separator(sample, usual, skip + 1)
    is_spaced = separator != " " and 0 < first.count(f"{separator} ") == first.count(separator)
    reader = csv.reader(
        chain(sample, lines), delimiter=separator, skipinitialspace=is_spaced, strict=True
    )
    line = start = skip + 1
    try:
        for row in reader:
            if any(row):
                yield line, row
            line = start + reader.line_num
    except csv.Error as error:
        raise BadInput(f"line {line}: {_explain(error)}") from None


def _choose_separator(sample: list[str], usual: str, line: int) -> str:
    widths = {separator: _widths(sample, separator) for separator in _SEPARATORS}
    splitting = [separator for separator, found in widths.items() if found and found[0] > 1]
    if usual == "\t" and (usual in sample[0] or not splitting):
        return usual
    even = [separator for separator in splitting if len(set(widths[separator])) == 1]
    for separator, found in widths.items():
        below = found[1:]
        is_table_below = below and min(below[-2:]) > 1 and below.count(below[-1]) * 2 > len(below)
        if is_table_below and not splitting and separator != ",":
            raise BadInput(
                f"line {line} has one field, but {quote(separator)} divides the lines below; "
                f'{_if_title(line)}, and for a single column give {{ separator: "," }}'
            )
    if not splitting:
        if len(piped := _widths(sample, "|")) > 1 and min(piped) == max(piped) > 1:
            raise BadInput(
                f'line {line} has one field, unless "|" is the separator; '
                'say which, with { separator: "|" } or { separator: "," }'
            )
        return usual
    if len(even) > 1:
        raise BadInput(
            f"line {line}: both {quote(even[0])} and {quote(even[1])} could be the separator; "
            f"say which, as in {{ separator: {quote(even[1])} }}"
        )
    return even[0] if even else max(splitting, key=lambda separator: widths[separator][0])


def _widths(sample: list[str], separator: str) -> list[int]:
    """The number of fields in each row; none if the header cannot be read this way."""
    widths: list[int] = []
    try:
        for row in csv.reader(sample, delimiter=separator, skipinitialspace=True, strict=True):
            if "".join(row).strip():
                widths.append(len(row))
    except csv.Error as error:
        if widths and "end of data" not in str(error):  # The sample may end inside a field.
            widths.append(0)
    return widths


def _column_names(header: list[str], line: int) -> list[str]:
    """The header less the unnamed columns at its end, which a spreadsheet may save empty."""
    names = [name.strip() for name in header]
    while names and not names[-1]:
        names.pop()
    seen = set()
    for name in names:
        if len(name) > _NAME_CHARACTERS_MAX:
            raise BadInput(
                f"the header on line {line} has a column name of over {_NAME_CHARACTERS_MAX:,} "
                f"characters; {_if_title(line)}, or check the separator"
            )
        if name in seen:
            cause = f"repeats the column name {quote(name)}" if name else "has unnamed columns"
            raise BadInput(f"the header on line {line} {cause}; {_if_title(line)}")
        seen.add(name)
    return names


def _misfit(row: list[str], header: list[str], line: int, header_line: int) -> BadInput:
    if len(row) == len(header):
        cause = f"has a value in a column that the header on line {header_line} does not name"
    else:
        cause = f"has {_fields(row)}, but the header on line {header_line} has {_fields(header)}"
    if len(row) < len(header):
        advice = "if it is a note or a total below the table, stop before it with the option count"
        if line - header_line <= _TITLE_LINES_MAX:
            advice += f"; {_if_title(header_line)}"
    elif line - header_line <= _TITLE_LINES_MAX:
        advice = f"if line {line} is the header, pass over the title with {{ skip: {line - 1} }}"
    else:
        advice = "put quotes around a field that holds the separator"
    return BadInput(f"line {line} {cause}; {advice}, or check the separator")


def _fields(row: list[str]) -> str:
    return "1 field" if len(row) == 1 else f"{len(row)} fields"


def _if_title(line: int) -> str:
    return f"if line {line} is a title, pass over it with {{ skip: {line} }}"


def _explain(error: csv.Error) -> str:
    if "end of data" in str(error):
        return "a quoted field is never closed"
    if "expected after" in str(error):
        return "text follows a closing quote; double a quote inside a field, or check the separator"
    return str(error)
