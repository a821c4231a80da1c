"""`corbie run`: stored runs."""

import sys
from collections.abc import Callable
from typing import Annotated, get_args

from typer import Argument, Option

from corbie import Runs, RunStatus
from corbie.authoring.printing import header
from corbie.cli import flags
from corbie.cli.commands import Commands
from corbie.cli.flags import (
    AsJson,
    Backend,
    BackendFlags,
    MachinePath,
    PoolFlags,
    RunId,
    SecretFlags,
    StartFlags,
)
from corbie.cli.showing import PrinterFlags, RunPrinter
from corbie.cli.terminal import answer, paint, tell
from corbie.core.errors import UsageError
from corbie.core.escaping import json_text, safe
from corbie.core.limits import CANCEL_WAIT_S

_TAKES_NEGATIVE_NUMBERS = {"ignore_unknown_options": True}

Wait = Annotated[bool, Option("--wait", help="Drive the run to its end, then print it.")]
Labels = Annotated[list[str] | None, Option("--label", metavar="KEY=VALUE", help="A label.")]

group = Commands("Runs that are kept in a store and survive a crash.")


@group.command()
def start(
    file: MachinePath,
    options: StartFlags,
    secrets: SecretFlags,
    printer: PrinterFlags,
    pool: PoolFlags,
    backend: BackendFlags,
    label: Labels = None,
    wait: Wait = False,
) -> None:
    """Store a definition with its files, start a run of it, and print the run's ID."""
    options.update({"secrets": secrets, "labels": flags.pairs("--label", label)})
    begin_run(lambda runs: runs.start(file, **options), backend, printer, pool, wait)


@group.command()
def retry(
    id: RunId,
    secrets: SecretFlags,
    printer: PrinterFlags,
    pool: PoolFlags,
    backend: BackendFlags,
    wait: Wait = False,
    keep: Annotated[
        list[str] | None,
        Option(metavar="STAGE", help="Count its finished jobs as done, though they have changed."),
    ] = None,
    redo: Annotated[
        list[str] | None, Option(metavar="STAGE", help="Run its finished jobs again.")
    ] = None,
) -> None:
    """Start a run that keeps an earlier run's finished jobs, with the files as they are now."""

    def begin(runs: Runs) -> str:
        return runs.retry(id, secrets=secrets, keep=keep or (), redo=redo or ())

    begin_run(begin, backend, printer, pool, wait)


def begin_run(
    begin: Callable[[Runs], str], backend: Backend, printer: RunPrinter, pool: PoolFlags, wait: bool
) -> None:
    wait = wait or printer.watch
    if printer.save and not wait:
        raise UsageError("--save needs --wait or --watch")
    with backend.open(drive=wait, pool=pool) as runs:
        id = begin(runs)
        if wait:
            # At once, so that whoever loses this process knows which run to resume.
            print(id, file=sys.stderr if printer.as_json else sys.stdout, flush=True)
            return _drive(runs, [id], backend, printer)
        answer(runs.show(id).as_data(), id, as_json=printer.as_json)
        _say_if_undriven(runs, id, backend)


@group.command()
def resume(
    printer: PrinterFlags,
    pool: PoolFlags,
    backend: BackendFlags,
    id: Annotated[
        str | None, Argument(metavar="[ID]", help="Default: every unfinished run.")
    ] = None,
) -> None:
    """Drive one unfinished run, or all, to the end."""
    with backend.open(drive=True, pool=pool) as runs:
        if not (ids := runs.resume(id)):
            tell("No run is unfinished.")
        _drive(runs, ids, backend, printer)


def _drive(runs: Runs, ids: list[str], backend: Backend, printer: RunPrinter) -> None:
    if backend.temporal and ids:
        _say_if_undriven(runs, ids[0], backend)
    try:
        printer.finish(runs, *ids)
    except KeyboardInterrupt:
        again = backend.command(f"run resume {ids[0]}" if len(ids) == 1 else "run resume")
        tell(f"Stopped. Finished work is kept; to go on: {again}")
        raise


