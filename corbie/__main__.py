"""The `corbie` command."""

import gc
import os
import sys


def main() -> None:
    gc.disable()  # Imports make no garbage, and collecting during them costs milliseconds.
    words = sys.argv[1:]
    if sys.platform != "linux":
        _refuse_this_system()
    try:
        if words[:1] == ["test"] or (words[:1] == ["run"] and _drives(words)):
            from corbie.jobs.parent.launch import start_early

            start_early()
            from corbie.cli.quick import quicken_driver

            quicken_driver()
        from corbie.cli.app import run

        status = run(words)
    except KeyboardInterrupt:
        status = 130
    os._exit(status)  # Everything is closed and flushed; tearing down the interpreter is slow.


def _refuse_this_system() -> None:
    """Before the commands are imported, which would fail with a traceback."""
    from corbie.core.errors import CorbieError
    from corbie.platform.system import require_linux

    try:
        require_linux()
    except CorbieError as error:
        sys.exit(f"corbie: {error}")


def _drives(words: list[str]) -> bool:
    return not {"resume", "--wait", "--watch"}.isdisjoint(words) and "show" not in words


if __name__ == "__main__":
    main()
