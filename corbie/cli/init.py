"""`corbie init`."""

from pathlib import Path
from typing import Annotated

import typer

from corbie.cli.flags import AsJson
from corbie.cli.terminal import answer, tell


def init(
    directory: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="Default: this directory.", show_default=False)
    ] = Path(),
    as_json: AsJson = False,
) -> None:
    """Write a starter machine, and types and a schema for your editor. Your files are kept."""
    import shlex

    from corbie.authoring.starter import DEFINITION, set_up

    for path, action in set_up(directory):
        answer({"file": str(path), "action": action}, f"{action} {path}", as_json=as_json)
    if not as_json:
        tell(f"Try it: corbie test {shlex.quote(str(directory / DEFINITION))}")
