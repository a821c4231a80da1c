"""`corbie check`."""

from typing import Annotated

import msgspec
import typer

from corbie.cli.flags import AsJson, ScriptFiles
from corbie.cli.terminal import answer, paint, tell
from corbie.core.escaping import json_text


def check(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Definitions, scripts or directories.")
    ],
    files: ScriptFiles = None,
    types: Annotated[
        bool, typer.Option("--types", help="Also check the scripts with TypeScript's tsc.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Report every problem, or else what each job may touch. Runs nothing."""
    from corbie.authoring.check import check
    from corbie.authoring.review import review_lines

    report = check(paths, files=files or (), types=types)
    for review in report.reviews:
        if as_json:
            print(json_text(msgspec.to_builtins(review)))
        else:
            print(*review_lines(review, lambda line: paint(line, "failed")), sep="\n")
    for problem in report.problems:
        answer(msgspec.to_builtins(problem), str(problem), as_json=as_json)
    if report.skipped and not as_json:
        tell(report.skipped_text())
    if report.problems:
        raise typer.Exit(1)
