"""`corbie mcp`."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from corbie.cli.flags import Without
from corbie.cli.terminal import tell
from corbie.core.errors import UsageError, needing_extra
from corbie.core.jsontext import quote

_TIMEOUT_DEFAULT = "1m"


def mcp(
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="COMMAND", help="test: let the assistant run what it writes."),
    ] = None,
    ceiling: Annotated[
        list[str] | None,
        typer.Option(metavar="ENTRY", help="Let its runs use this beside the public network."),
    ] = None,
    timeout: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help=f"The deadline of each run ({_TIMEOUT_DEFAULT})."),
    ] = None,
    without: Without = None,
    _: Annotated[bool, typer.Option("--json", help="MCP is always JSON.")] = False,
) -> None:
    """Serve the manual, check and test to an assistant, on standard input and output."""
    for command in allow or ():
        if command not in ("manual", "check", "test"):
            raise UsageError(
                f"--allow {quote(command)}: the only command to allow is test;"
                " a permission entry goes after --ceiling"
            )
    may_test = "test" in (allow or ())
    if (ceiling or timeout or without) and not may_test:
        raise UsageError("--ceiling, --timeout and --without need --allow test")
    from corbie.authoring.trials import Trials

    trials = Trials(ceiling or [], timeout or _TIMEOUT_DEFAULT, without or ()) if may_test else None
    with needing_extra("mcp"):
        from corbie.mcp.server import server_for

    if sys.stdin.isatty():
        tell("Waiting for an MCP client. To connect one, see: corbie manual assistants")
    # Exit at once, or the SDK would go on waiting for standard input. Workers end with us.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(130))
    server_for(Path.cwd(), trials).run()
