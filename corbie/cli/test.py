"""`corbie test`."""

import typer

from corbie import api
from corbie.cli.flags import MachinePath, pool_flags, secret_flags, start_flags, with_flags
from corbie.cli.showing import Showing
from corbie.cli.terminal import tell
from corbie.runs.orders import Options


def register(app: typer.Typer) -> None:
    app.command()(test)


@with_flags(options=start_flags, secrets=secret_flags, showing=Showing, pool=pool_flags)
def test(
    file: MachinePath,
    options: Options,
    secrets: dict[str, str],
    showing: Showing,
    pool: dict[str, int],
) -> None:
    """Run a definition or a script to its end. Needs no set-up, and keeps nothing."""
    options["secrets"] = secrets
    with api.open_temporary(**pool) as runs:
        run = showing.print_run(runs, showing.wait(runs, runs.start(file, **options)))
    if run.is_live:
        tell(f"Nothing can reach a test run to move it on. Try: corbie run start {file} --wait")
    if run.status != "done":
        raise typer.Exit(1)
