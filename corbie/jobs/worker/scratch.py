"""A directory that a job has the run of: bounding its size, and removing it."""

import errno
import os
import time
from collections.abc import Callable
from contextlib import suppress

from corbie.core.errors import CallError, LimitExceeded
from corbie.core.units import format_size
from corbie.core.values import Value

_ENTRY_BYTES = 4096  # The least that a file or a directory counts as.
_MEASURE_INTERVAL_S = 0.02


def scratch_in(directory: str) -> str:
    """The scratch directory of the jobs of the worker that has `directory`."""
    return f"{directory}/scratch"


def remove_tree(path: str) -> None:
    """Remove `path`, whatever the depth and modes inside it, and follow no link.

    `shutil.rmtree` recurses, and a script can nest directories deeper than Python's stack. Here
    each directory is first moved up to the top, so the depth is never more than two.
    """
    with suppress(FileNotFoundError):
        if os.path.islink(path) or not os.path.isdir(path):
            return os.unlink(path)
        _unlock(path)
        pending = _empty(path, path)
        while pending:
            directory = pending.pop()
            pending += _empty(directory, path)
            os.rmdir(directory)
        os.rmdir(path)


def _empty(directory: str, top: str) -> list[str]:
    """Remove the files in `directory`; move its directories into `top`, and list them."""
    moved = []
    for entry in list(os.scandir(directory)):
        if entry.is_dir(follow_symlinks=False):
            _unlock(entry.path)
            moved.append(f"{top}/{os.urandom(8).hex()}")
            os.rename(entry.path, moved[-1])
        else:
            os.unlink(entry.path)
    return moved


def _unlock(directory: str) -> None:
    """Behind its walls, a worker may change the mode only of what it can open."""
    try:
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except PermissionError:
        return os.chmod(directory, 0o700)
    try:
        os.fchmod(descriptor, 0o700)
    finally:
        os.close(descriptor)


class ScratchQuota:
    """Bounds the disk that one job takes: its scratch directory, and its blobs' unnamed files.

    Adding up a tree is slow, so it is done only when the kernel's count of bytes written says that
    the quota might have been passed, and now and then for entries that take no write.
    """

    def __init__(self, directory: str, bytes_max: int) -> None:
        self._directory = directory
        self._bytes_max = bytes_max
        self._written_max: int | None = None
        self._due_s = 0.0

    def guard(self, call: Callable[..., Value]) -> Callable[..., Value]:
        """A plugin call that stops the job if it leaves the quota passed."""

        def guarded(*arguments: Value) -> Value:
            if self._written_max is None:
                self._plan(0, 0)
            try:
                return call(*arguments)
            except CallError as error:
                if os.strerror(errno.EFBIG).lower() in str(error).lower():
                    raise self._passed() from None
                raise
            finally:
                if _bytes_written() > (self._written_max or 0) or time.monotonic() > self._due_s:
                    self._measure()

        return guarded

    def _measure(self) -> None:
        began_s = time.monotonic()
        taken = sum(map(_size, (*_tree(self._directory), *_unnamed_files(self._directory))))
        if taken > self._bytes_max:
            raise self._passed()
        self._plan(taken, time.monotonic() - began_s)

    def _plan(self, taken_bytes: int, took_s: float) -> None:
        self._written_max = _bytes_written() + self._bytes_max - taken_bytes
        self._due_s = time.monotonic() + max(_MEASURE_INTERVAL_S, 10 * took_s)

    def _passed(self) -> LimitExceeded:
        return LimitExceeded(f"passed the quota of {format_size(self._bytes_max)} of scratch space")


def _bytes_written() -> int:
    """By this process and the programs that it has waited for."""
    with open("/proc/self/io", "rb", buffering=0) as file:
        return int(file.read(128).split()[3])


def _tree(top: str) -> list[os.stat_result]:
    found, pending = [], [top]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                found.append(entry.stat(follow_symlinks=False))
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return found


def _unnamed_files(directory: str) -> list[os.stat_result]:
    found = {}
    for link in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            file = os.fstat(int(link))
            if not file.st_nlink and os.readlink(f"/proc/self/fd/{link}").startswith(directory):
                found[file.st_ino] = file
    return list(found.values())


def _size(file: os.stat_result) -> int:
    return max(file.st_size, _ENTRY_BYTES)
