"""`corbie machine`: the machines registered on a hosting server, and their schedules."""

from typing import Annotated, Literal

from msgspec.structs import asdict
from typer import Argument, Option

from corbie import FileFlags, Options, Registered, RemoteRuns, Runs, Schedule, open_server
from corbie.cli import flags
from corbie.cli.commands import Commands, FromFlags
from corbie.cli.flags import (
    AsJson,
    Backend,
    MachinePath,
    ScriptFiles,
    SecretFlags,
    StartFlags,
)
from corbie.cli.run import Labels, Wait, begin_run
from corbie.cli.showing import PrinterFlags
from corbie.cli.terminal import answer

Server = Annotated[
    str, Option(metavar="URL", help="The hosting server. The token is in CORBIE_TOKEN.")
]
Name = Annotated[str, Argument(metavar="NAME", help="The registered machine's name.")]
ScheduleName = Annotated[str, Argument(metavar="NAME", help="The schedule's name.")]

group = Commands("Machines registered on a hosting server.")
schedules = Commands("Run registered machines on cron lines.")
group.add_typer(schedules, name="schedule")


def _open(server: Server) -> RemoteRuns:
    return open_server(server)


Hosted = Annotated[RemoteRuns, FromFlags(_open)]


@group.command()
def put(
    file: MachinePath,
    runs: Hosted,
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
    _print_machine(runs.machines.put(file, name, **options), as_json)


@group.command()
def ls(runs: Hosted, as_json: AsJson = False) -> None:
    """List the registered machines."""
    for machine in runs.machines.ls():
        _print_machine(machine, as_json)


@group.command()
def rm(name: Name, runs: Hosted, as_json: AsJson = False) -> None:
    """Remove a registered machine. Its runs go on."""
    runs.machines.remove(name)
    answer({"name": name}, f"removed {name}", as_json=as_json)


@group.command()
def start(
    name: Name,
    server: Server,
    options: StartFlags,
    secrets: SecretFlags,
    printer: PrinterFlags,
    label: Labels = None,
    wait: Wait = False,
) -> None:
    """Start a run of a registered machine, as `run start` does for a file."""
    options.update({"secrets": secrets, "labels": flags.pairs("--label", label)})

    def begin(runs: Runs) -> str:
        assert isinstance(runs, RemoteRuns)
        return runs.machines.start(name, **options)

    begin_run(begin, Backend(server=server), printer, {}, wait)


@schedules.command("put")
def put_schedule(
    name: ScheduleName,
    cron: Annotated[
        str, Argument(metavar="CRON", help='Minute, hour, day, month, weekday: "30 7 * * mon".')
    ],
    runs: Hosted,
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
    schedule = runs.schedules.put(
        name, cron, machine=machine, zone=zone, overlap=overlap, missed=missed, **options
    )
    _print_schedule(schedule, as_json)


@schedules.command("ls")
def list_schedules(runs: Hosted, as_json: AsJson = False) -> None:
    """List the schedules, each with its next time."""
    for schedule in runs.schedules.ls():
        _print_schedule(schedule, as_json)


@schedules.command("rm")
def remove_schedule(name: ScheduleName, runs: Hosted, as_json: AsJson = False) -> None:
    """Remove a schedule. Its runs go on."""
    runs.schedules.remove(name)
    answer({"name": name}, f"removed {name}", as_json=as_json)


def _print_machine(machine: Registered, as_json: bool) -> None:
    parts = machine.name, machine.type, machine.version[:12], machine.updated
    answer(asdict(machine), "  ".join(parts), as_json=as_json)


def _print_schedule(schedule: Schedule, as_json: bool) -> None:
    text = "{name}  {machine}  {cron} {zone}  next: {next}".format_map(asdict(schedule))
    notes = {"last run": schedule.last_run, "skipped": schedule.skipped}
    text += "".join(f"  {label}: {note}" for label, note in notes.items() if note)
    answer(asdict(schedule), text, as_json=as_json)
