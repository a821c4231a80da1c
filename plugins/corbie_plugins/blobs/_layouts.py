"""Works out a table's separator and columns from its first lines, or says what is in doubt.

Advice in an error must never cost a row: `skip` turns the next line into the header, so it is
suggested only where that line is seen to be one.
"""

import csv
import re
from collections import Counter

import msgspec

from corbie.plugin.api import BadInput, quote

Record = tuple[int, list[str]]
"""A row, with the line that it starts on."""

_SEPARATORS = (",", ";", "\t")
_NAME_CHARACTERS_MAX = 1000  # Every row repeats the names.
_AS_LISTS = "{ header: false } reads every line as a list"


class Layout(msgspec.Struct, frozen=True):
    """What a script says about a table, where the file leaves doubt."""

    separator: str | None = None
    skip: int = 0
    header: bool = True

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise BadInput("separator must be one character, and not a quote or a line end")


def choose_separator(sample: list[str], usual: str, line: int) -> str:
    """The separator of the lines `sample`, of which the first is number `line`."""
    widths = {separator: _widths(sample, separator) for separator in _SEPARATORS}
    splitting = [separator for separator, found in widths.items() if found and found[0] > 1]
    if usual == "\t" and (usual in sample[0] or not splitting):
        return usual
    even = [separator for separator in splitting if len(set(widths[separator])) == 1]
    if len(even) > 1:
        raise BadInput(
            f"line {line}: both {quote(even[0])} and {quote(even[1])} could be the separator; "
            f"say which, as in {{ separator: {quote(even[1])} }}"
        )
    if even:
        return even[0]
    # The first line may be a title, which says nothing of the table below it.
    below = {separator: found[1:] for separator, found in widths.items() if found[:1] == [1]}
    for separator, found in below.items():
        if len(found) > 1 and min(found) == max(found) > 1:
            return separator
    if splitting:
        return max(splitting, key=lambda separator: widths[separator][0])
    for separator, found in reversed(below.items()):
        if _usual_width(found) > 1:
            return separator
    if len(piped := _widths(sample, "|")) > 1 and min(piped) == max(piped) > 1:
        raise BadInput(
            f'line {line} has one field, unless "|" is the separator; '
            'say which, with { separator: "|" } or { separator: "," }'
        )
    return usual


def column_names(header: Record, below: list[Record], separator: str) -> list[str]:
    """A distinct name for each column, less unnamed ones that a spreadsheet saves at the end."""
    line, fields = header
    names = [name.strip() for name in fields[: filled_width(fields)]]
    _refuse_title(header, names, below, separator)
    if any(len(name) > _NAME_CHARACTERS_MAX for name in names):
        raise BadInput(
            f"the header on line {line} has a column name of over {_NAME_CHARACTERS_MAX:,} "
            f"characters; check the separator, or if there is no header, {_AS_LISTS}"
        )
    taken, repeats = set(names), dict[str, int]()
    for at, name in enumerate(names):
        if name in repeats:
            while names[at] in taken:
                repeats[name] += 1
                names[at] = f"{name}_{repeats[name]}"
            taken.add(names[at])
        else:
            repeats[name] = 1
    return names


def filled_width(row: list[str]) -> int:
    """The number of fields up to the last that is not blank."""
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width


def _refuse_title(header: Record, names: list[str], below: list[Record], separator: str) -> None:
    """Raise if the header looks like a title: it names too few of the columns below it."""
    line, fields = header
    widths = [filled_width(row) for _, row in below]
    unnamed, width, single = names.count(""), _usual_width(widths), ""
    if len(names) - unnamed == 1 and len(fields) > len(names):  # Padded to the table's width.
        width = width or max(widths, default=0)
    if len(names) - unnamed == 1 and width > len(names):
        cause = f"has one field, but {quote(separator)} divides the lines below into {width}"
        other = ";" if separator == "," else ","
        single = f"for a single column give {{ separator: {quote(other)} }}, and "
    elif len(widths) > 2 and min(widths) > len(names):
        cause = f"names {len(names)} columns, but every line below has more"
    elif unnamed > 1 and below and widths[0] >= len(names) and all(below[0][1][: len(names)]):
        cause, width = f"leaves {unnamed} columns unnamed", widths[0]
    else:
        return
    at = next(at for at, found in enumerate(widths) if found >= width)
    start, row = below[at]
    has_digits = any(re.search(r"\d", "".join(later)) for _, later in below[at + 1 :])
    if has_digits and all(re.match(r"\s*[^\W\d]\D*\Z", field) for field in row[:width]):
        advice = f"if {quote(separator.join(row))} is the header, give {{ skip: {start - 1} }}"
    else:
        advice = "if it is a title, the option skip says how many lines stand above the header"
    raise BadInput(f"line {line} {cause}; {advice}; {single}{_AS_LISTS}")


def _usual_width(widths: list[int]) -> int:
    """The width of most rows, or 0 if there is no majority of two or more."""
    wide = Counter(width for width in widths if width > 1)
    if wide.total() < 2 or wide.total() * 2 <= len(widths):
        return 0
    return wide.most_common(1)[0][0]


def _widths(sample: list[str], separator: str) -> list[int]:
    """The number of fields in each row; none if the first cannot be read this way."""
    widths: list[int] = []
    lines = iter([*sample, ""])
    try:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            if filled := filled_width(row):
                is_padded = widths and widths[0] > 1 and filled <= widths[0] <= len(row)
                widths.append(widths[0] if is_padded else len(row))
    except csv.Error:
        if widths and next(lines, None) is not None:  # Else the sample just ends in a field.
            widths.append(0)
    return widths