@group.command()
def ls(
    backend: BackendFlags,
    ended: Annotated[bool, Option("--all", help="Ended runs too.")] = False,
    status: Annotated[
        list[str] | None,
        Option("--status", metavar="STATUS", help=f"One of {', '.join(get_args(RunStatus))}."),
    ] = None,
    label: Labels = None,
    limit: Annotated[
        int | None, Option(metavar="N", min=1, max=10**9, help="Only the newest N.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the live runs, newest first."""
    statuses = [known for known in get_args(RunStatus) if known in (status or ())]
    if unknown := set(status or ()) - set(statuses):
        raise UsageError(f"--status {min(unknown)}: use one of {', '.join(get_args(RunStatus))}")
    with backend.open() as runs:
        listed = runs.ls(
            statuses=statuses or (() if ended else ("waiting", "running")),
            labels=flags.pairs("--label", label),
            limit=limit,
        )
    for run in listed:
        notes = filter(None, (run.title, *map("=".join, run.labels.items())))
        line = "  ".join((header(run, paint), *map(safe, notes)))
        print(json_text(run.as_data()) if as_json else line)
    if not listed and not as_json:
        tell("No runs." if ended or status else "No live runs. --all lists the ended ones too.")


@group.command()
def show(
    id: RunId,
    printer: PrinterFlags,
    backend: BackendFlags,
    record: Annotated[bool, Option("--record", help="Print the record so far first.")] = False,
    wait: Annotated[bool, Option("--wait", help="Wait for the run's end.")] = False,
    tickets: Annotated[
        bool, Option("--tickets", help="Print the open tickets, its children's too.")
    ] = False,
) -> None:
    """Print a run."""
    if tickets and (record or wait or printer.watch or printer.save):
        raise UsageError("--tickets goes with none of --record, --wait, --watch and --save")
    with backend.open() as runs:
        run = runs.show(id)
        _say_if_undriven(runs, run.id, backend)
        if tickets:
            for ticket in runs.tickets(run.id):
                data = {"run": ticket.run, "name": ticket.name, "ticket": ticket.value}
                answer(data, "  ".join(data.values()), as_json=printer.as_json)
            return None
        if wait or printer.watch:
            printer.watch |= record
            return printer.finish(runs, run.id)
        for entry in runs.entries(run.id) if record else ():
            printer.print_entry(entry, run.id)
        printer.print_run(runs, run)


@group.command()
def cancel(id: RunId, backend: BackendFlags, as_json: AsJson = False) -> None:
    """Cancel a run and everything below it."""
    with backend.open() as runs:
        runs.cancel(id)
        run = RunPrinter(as_json=as_json).print_run(runs, runs.wait(id, CANCEL_WAIT_S))
    if run.is_live:
        tell("The run's driver has not answered yet; it will cancel the run when it does.")
    elif run.status != "cancelled":
        tell("The run had already ended.")


@group.command(context_settings=_TAKES_NEGATIVE_NUMBERS)
def send(
    id: RunId,
    event: Annotated[str, Argument(metavar="EVENT", help="The event's name.")],
    backend: BackendFlags,
    data: Annotated[str | None, Argument(metavar="[DATA]", help="JSON, @FILE or @-.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send an event to a statechart."""
    with backend.open() as runs:
        run = runs.show(id)
        id = run.id
        if run.type != "statechart":
            tell(f"{run.machine} is not a statechart, so it will ignore the event.")
        runs.send(id, event, None if data is None else flags.json_argument("DATA", data))
        answer({"id": id, "sent": event}, f"sent {event} to {id}", as_json=as_json)
        _say_if_undriven(runs, id, backend)


@group.command(context_settings=_TAKES_NEGATIVE_NUMBERS)
def reply(
    id: RunId,
    ticket: Annotated[str, Argument(metavar="TICKET", help="As `run show --tickets` prints it.")],
    backend: BackendFlags,
    given: Annotated[str | None, Argument(metavar="[ANSWER]", help="JSON, @FILE or @-.")] = None,
    as_json: AsJson = False,
) -> None:
    """Answer a statechart's ticket. A ticket takes one answer."""
    with backend.open() as runs:
        id = runs.show(id).id
        runs.reply(id, ticket, None if given is None else flags.json_argument("ANSWER", given))
        answer({"id": id, "answered": ticket}, f"answered {id}", as_json=as_json)
        _say_if_undriven(runs, id, backend)


def _say_if_undriven(runs: Runs, id: str, backend: Backend) -> None:
    if runs.show(id).is_live and not runs.is_driven(id):
        command = backend.command("worker" if backend.temporal else f"run resume {id}")
        if why := runs.why_stuck(id):
            tell(f"This run cannot go on: {why}")
        else:
            tell(f"Nothing is driving this run. This will: {command}")
