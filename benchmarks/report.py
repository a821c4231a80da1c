"""Results as tables, for the terminal and for the manual's page."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchmarks.model import Measured, Result, Verdict

_BETWEEN_MARKERS = re.compile(r"(?s)(?<=<!-- results -->\n).*(?=<!-- end of results -->)")
_STYLES = {"met": "green", "short": "bold red", "not measured": "yellow"}

Cells = list[list[str]]
"""A table whose first line is its header."""


def number(value: float) -> str:
    """To three figures, or to the whole number."""
    places = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{min(max(places, 0), 4)}f}"


def show(result: Result, console: Console) -> None:
    console.rule(Text(f"{result.name}: {result.title}", "bold"), align="left")
    tables = [_side_cells(result), _detail_cells(result), _verdict_cells(result.verdicts)]
    for header, *lines in tables:
        table = Table(*header, box=None, header_style="dim")
        for line in lines:
            table.add_row(*(Text(cell, _STYLES.get(cell, "")) for cell in line))
        if lines:
            console.print(table, "")
    if result.mismatch:
        console.print(Text(f"The answers differ: {result.mismatch}", "bold red"))


def rewrite_page(page: Path, results: list[Result], chart: str) -> None:
    """Replace what stands between the page's two markers."""
    text, count = _BETWEEN_MARKERS.subn(lambda _: _markdown(results, chart), page.read_text())
    if count != 1:
        raise ValueError(f"{page} has lost the markers around its results")
    page.write_text(text)


def _markdown(results: list[Result], chart: str) -> str:
    parts = [f"![Corbie's speed over each peer's]({chart})"]
    machines: dict[str, list[str]] = {}
    for result in results:
        machines.setdefault(result.machine, []).append(result.name)
    for machine, names in machines.items():
        rows = "" if len(machines) == 1 else f" ({', '.join(names)})"
        parts.append(f"Measured{rows} on {machine}.")
    parts += [
        "### Ratios and targets",
        _table(_joined(results, [_verdict_cells(result.verdicts) for result in results])),
        "### Medians",
        _table(_joined(results, [_side_cells(result) for result in results])),
    ]
    for result in results:
        if result.mismatch:
            parts.append(f"**The row `{result.name}` failed**: {result.mismatch}")
        if len(details := _detail_cells(result)) > 1:
            parts += [f"### Details of `{result.name}`", _table(details)]
    return "\n\n".join(parts) + "\n\n"


def _joined(results: list[Result], tables: list[Cells]) -> Cells:
    cells = [["Row", *tables[0][0]]]
    for result, (_, *lines) in zip(results, tables, strict=True):
        for index, line in enumerate(lines):
            cells.append(["" if index else f"{result.title} (`{result.name}`)", *line])
    return cells


def _table(cells: Cells) -> str:
    def line(row: Iterable[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in row) + " |"

    return "\n".join(map(line, [cells[0], ["---"] * len(cells[0]), *cells[1:]]))


def _side_cells(result: Result) -> Cells:
    return [["Side", "Size", "Median", "Range"]] + [
        [name, f"{side.size:,} {result.counts}", *_figures(side, result.unit)]
        for name, side in result.sides.items()
    ]


def _figures(side: Measured, unit: str) -> list[str]:
    if side.missing:
        return ["not measured", f"missing: {side.missing}"]
    if not side.figures:
        return ["not measured", f"failed: {side.error or 'the answers differ'}"]
    spread = f"{number(min(side.figures))} to {number(max(side.figures))}"
    return [f"{number(side.median)} {unit}", spread if len(side.figures) > 1 else "one round"]


def _detail_cells(result: Result) -> Cells:
    sides = {name: side for name, side in result.sides.items() if side.details}
    names = dict.fromkeys(name for side in sides.values() for name in side.details)
    return [["", *sides]] + [
        [name, *(number(s.detail(name)) if name in s.details else "" for s in sides.values())]
        for name in names
    ]


def _verdict_cells(verdicts: list[Verdict]) -> Cells:
    return [["What", "Measured", "Target", ""]] + [
        [
            verdict.label,
            "" if verdict.value is None else number(verdict.value) + verdict.unit,
            verdict.target,
            "" if verdict.status == "shown" else verdict.status,
        ]
        for verdict in verdicts
    ]
