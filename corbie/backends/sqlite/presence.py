"""Which drivers of a store are alive, and how to wake one.

Each driver holds a named pipe open for reading. The kernel closes it however the driver ends, so
the pipe opens for writing exactly while its driver lives; a byte written there wakes it.
"""

import errno
import os
from contextlib import suppress
from pathlib import Path

from corbie.core.errors import StoreError

_ADOPTS = "adopts-"

_open_pipes: set[int] = set()


def _close_in_fork() -> None:
    while _open_pipes:  # Otherwise a fork that outlived its parent would look like a live driver.
        os.close(_open_pipes.pop())


os.register_at_fork(after_in_child=_close_in_fork)


class Presence:
    def __init__(self, store: Path, *, adopts: bool) -> None:
        """`adopts`: this driver takes every unfinished run that has none, as a server does."""
        self.name = (_ADOPTS if adopts else "") + os.urandom(8).hex()
        self._path = store / "drivers" / self.name
        draft = self._path.with_name(f".{self.name}")  # Never seen under its name without a reader.
        try:
            draft.parent.mkdir(mode=0o700, exist_ok=True)
            os.mkfifo(draft, 0o600)
            self.descriptor = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
            _open_pipes.add(self.descriptor)
            draft.rename(self._path)
        except OSError as error:
            raise StoreError(f"cannot write the store in {store}: {error.strerror}") from None

    def drain(self) -> None:
        with suppress(BlockingIOError):
            os.read(self.descriptor, 1 << 16)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        _open_pipes.remove(self.descriptor)
        os.close(self.descriptor)


def is_alive(store: Path, driver: str | None, *, wake: bool = False) -> bool:
    if driver is None:
        return False
    path = store / "drivers" / driver
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        return False
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise StoreError(f"cannot open {path}: {error.strerror}") from None
        path.unlink(missing_ok=True)
        return False
    if wake:
        with suppress(BlockingIOError, BrokenPipeError):  # Full of wake-ups already, or just gone.
            os.write(descriptor, b".")
    os.close(descriptor)
    return True


def has_adopter(store: Path, *, wake: bool = False) -> bool:
    """Whether a driver is alive that takes the runs which have none."""
    adopters = store.glob(f"drivers/{_ADOPTS}*")
    return sum(is_alive(store, path.name, wake=wake) for path in adopters) > 0
