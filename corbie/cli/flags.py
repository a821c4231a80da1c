"""Flags that several commands share."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import corbie
from corbie import FileFlags, Options, Runs
from corbie.cli.commands import FromFlags
from corbie.core.errors import BadInput, UsageError
from corbie.core.jsontext import parse_json, quote
from corbie.core.limits import WHOLE_BYTES_MAX, WORKERS_MAX_DEFAULT
from corbie.core.units import format_size
from corbie.core.values import Value

AsJson = Annotated[bool, Option("--json", help="Print one JSON value a line, and nothing else.")]
MachinePath = Annotated[str, Argument(metavar="FILE", help="A definition, or a .js or .ts script.")]
RunId = Annotated[str, Argument(metavar="ID", help="A run's ID, or any unique ending of it.")]
StorePath = Annotated[
    Path | None,
    Option(metavar="DIR", help="The store. Default: CORBIE_STORE, else your data directory."),
]
TemporalAddress = Annotated[
    str | None, Option(metavar="ADDRESS", help="Use the Temporal cluster at this host:port.")
]
ScriptFiles = Annotated[
    list[str] | None,
    Option("--file", metavar="PATH", help="Let a script require this JSON, YAML, .js or .ts file."),
]
Without = Annotated[
    list[str] | None,
    Option(metavar="landlock", help="Let programs run unconfined if the kernel lacks Landlock."),
]
SharedBlobs = Annotated[
    str | None,
    Option(
        metavar="URL", help="With --temporal: the shared blobs, a directory or s3://BUCKET/PATH."
    ),
]


def secret_flags(
    secret: Annotated[
        list[str] | None, Option(metavar="NAME", help="A secret for this run, typed unseen.")
    ] = None,
    secret_env: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A secret for this run, from the variable of that name."),
    ] = None,
) -> dict[str, str]:
    secrets = {}
    for name in (*(secret_env or ()), *(secret or ())):
        if "=" in name:
            raise UsageError("give only a secret's name: its value never goes on the command line")
    for name in secret_env or ():
        if not os.environ.get(name):
            raise UsageError(f"--secret-env {name}: the variable {name} is not set, or is empty")
        secrets[name] = os.environ[name]
    for name in secret or ():
        if not sys.stdin.isatty():
            raise UsageError(f"--secret {name} needs a terminal to ask on; use --secret-env {name}")
        secrets[name] = ask_secret(name)
    return secrets


def start_flags(
    input: Annotated[
        list[str] | None,
        Option(metavar="JSON", help="The input. @FILE reads a file, @- standard input."),
    ] = None,
    input_file: Annotated[
        list[str] | None, Option(metavar="NAME=PATH", help="Put a file into the input as a blob.")
    ] = None,
    files: ScriptFiles = None,
    allow: Annotated[
        list[str] | None,
        Option(metavar="ENTRY", help="Grant this to a script, or narrow a definition to it."),
    ] = None,
    deny: Annotated[list[str] | None, Option(metavar="ENTRY", help="Forbid this.")] = None,
    timeout: Annotated[
        str | None,
        Option(metavar="DURATION", help="A script's time limit (5m), or a definition's deadline."),
    ] = None,
    memory: Annotated[str | None, Option(metavar="SIZE", help="A script's memory limit.")] = None,
    fuel: Annotated[int | None, Option(metavar="N", help="A script's fuel limit.")] = None,
    value: Annotated[
        list[str] | None, Option(metavar="NAME=TEXT", help="Set values.NAME for expressions.")
    ] = None,
) -> Options:
    if input and input[1:]:
        raise UsageError("--input is given twice; put it all in one JSON value")
    return Options(
        input=json_argument("--input", input[0]) if input else None,
        input_files=pairs("--input-file", input_file),
        files=FileFlags(files or ()),
        allow=allow or None,
        deny=deny or (),
        timeout=timeout,
        memory=memory,
        fuel=fuel,
        values=pairs("--value", value),
    )


def pool_flags(
    workers: Annotated[
        int | None,
        Option(metavar="N", min=1, help=f"Run at most N jobs at once ({WORKERS_MAX_DEFAULT})."),
    ] = None,
    jobs_per_worker: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Replace a worker after N jobs; 1: a process for each."),
    ] = None,
    without: Without = None,
) -> dict[str, Any]:
    given = {"workers": workers, "jobs_per_worker": jobs_per_worker, "without": without}
    return {name: value for name, value in given.items() if value}


@dataclass
class Backend:
    """The flags that say where runs are kept: in a store, on a server, or on a cluster."""

    store: StorePath = None
    server: Annotated[
        str | None,
        Option(metavar="URL", help="Act on a hosting server, with the token in CORBIE_TOKEN."),
    ] = None
    temporal: TemporalAddress = None
    blobs: SharedBlobs = None

    def __post_init__(self) -> None:
        if "" in (self.server, self.temporal, self.blobs):
            raise UsageError("--server, --temporal and --blobs each need an address")
        if self.server and (self.store or self.temporal):
            raise UsageError("--server goes with neither --store nor --temporal")
        if self.blobs and not self.temporal:
            raise UsageError("--blobs needs --temporal")

    def open(self, *, drive: bool = False, pool: dict[str, Any] | None = None) -> Runs:
        given = " and ".join(f"--{name}".replace("_", "-") for name in pool or ())
        if pool and (self.server or self.temporal):
            raise UsageError(f"{given} can be given only to a store's own driver")
        if self.server:
            return corbie.open_server(self.server)
        if self.temporal:
            return corbie.open_temporal(self.temporal, store=self.store, blobs=self.blobs)
        if pool and not drive:
            raise UsageError(f"{given} can be given only with --wait or --watch")
        return corbie.open_store(self.store, drive=drive, **(pool or {}))

    def command(self, words: str) -> str:
        """The command line for `words` on the same backend."""
        import shlex

        flags = (f"--{name} {shlex.quote(str(to))}" for name, to in vars(self).items() if to)
        return " ".join(("corbie", words, *flags))


BackendFlags = Annotated[Backend, FromFlags(Backend)]
PoolFlags = Annotated[dict[str, Any], FromFlags(pool_flags)]
SecretFlags = Annotated[dict[str, str], FromFlags(secret_flags)]
StartFlags = Annotated[Options, FromFlags(start_flags)]


def ask_secret(name: str) -> str:
    from getpass import getpass

    try:
        return getpass(f"Value of the secret {name}: ")
    except EOFError:
        raise UsageError(f"the secret {name} has no value") from None


def pairs(flag: str, given: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in given or ():
        name, equals, text = pair.partition("=")
        if not name or not equals:
            raise UsageError(f"{flag} {quote(pair)}: write a name, then =, then its value")
        if name in found:
            raise UsageError(f"{flag} gives {name} twice")
        found[name] = text
    return found


def json_argument(name: str, text: str) -> Value:
    """JSON as typed, or `@FILE`, or `@-`."""
    data = os.fsencode(text)
    try:
        if text.startswith("@"):
            name = f"{name} {text}"
            with open(0 if text == "@-" else text[1:], "rb", closefd=text != "@-") as file:
                data = file.read(WHOLE_BYTES_MAX + 1)
        if len(data) > WHOLE_BYTES_MAX:
            raise BadInput(f"more than {format_size(WHOLE_BYTES_MAX)}; pass it with --input-file")
        return parse_json(data)
    except BadInput as error:
        advice = f"""; as text it is written '"{text}"'""" if text.isalnum() else ""
        raise UsageError(f"{name}: {error}{advice}") from None
    except OSError as error:
        raise UsageError(f"{name}: {error.strerror}") from None
