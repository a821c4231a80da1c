"""Waiting for a run and printing it, as `test` and the `run` commands do."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from corbie import Entry, Run, Runs
from corbie.authoring.printing import entry_text, run_fields
from corbie.cli.commands import FromFlags
from corbie.cli.flags import AsJson
from corbie.cli.terminal import is_fancy, paint, tell
from corbie.core.escaping import json_text

_QUICK_RUN_POLLS = 2  # A run that ends within these gets no live view, nor pays for importing one.


@dataclass
class RunPrinter:
    watch: Annotated[
        bool, Option("--watch", help="Print the record as it grows, then the run.")
    ] = False
    save: Annotated[Path | None, Option(metavar="DIR", help="Write the output's blobs there.")] = (
        None
    )
    as_json: AsJson = False

    def finish(self, runs: Runs, *ids: str) -> None:
        """Wait for each run and print it. Exits with 1 unless all are done."""
        statuses = {self.print_run(runs, self.wait(runs, id)).status for id in ids}
        if statuses - {"done"}:
            raise Exit(1)

    def wait(self, runs: Runs, id: str, on_poll: Callable[[], None] | None = None) -> Run:
        """Until the run ends or stalls. `on_poll` is called ten times a second until then."""
        may_draw = not (self.watch or self.as_json) and is_fancy(sys.stderr)
        live, after = None, 0
        with ExitStack() as stack:
            for polls, run in enumerate(runs.watch(id)):
                is_stalled = runs.is_stalled(run)
                for entry in runs.entries(run.id, after=after) if self.watch else ():
                    self.print_entry(entry, run.id)
                    after = entry.number
                sys.stdout.flush()
                if is_stalled or not run.is_live:
                    break
                if on_poll:
                    on_poll()
                if may_draw and polls == _QUICK_RUN_POLLS:
                    from corbie.cli.live import LiveView

                    live = stack.enter_context(LiveView(runs, run))
                if live:
                    live.refresh(run)
        return runs.show(run.id) if run.is_live else run

    def print_entry(self, entry: Entry, top: str) -> None:
        print(json_text(entry.as_data()) if self.as_json else entry_text(entry, top, paint))

    def print_run(self, runs: Runs, run: Run) -> Run:
        if self.as_json:
            print(json_text(run.as_data()), flush=True)
        else:
            print(*run_fields(runs, run, paint), sep="\n", flush=True)
        if self.save:
            from corbie.cli.saving import save_blobs

            saved = save_blobs(runs, run.output, self.save)
            for line in [f"saved {path}" for path in saved] or ["the output holds no blob to save"]:
                tell(line)
        return run


PrinterFlags = Annotated[RunPrinter, FromFlags(RunPrinter)]
