"""`corbie machine`: the machines registered on a hosting server, and their schedules."""

from typing import TYPE_CHECKING, Annotated, Literal, cast

import typer
from typer import Argument, Option

from corbie.cli import flags
from corbie.cli.flags import AsJson, Backend, MachinePath, ScriptFiles, with_flags
from corbie.cli.run import Labels, Wait, begin_run
from corbie.cli.showing import RunPrinter
from corbie.cli.terminal import answer
from corbie.client import api
from corbie.core.errors import UsageError
from corbie.core.values import Value
from corbie.definitions.scripts import is_script
from corbie.engine import starting
from corbie.engine.starting import FileFlags, Options

if TYPE_CHECKING:
    from corbie.client.http.runs import RemoteRuns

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
    if (allow or deny or timeout) and not is_script(file):
        raise UsageError("--allow, --deny and --timeout apply only to a script here")
    options = Options(allow=allow, deny=deny or (), timeout=timeout, memory=memory, fuel=fuel)
    options["files"] = FileFlags(files or ())
    source = starting.request_for(file, options).source
    assert source
    with _opened(server) as runs:
        _print_machine(runs.register(name, source), as_json)


@group.command()
def ls(server: Server, as_json: AsJson = False) -> None:
    """List the registered machines."""
    for machine in _ask(server, "GET", "machine"):
        _print_machine(machine, as_json)


@group.command()
def rm(name: Name, server: Server, as_json: AsJson = False) -> None:
    """Remove a registered machine. Its runs go on."""
    _ask(server, "DELETE", "machine", name)
    answer({"name": name}, f"removed {name}", as_json=as_json)


@group.command()
@with_flags(options=flags.start_flags, secrets=flags.secret_flags, showing=RunPrinter)
def start(
    name: Name,
    server: Server,
    options: Options,
    secrets: dict[str, str],
    showing: RunPrinter,
    label: Labels = None,
    wait: Wait = False,
) -> None:
    """Start a run of a registered machine, as `run start` does for a file."""
    from corbie.client.http.runs import RemoteRuns

    options.update({"secrets": secrets, "labels": flags.pairs("--label", label)})
    machine = RemoteRuns.registered(name)
    begin_run(
        lambda runs: runs.start(machine, **options), Backend(server=server), showing, {}, wait
    )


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
    plan = {
        "machine": machine or name,
        "cron": cron,
        "zone": zone,
        "overlap": overlap,
        "missed": missed,
        "input": None if input is None else flags.json_argument("--input", input),
        "values": flags.pairs("--value", value),
        "labels": flags.pairs("--label", label),
    }
    _print_schedule(_ask(server, "PUT", "schedule", name, plan), as_json)


@schedules.command("ls")
def list_schedules(server: Server, as_json: AsJson = False) -> None:
    """List the schedules, each with its next time."""
    for schedule in _ask(server, "GET", "schedule"):
        _print_schedule(schedule, as_json)


@schedules.command("rm")
def remove_schedule(name: ScheduleName, server: Server, as_json: AsJson = False) -> None:
    """Remove a schedule. Its runs go on."""
    _ask(server, "DELETE", "schedule", name)
    answer({"name": name}, f"removed {name}", as_json=as_json)


def _opened(server: str) -> "RemoteRuns":
    return cast("RemoteRuns", api.open_server(server))


def _ask(server: str, method: str, kind: str, name: str | None = None, body: Value = None) -> Value:
    from corbie.client.http.runs import path_of

    with _opened(server) as runs:
        return runs.link.ask(method, f"/{kind}s" if name is None else path_of(kind, name), body)


def _print_machine(machine: dict[str, Value], as_json: bool) -> None:
    parts = machine["name"], machine["type"], machine["version"][:12], machine["updated"]
    answer(machine, "  ".join(parts), as_json=as_json)


def _print_schedule(schedule: dict[str, Value], as_json: bool) -> None:
    text = "{name}  {machine}  {cron} {zone}  next: {next}".format_map(schedule)
    for label in ("last_run", "skipped"):
        text += f"  {label.replace('_', ' ')}: {schedule[label]}" if schedule[label] else ""
    answer(schedule, text, as_json=as_json)
