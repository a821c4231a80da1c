"""The `corbie` command."""

import gc
import os
import sys


def main() -> None:
    gc.disable()  # Imports make no garbage, and collecting during them costs milliseconds.
    words = sys.argv[1:]
    try:
        if words[:1] == ["test"] or (words[:1] == ["run"] and _drives(words)):
            from corbie.jobs.launch import start_early

            start_early()
        from corbie.cli.app import run

        status = run(words)
    except KeyboardInterrupt:
        status = 130
    os._exit(status)  # Everything is closed and flushed; tearing down the interpreter is slow.


def _drives(words: list[str]) -> bool:
    return not {"resume", "--wait", "--watch"}.isdisjoint(words) and "show" not in words


if __name__ == "__main__":
    main()
