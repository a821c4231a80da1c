"""Gives each side a process and a directory, so that no side pays for another's threads or heap."""

import multiprocessing
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from benchmarks.model import Measure, Sample, Side
from benchmarks.rounds import SideFailed

_SAMPLE_S_MAX = 1800
_CLOSE_S_MAX = 30


@contextmanager
def isolated(parent: Path, side: Side) -> Iterator[Measure]:
    """The side sets up at its first turn, in a new directory below `parent`."""
    ours, theirs = multiprocessing.Pipe()

    def measure(size: int) -> Sample:
        try:
            ours.send(size)
            reply = ours.recv() if ours.poll(_SAMPLE_S_MAX) else f"it took over {_SAMPLE_S_MAX} s"
        except (EOFError, OSError):
            reply = "its process died"
        if isinstance(reply, str):
            raise SideFailed(reply)
        return reply

    with tempfile.TemporaryDirectory(dir=parent) as directory, ours:
        process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(side, Path(directory).resolve(), theirs, ours)
        )
        process.start()
        theirs.close()
        try:
            yield measure
        finally:
            with suppress(OSError):
                ours.send(None)
            process.join(_CLOSE_S_MAX)
            if process.is_alive():
                stuck = psutil.Process(process.pid)
                for each in (*stuck.children(recursive=True), stuck):
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
                process.join()


def _serve(side: Side, directory: Path, line: Connection, other_end: Connection) -> None:
    other_end.close()
    os.chdir(directory)
    os.environ["CORBIE_STORE"] = str(directory / "store")
    # Installed programs have their bytecode cached, and nobody's key or proxy has a part in this.
    for name in list(os.environ):
        if name in ("PYTHONDONTWRITEBYTECODE", "CORBIE_KEY_FILE") or name.lower().endswith(
            "_proxy"
        ):
            del os.environ[name]
    with suppress(KeyboardInterrupt, EOFError):
        size = line.recv()
        try:
            with contextmanager(side.open)(directory) as measure:
                while size is not None:
                    line.send(measure(size))
                    size = line.recv()
        except Exception as error:
            line.send(f"{type(error).__name__}: {error}")
