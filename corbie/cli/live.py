"""The live view of a run on a terminal: each stage's state, and bars for items and progress."""

import time
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from corbie import NodeProgress, Run, Runs, entries
from corbie.cli.terminal import STATUS_COLOURS
from corbie.core.escaping import safe
from corbie.core.units import format_duration

_BAR_WIDTH = 28
_MARKS = {"done": "✓", "failed": "✗", "skipped": "-", "cancelled": "-", "waiting": "·"}
_BUSY = ("running", "active")
_LATEST_ENTRIES = 100


class LiveView:
    """Draws on standard error, and leaves nothing behind."""

    def __init__(self, runs: Runs, run: Run) -> None:
        self._runs = runs
        self._id = run.id
        self._since_s = time.monotonic()
        self._spinner = Spinner("dots", style="cyan")
        self._progress: dict[str, tuple[float, float | None]] = {}
        self._logs: dict[str, str] = {}
        self._live = Live(
            console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
        )

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def refresh(self, run: Run) -> None:
        self._read_latest_entries()
        nodes = [(node.name, progress) for node, progress in self._runs.nodes(self._id)]
        room = max(self._live.console.height - 4, 1)
        shown = nodes if len(nodes) <= room else sorted(nodes, key=_display_order)[:room]
        table = Table.grid(padding=(0, 2))
        for _ in range(5):
            table.add_column(no_wrap=True)
        for name, progress in shown:
            table.add_row(*self._row(name, progress))
        elapsed = format_duration(round(time.monotonic() - self._since_s, 1) * 1000)
        notes = [elapsed, f"{run.cost.jobs:,} jobs finished"]
        if run.waiting_on:
            notes.append(f"waiting on {', '.join(run.waiting_on)}")
        if len(shown) < len(nodes):
            notes.append(f"{len(nodes) - len(shown):,} more not shown")
        view = Table.grid()
        view.add_row(Text.assemble((f"{run.type} {run.machine}  ", "bold"), (_line(*notes), "dim")))
        view.add_row(table)
        self._live.update(view, refresh=True)

    def _read_latest_entries(self) -> None:
        for entry in self._runs.record(self._id, after=-_LATEST_ENTRIES):
            match entry.details if entry.run == self._id else None:
                case entries.JobProgress(job, done, total):
                    self._progress[entries.written_name(job)] = done, total
                case entries.JobLog(job, text):
                    self._logs[entries.written_name(job)] = text[:200]

    def _row(self, name: str, node: NodeProgress) -> list[Text | Spinner | ProgressBar]:
        is_busy = node.status in _BUSY
        colour = STATUS_COLOURS.get(node.status, "") if node.status != "waiting" else "dim"
        mark = self._spinner if is_busy else Text(_MARKS[node.status], colour)
        done: float = node.done + node.failed
        total: float | None = node.total
        if total is None and is_busy and name in self._progress:
            done, total = self._progress[name]
        elif total is None:
            log = self._logs.get(name, "") if is_busy else ""
            return [mark, Text(name), Text(node.status, colour), Text(_line(log), "dim")]
        count = f"{done:,.10g}" if total is None else f"{done:,.10g}/{total:,.10g}"
        bar = ProgressBar(total=total, completed=done, width=_BAR_WIDTH)
        tally = Text.assemble(count, (f"  {node.failed:,} failed" if node.failed else "", "red"))
        return [mark, Text(name), Text(node.status, colour), bar, tally]


def _display_order(node: tuple[str, NodeProgress]) -> int:
    return {"running": 0, "active": 0, "failed": 1, "waiting": 2}.get(node[1].status, 3)


def _line(*parts: str) -> str:
    return " ".join(safe(", ".join(parts)).split())
