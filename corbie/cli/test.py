"""`corbie test`."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from corbie import Definition, Runs, is_script, open_temporary, testing
from corbie.cli.flags import (
    MachinePath,
    PoolFlags,
    SecretFlags,
    StartFlags,
)
from corbie.cli.showing import PrinterFlags
from corbie.cli.terminal import answer, tell
from corbie.core.errors import CorbieError, UsageError
from corbie.core.jsontext import quote

if TYPE_CHECKING:
    from corbie.authoring.tighten import Tightened


def test(
    file: MachinePath,
    options: StartFlags,
    secrets: SecretFlags,
    printer: PrinterFlags,
    pool: PoolFlags,
    tighten: Annotated[
        bool, Option("--tighten", help="Then print each job's least allow list.")
    ] = False,
    write: Annotated[
        bool, Option("--write", help="With --tighten: put the lists in the definition's files.")
    ] = False,
    record: Annotated[
        Path | None, Option(metavar="FILE", help="Keep all that the jobs learn, for --replay.")
    ] = None,
    replay: Annotated[
        Path | None,
        Option(metavar="FILE", help="Run on a recording: no network, disk, program or secret."),
    ] = None,
) -> None:
    """Run a definition or a script to its end. Needs no set-up, and keeps nothing."""
    if write and (not tighten or is_script(file)):
        raise UsageError("--write needs --tighten, and a definition to write in")
    if replay and (record or tighten):
        raise UsageError("--replay goes with neither --record nor --tighten")
    options["secrets"] = secrets
    with open_temporary(**pool) as runs:
        if tighten:
            from corbie.authoring.tighten import Tightener

            tightener = Tightener(runs)
        with testing(runs, file, options, record=record, replay=replay) as id:
            tickets = _TicketNotices(runs, id, file)
            run = printer.wait(runs, id, tickets.tell_new)
            if tighten and run.status == "done":
                definition, request = runs.request_of(id)
                least = tightener.result(definition, request)
                if printer.as_json:  # The run is always the last line.
                    _print_least(definition, least, file, as_json=True)
            printer.print_run(runs, run)
            if run.is_live:
                tickets.tell_new()
    if run.is_live and not tickets.told:
        tell(f"Nothing can reach a test run to move it on. Try: corbie run start {file} --wait")
    if run.status != "done":
        if tighten:
            raise CorbieError("--tighten needs a run that ends done; give it broad permissions")
        raise typer.Exit(1)
    if tighten and not printer.as_json:
        _print_least(definition, least, file, as_json=False)
    if write:
        from corbie.authoring.tighten_files import write_lists

        for changed in write_lists(Path(file), least):
            tell(f"wrote {changed}")


class _TicketNotices:
    """Says once, for each ticket's name, that a test run waits for an answer that cannot come."""

    def __init__(self, runs: Runs, id: str, file: str) -> None:
        self._runs = runs
        self._id = id
        self._file = file
        self.told: set[str] = set()

    @cached_property
    def _names(self) -> set[str]:
        from corbie.authoring.review import ticket_names

        return ticket_names(self._runs.request_of(self._id)[0])

    def tell_new(self) -> None:
        for ticket in self._runs.tickets(self._id) if self._names - self.told else ():
            if ticket.name not in self.told:
                self.told.add(ticket.name)
                run = self._runs.show(ticket.run)
                who = "The run" if run.id == self._id else f"The child {quote(run.machine)}"
                tell(
                    f"{who} waits on the ticket {quote(ticket.name)}, which nobody can answer in a"
                    " test; only a timer or a job can still move it on. To answer it, use a stored"
                    f" run: corbie run start {self._file} --wait, then corbie run reply"
                )


def _print_least(
    definition: Definition, least: list["Tightened"], file: str, *, as_json: bool
) -> None:
    import shlex

    from corbie.authoring.tighten_files import in_line

    for job in least:
        name = definition.machines[job.machine].name
        data = {"machine": name, "place": job.place, "allow": job.allow, "ran": job.has_run}
        if is_script(file):
            flags = " ".join(f"--allow {shlex.quote(entry)}" for entry in job.allow)
            text = f"least permissions: {flags or 'none'}"
        else:
            text = f"{name}: {job.place}: allow: {in_line(job.allow)}"
        if job.note:
            data["note"] = job.note
            text += f"  # {job.note}"
        answer(data, text, as_json=as_json)
