"""`corbie run`: stored runs."""

import sys
from collections.abc import Callable
from typing import Annotated, Any, get_args

import typer
from typer import Argument, Option

from corbie.backends.runs import Runs
from corbie.cli import flags
from corbie.cli.flags import AsJson, Backend, MachinePath, RunId, with_flags
from corbie.cli.printing import header
from corbie.cli.showing import RunPrinter
from corbie.cli.terminal import answer, json_text, safe, tell
from corbie.core.errors import UsageError
from corbie.core.limits import CANCEL_WAIT_S
from corbie.engine.model import LIVE, RunStatus
from corbie.engine.starting import Options

_TAKES_NEGATIVE_NUMBERS = {"ignore_unknown_options": True}

Wait = Annotated[bool, Option("--wait", help="Drive the run to its end, then print it.")]
Labels = Annotated[list[str] | None, Option("--label", metavar="KEY=VALUE", help="A label.")]

group = typer.Typer(help="Runs that are kept in a store and survive a crash.", no_args_is_help=True)


def register(app: typer.Typer) -> None:
    app.add_typer(group, name="run")


@group.command()
@with_flags(
    options=flags.start_flags,
    secrets=flags.secret_flags,
    showing=RunPrinter,
    pool=flags.pool_flags,
    place=Backend,
)
def start(
    file: MachinePath,
    options: Options,
    secrets: dict[str, str],
    showing: RunPrinter,
    pool: dict[str, Any],
    place: Backend,
    label: Labels = None,
    wait: Wait = False,
) -> None:
    """Store a definition with its files, start a run of it, and print the run's ID."""
    options.update({"secrets": secrets, "labels": flags.pairs("--label", label)})
    begin_run(lambda runs: runs.start(file, **options), place, showing, pool, wait)


