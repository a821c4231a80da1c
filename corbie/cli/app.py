"""The commands, and what every failure of one prints and exits with."""

import gc
import io
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated

import typer

from corbie.cli.commands import Commands
from corbie.cli.quick import quicken_typer
from corbie.cli.terminal import tell
from corbie.core.errors import CorbieError, InvalidDefinition, UsageError

# Each is a module here, with a `group` of commands or a function of its own name. Only the one that
# was asked for is imported.
_COMMANDS = (
    *("init", "vendor", "check", "test", "manual", "mcp"),
    *("run", "secret", "gc"),
    *("serve", "tenant", "machine", "worker"),
)


def run(words: list[str]) -> int:
    """Carry out a command line; give the exit status."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: SIM115 - the caller closed it.
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    quicken_typer()
    command = typer.main.get_command(_app(words[0] if words else ""))
    gc.freeze()
    gc.enable()
    try:
        command(words, prog_name="corbie")
    except SystemExit as exit:
        return exit.code if isinstance(exit.code, int) else 1
    except InvalidDefinition as error:
        for problem in error.problems:
            tell(str(problem))
        return 1
    except CorbieError as error:
        tell(f"corbie: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except UnicodeEncodeError as error:
        tell(f"corbie: {error.object[:200]!a} is not UTF-8 text, as names and paths must be")
        return 2
    except OSError as error:
        tell(f"corbie: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")
        return 1
    finally:
        with suppress(OSError):
            sys.stdout.flush()
    return 0


def _app(command: str) -> typer.Typer:
    about = "Run JavaScript that nobody has to trust."
    app = Commands(about, add_completion=False, rich_markup_mode=None)
    app.callback()(_corbie)
    for name in [command] if command in _COMMANDS else _COMMANDS:
        module = import_module(f"corbie.cli.{name}")
        if hasattr(module, "group"):
            app.add_typer(module.group, name=name)
        else:
            app.command()(getattr(module, name))
    return app


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"corbie {version('corbie')}")
        raise typer.Exit


_VERSION = typer.Option("--version", help="Print the version.", is_eager=True, callback=_version)


def _corbie(version: Annotated[bool, _VERSION] = False) -> None:
    """Takes the flags that come before any command."""
