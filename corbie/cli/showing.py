"""Waiting for a run and printing it, as `test` and the `run` commands do."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from corbie.backends.runs import Runs
from corbie.cli.flags import AsJson
from corbie.cli.printing import entry_text, run_text
from corbie.cli.terminal import is_fancy, json_text, tell
from corbie.client.api import is_over
from corbie.definitions.scripts import is_script
from corbie.engine.model import Entry, Run

_REFRESH_S = 0.1
_QUICK_RUN_S = 0.25  # A run that ends sooner gets no live view, nor pays for importing one.


class RunPrinter:
    def __init__(
        self,
        watch: Annotated[
            bool, Option("--watch", help="Print the record as it grows, then the run.")
        ] = False,
        save: Annotated[
            Path | None, Option(metavar="DIR", help="Write the output's blobs there.")
        ] = None,
        as_json: AsJson = False,
    ) -> None:
        self.watch = watch
        self.save = save
        self.as_json = as_json

    def finish(self, runs: Runs, *ids: str) -> None:
        """Wait for each run and print it. Exits with 1 unless all are done."""
        statuses = {self.print_run(runs, self.wait(runs, id)).status for id in ids}
        if statuses - {"done"}:
            raise Exit(1)

    def wait(self, runs: Runs, id: str, on_poll: Callable[[], None] | None = None) -> Run:
        """Until the run is over. `on_poll` is called about ten times a second while it is not."""
        run = runs.wait(id, 0 if self.watch else _QUICK_RUN_S)
        with ExitStack() as stack:
            live = None
            if run.is_live and not (self.watch or self.as_json) and is_fancy(sys.stderr):
                from corbie.cli.live import LiveView

                live = stack.enter_context(LiveView(runs, run))
            after = 0
            while True:
                was_over = is_over(runs, run)
                for entry in runs.entries(run.id, after=after) if self.watch else ():
                    self.print_entry(entry, run.id)
                    after = entry.number
                sys.stdout.flush()
                if was_over:
                    return runs.show(run.id) if run.is_live else run
                if on_poll:
                    on_poll()
                if live:
                    live.refresh(run)
                run = runs.wait(run.id, _REFRESH_S)

    def print_entry(self, entry: Entry, top: str) -> None:
        print(json_text(entry.as_data()) if self.as_json else entry_text(entry, top))

    def print_run(self, runs: Runs, run: Run) -> Run:
        if self.as_json:
            print(json_text(run.as_data()), flush=True)
        else:
            source = runs.request_of(run.id)[1].source if run.refused else None
            print(run_text(run, is_script=bool(source and is_script(source.path))), flush=True)
        if self.save:
            from corbie.cli.saving import save_blobs

            saved = save_blobs(runs, run.output, self.save)
            for line in [f"saved {path}" for path in saved] or ["the output holds no blob to save"]:
                tell(line)
        return run