@group.command()
@with_flags(secrets=flags.secret_flags, showing=RunPrinter, pool=flags.pool_flags, place=Backend)
def retry(
    id: RunId,
    secrets: dict[str, str],
    showing: RunPrinter,
    pool: dict[str, Any],
    place: Backend,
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

    begin_run(begin, place, showing, pool, wait)


def begin_run(
    begin: Callable[[Runs], str],
    place: Backend,
    showing: RunPrinter,
    pool: dict[str, Any],
    wait: bool,
) -> None:
    wait = wait or showing.watch
    if showing.save and not wait:
        raise UsageError("--save needs --wait or --watch")
    with place.open(drive=wait, pool=pool) as runs:
        id = begin(runs)
        if wait:
            # At once, so that whoever loses this process knows which run to resume.
            print(id, file=sys.stderr if showing.as_json else sys.stdout, flush=True)
            return _drive(runs, [id], place, showing)
        answer(runs.show(id).as_data(), id, as_json=showing.as_json)
        _say_if_undriven(runs, id, place)


@group.command()
@with_flags(showing=RunPrinter, pool=flags.pool_flags, place=Backend)
def resume(
    showing: RunPrinter,
    pool: dict[str, Any],
    place: Backend,
    id: Annotated[
        str | None, Argument(metavar="[ID]", help="Default: every unfinished run.")
    ] = None,
) -> None:
    """Drive one unfinished run, or all, to the end."""
    with place.open(drive=True, pool=pool) as runs:
        if not (ids := runs.resume(id)):
            tell("No run is unfinished.")
        _drive(runs, ids, place, showing)


def _drive(runs: Runs, ids: list[str], place: Backend, showing: RunPrinter) -> None:
    if place.temporal and ids:
        _say_if_undriven(runs, ids[0], place)
    try:
        showing.finish(runs, *ids)
    except KeyboardInterrupt:
        again = place.command(f"run resume {ids[0]}" if len(ids) == 1 else "run resume")
        tell(f"Stopped. Finished work is kept; to go on: {again}")
        raise


@group.command()
@with_flags(place=Backend)
def ls(
    place: Backend,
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
    with place.open() as runs:
        listed = runs.ls(
            statuses=statuses or (() if ended else LIVE),
            labels=flags.pairs("--label", label),
            limit=limit,
        )
    for run in listed:
        notes = filter(None, (run.title, *map("=".join, run.labels.items())))
        print(json_text(run.as_data()) if as_json else "  ".join((header(run), *map(safe, notes))))
    if not listed and not as_json:
        tell("No runs." if ended or status else "No live runs. --all lists the ended ones too.")


@group.command()
@with_flags(showing=RunPrinter, place=Backend)
def show(
    id: RunId,
    showing: RunPrinter,
    place: Backend,
    record: Annotated[bool, Option("--record", help="Print the record so far first.")] = False,
    wait: Annotated[bool, Option("--wait", help="Wait for the run's end.")] = False,
    tickets: Annotated[
        bool, Option("--tickets", help="Print the open tickets, its children's too.")
    ] = False,
) -> None:
    """Print a run."""
    if tickets and (record or wait or showing.watch or showing.save):
        raise UsageError("--tickets goes with none of --record, --wait, --watch and --save")
    with place.open() as runs:
        run = runs.show(id)
        _say_if_undriven(runs, run.id, place)
        if tickets:
            for ticket in runs.tickets(run.id):
                data = {"run": ticket.run, "name": ticket.name, "ticket": ticket.value}
                answer(data, "  ".join(data.values()), as_json=showing.as_json)
            return None
        if wait or showing.watch:
            showing.watch |= record
            return showing.finish(runs, run.id)
        for entry in runs.entries(run.id) if record else ():
            showing.print_entry(entry, run.id)
        showing.print_run(runs, run)


@group.command()
@with_flags(place=Backend)
def cancel(id: RunId, place: Backend, as_json: AsJson = False) -> None:
    """Cancel a run and everything below it."""
    with place.open() as runs:
        runs.cancel(id)
        run = RunPrinter(as_json=as_json).print_run(runs, runs.wait(id, CANCEL_WAIT_S))
    if run.is_live:
        tell("The run's driver has not answered yet; it will cancel the run when it does.")
    elif run.status != "cancelled":
        tell("The run had already ended.")


@group.command(context_settings=_TAKES_NEGATIVE_NUMBERS)
@with_flags(place=Backend)
def send(
    id: RunId,
    event: Annotated[str, Argument(metavar="EVENT", help="The event's name.")],
    place: Backend,
    data: Annotated[str | None, Argument(metavar="[DATA]", help="JSON, @FILE or @-.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send an event to a statechart."""
    with place.open() as runs:
        run = runs.show(id)
        id = run.id
        if run.type != "statechart":
            tell(f"{run.machine} is not a statechart, so it will ignore the event.")
        runs.send(id, event, None if data is None else flags.json_argument("DATA", data))
        answer({"id": id, "sent": event}, f"sent {event} to {id}", as_json=as_json)
        _say_if_undriven(runs, id, place)


@group.command(context_settings=_TAKES_NEGATIVE_NUMBERS)
@with_flags(place=Backend)
def reply(
    id: RunId,
    ticket: Annotated[str, Argument(metavar="TICKET", help="As `run show --tickets` prints it.")],
    place: Backend,
    given: Annotated[str | None, Argument(metavar="[ANSWER]", help="JSON, @FILE or @-.")] = None,
    as_json: AsJson = False,
) -> None:
    """Answer a statechart's ticket. A ticket takes one answer."""
    with place.open() as runs:
        id = runs.show(id).id
        runs.reply(id, ticket, None if given is None else flags.json_argument("ANSWER", given))
        answer({"id": id, "answered": ticket}, f"answered {id}", as_json=as_json)
        _say_if_undriven(runs, id, place)


def _say_if_undriven(runs: Runs, id: str, place: Backend) -> None:
    if runs.show(id).is_live and not runs.is_driven(id):
        command = place.command("worker" if place.temporal else f"run resume {id}")
        tell(f"Nothing is driving this run. This will: {command}")
