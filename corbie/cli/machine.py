"""`corbie machine`: the machines registered on a hosting server, and their schedules."""

from typing import Annotated, Literal

import typer
from msgspec.structs import asdict
from typer import Argument, Option

import corbie
from corbie import FileFlags, Options, Runs, open_server
from corbie.cli import flags
from corbie.cli.flags import AsJson, Backend, MachinePath, ScriptFiles, with_flags
from corbie.cli.run import Labels, Wait, begin_run
from corbie.cli.showing import RunPrinter
from corbie.cli.terminal import answer

Server = Annotated[
    str, Option(metavar="URL", help="The hosting server. The token is in CORBIE_TOKEN.")
]
Name = Annotated[str, Argument(metavar="NAME", help="The registered machine's name.")]
ScheduleName = Annotated[str, Argument(metavar="NAME", help="The schedule's name.")]

group = typer.Typer(help="Machines registered on a hosting server.", no_args_is_help=True)
schedules = typer.Typer(help="Run registered machines on cron lines.", no_args_is_help=True)


def register(app: typer.Typer) -> None:
    group.add_typer(schedules, name="schedule")
    app.add_typer(group, name="machine")


@group.command()
def put(
    file: MachinePath,
    server: Server,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Default: the name in the definition.")
    ] = None,
    files: ScriptFiles = None,
    allow: Annotated[
        list[str] | None, Option(metavar="ENTRY", help="Grant this to a script.")
    ] = None,
    deny: Annotated[list[str] | None, Option(metavar="ENTRY", help="Forbid a script this.")] = None,
    timeout: Annotated[str | None, Option(metavar="DURATION", help="A script's limit.")] = None,
    memory: Annotated[str | None, Option(metavar="SIZE", help="A script's limit.")] = None,
    fuel: Annotated[int | None, Option(metavar="N", help="A script's limit.")] = None,
    as_json: AsJson = False,
) -> None:
    """Register a definition or a script with its files, or replace it."""
    options = Options(allow=allow, deny=deny or (), timeout=timeout, memory=memory, fuel=fuel)
    options["files"] = FileFlags(files or ())
    with open_server(server) as runs:
        _print_machine(runs.machines.put(file, name, **options), as_json)


@group.command()
def ls(server: Server, as_json: AsJson = False) -> None:
    """List the registered machines."""
    with open_server(server) as runs:
        for machine in runs.machines.ls():
            _print_machine(machine, as_json)


@group.command()
def rm(name: Name, server: Server, as_json: AsJson = False) -> None:
    """Remove a registered machine. Its runs go on."""
    with open_server(server) as runs:
        runs.machines.remove(name)
    answer({"name": name}, f"removed {name}", as_json=as_json)


@group.command()
@with_flags(options=flags.start_flags, secrets=flags.secret_flags, printer=RunPrinter)
def start(
    name: Name,
    server: Server,
    options: Options,
    secrets: dict[str, str],
    printer: RunPrinter,
    label: Labels = None,
    wait: Wait = False,
) -> None:
    """Start a run of a registered machine, as `run start` does for a file."""
    options.update({"secrets": secrets, "labels": flags.pairs("--label", label)})

    def begin(runs: Runs) -> str:
        assert isinstance(runs, corbie.RemoteRuns)
        return runs.machines.start(name, **options)

    begin_run(begin, Backend(server=server), printer, {}, wait)


@schedules.command("put")
def put_schedule(
    name: ScheduleName,
    cron: Annotated[
        str, Argument(metavar="CRON", help='Minute, hour, day, month, weekday: "30 7 * * mon".')
    ],
    server: Server,
    machine: Annotated[
        str | None, Option(metavar="NAME", help="What to run. Default: the schedule's name.")
    ] = None,
    zone: Annotated[str, Option(metavar="NAME", help="An IANA time zone.")] = "UTC",
    overlap: Annotated[
        Literal["skip", "allow"], Option(help="When the last run is still going.")
    ] = "skip",
    missed: Annotated[
        Literal["once", "skip"], Option(help="For the times when the server was down.")
    ] = "once",
    input: Annotated[str | None, Option(metavar="JSON", help="The input, or @FILE.")] = None,
    value: Annotated[list[str] | None, Option(metavar="NAME=TEXT", help="Set values.NAME.")] = None,
    label: Labels = None,
    as_json: AsJson = False,
) -> None:
    """Add a schedule, or replace it."""
    options = flags.start_flags(input=None if input is None else [input], value=value)
    options["labels"] = flags.pairs("--label", label)
    with open_server(server) as runs:
        schedule = runs.schedules.put(
            name, cron, machine=machine, zone=zone, overlap=overlap, missed=missed, **options
        )
    _print_schedule(schedule, as_json)


@schedules.command("ls")
def list_schedules(server: Server, as_json: AsJson = False) -> None:
    """List the schedules, each with its next time."""
    with open_server(server) as runs:
        for schedule in runs.schedules.ls():
            _print_schedule(schedule, as_json)


@schedules.command("rm")
def remove_schedule(name: ScheduleName, server: Server, as_json: AsJson = False) -> None:
    """Remove a schedule. Its runs go on."""
    with open_server(server) as runs:
        runs.schedules.remove(name)
    answer({"name": name}, f"removed {name}", as_json=as_json)


def _print_machine(machine: "corbie.Registered", as_json: bool) -> None:
    parts = machine.name, machine.type, machine.version[:12], machine.updated
    answer(asdict(machine), "  ".join(parts), as_json=as_json)


def _print_schedule(schedule: "corbie.Schedule", as_json: bool) -> None:
    text = "{name}  {machine}  {cron} {zone}  next: {next}".format_map(asdict(schedule))
    notes = {"last run": schedule.last_run, "skipped": schedule.skipped}
    text += "".join(f"  {label}: {note}" for label, note in notes.items() if note)
    answer(asdict(schedule), text, as_json=as_json)
