"""`corbie secret`: the secrets that a store keeps for all its runs."""

import os
import re
import sys
from typing import Annotated

import typer

from corbie import checked_secrets
from corbie.cli.commands import Commands
from corbie.cli.flags import (
    AsJson,
    BackendFlags,
    ask_secret,
)
from corbie.cli.terminal import answer

Name = Annotated[str, typer.Argument(metavar="NAME", help="The secret's name.")]

group = Commands("Secrets, stored encrypted for all runs.")


@group.command("set")
def set_(name: Name, backend: BackendFlags, as_json: AsJson = False) -> None:
    """Store a secret. Its value is typed unseen, or is standard input less a final line end."""
    checked_secrets({name: "?"})  # A bad name is refused before the value is asked for.
    if sys.stdin.isatty():
        value = ask_secret(name)
    else:
        value = re.sub(r"\A\ufeff|\r?\n\Z", "", os.fsdecode(sys.stdin.buffer.read()))
    with backend.open() as runs:
        runs.set_secret(name, value)
    answer({"name": name}, f"stored {name}", as_json=as_json)


@group.command()
def ls(backend: BackendFlags, as_json: AsJson = False) -> None:
    """List the names of the stored secrets."""
    with backend.open() as runs:
        for name in runs.secret_names():
            answer({"name": name}, name, as_json=as_json)


@group.command()
def rm(name: Name, backend: BackendFlags, as_json: AsJson = False) -> None:
    """Remove a stored secret."""
    with backend.open() as runs:
        runs.remove_secret(name)
    answer({"name": name}, f"removed {name}", as_json=as_json)
