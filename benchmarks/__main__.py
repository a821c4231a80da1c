"""The command: `python -m benchmarks`."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from rich.console import Console

from benchmarks import chart, machine, report
from benchmarks.catalogue import ROWS
from benchmarks.isolation import isolated
from benchmarks.model import Result, Row
from benchmarks.rounds import measure_row
from benchmarks.rows.sandbox import script_row

_ROOT = Path(__file__).parents[1]
_PUBLISHED = _ROOT / "benchmarks/results.json"
_PAGE = _ROOT / "docs/performance.md"
# Stores go here rather than in /tmp, which is often in memory, where a synced commit is free.
_WORK = _ROOT / "build/benchmarks"


def main(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ROW]...", help="By default, all but the long ones."),
    ] = None,
    list_rows: Annotated[bool, typer.Option("--list", help="List the rows.")] = False,
    quick: Annotated[bool, typer.Option("--quick", help="Tiny sizes, as a check.")] = False,
    rounds: Annotated[int | None, typer.Option(min=1, help="Instead of each row's own.")] = None,
    script: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Time this script instead.")
    ] = None,
    input: Annotated[str | None, typer.Option(metavar="JSON", help="The script's input.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="Write the JSON and the chart here, not into the docs."),
    ] = None,
) -> None:
    """Time Corbie beside its peers, and rewrite the results in docs/performance.md.

    With --quick or --script, results go to build/benchmarks instead. The exit status is 1 if a
    side failed or the answers differed.
    """
    if list_rows:
        for row in ROWS.values():
            print(f"{row.name:12} {row.title}{' (long)' if row.is_long else ''}")
        return
    rows = _chosen(names or [], script, input)
    out = out or (_WORK if quick or script else None)
    _WORK.mkdir(parents=True, exist_ok=True)
    console, results, description = Console(), [], machine.describe()
    console.print(description, markup=False, highlight=False)
    for row in rows:
        result = measure_row(
            row,
            partial(isolated, _WORK),
            size=row.quick_size if quick else row.size,
            rounds=rounds or (1 if quick else row.rounds),
        )
        result.machine = description
        report.show(result, console)
        results.append(result)
        if not out:
            _save(_PUBLISHED, _merged(result))
    if out:
        out.mkdir(parents=True, exist_ok=True)
        _save(out / "results.json", results)
        _draw(results, out / "results.svg", console)
    else:
        _draw(_published(), _PAGE.with_suffix(".svg"), console)
        report.rewrite_page(_PAGE, _published(), _PAGE.with_suffix(".svg").name)
    console.print(f"Results are in {out or _PAGE}", markup=False, highlight=False)
    raise typer.Exit(int(any(result.has_failed for result in results)))


def _chosen(names: list[str], script: Path | None, input: str | None) -> list[Row]:
    if script:
        if names:
            raise typer.BadParameter("give either rows or --script")
        try:
            return [script_row(script, json.loads(input or "null"))]
        except json.JSONDecodeError as error:
            raise typer.BadParameter(f"--input is not JSON: {error}") from None
        except UnicodeDecodeError:
            raise typer.BadParameter(f"{script} is not UTF-8 text") from None
    if input is not None:
        raise typer.BadParameter("--input needs --script")
    if unknown := [name for name in names if name not in ROWS]:
        raise typer.BadParameter(f"there is no row {unknown[0]}; the rows are {', '.join(ROWS)}")
    return [ROWS[name] for name in names] or [row for row in ROWS.values() if not row.is_long]


def _published() -> list[Result]:
    if not _PUBLISHED.exists():
        return []
    return msgspec.json.decode(_PUBLISHED.read_bytes(), type=list[Result])


def _merged(result: Result) -> list[Result]:
    by_name = {each.name: each for each in (*_published(), result)}
    return [by_name[name] for name in ROWS if name in by_name]


def _save(path: Path, results: list[Result]) -> None:
    path.write_bytes(msgspec.json.format(msgspec.json.encode(results), indent=1) + b"\n")


def _draw(results: list[Result], path: Path, console: Console) -> None:
    if machine.missing(("matplotlib",)):
        console.print("No chart was drawn: matplotlib is missing.")
    else:
        chart.draw(results, path)


if __name__ == "__main__":
    typer.run(main)
