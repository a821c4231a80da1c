"""A job's scratch directory: bounding its size, and removing it."""

import errno
import os
import time
from collections.abc import Callable
from contextlib import suppress

from corbie.core.errors import CallError, LimitExceeded
from corbie.core.units import format_size
from corbie.core.values import Value
from corbie.platform.files import remove_tree, unnamed_files
from corbie.platform.resources import bytes_written

_ENTRY_BYTES = 4096  # The least that a file or a directory counts as.
_MEASURE_INTERVAL_S = 0.02


def scratch_in(directory: str) -> str:
    """The scratch directory of the jobs of the worker that has `directory`."""
    return f"{directory}/scratch"


def remove_scratch(path: str) -> None:
    if os.access(path, os.F_OK, follow_symlinks=False):
        try:
            remove_tree(path)
        except NotADirectoryError:  # The job has put a file or a link in its place.
            os.unlink(path)


class ScratchQuota:
    """Bounds the disk that one job takes: its scratch directory, and its blobs' unnamed files.

    Adding up a tree is slow, so it is done only when the kernel's count of bytes written says that
    the quota might have been exceeded, and now and then for entries that take no write.
    """

    def __init__(self, directory: str, bytes_max: int) -> None:
        self._directory = directory
        self._bytes_max = bytes_max
        self._written_max: int | None = None
        self._due_s = 0.0

    def guard(self, call: Callable[..., Value]) -> Callable[..., Value]:
        """A plugin call that stops the job if the quota is exceeded afterwards."""

        def guarded(*arguments: Value) -> Value:
            if self._written_max is None:
                self._schedule(0, 0)
            try:
                return call(*arguments)
            except CallError as error:
                if _is_file_too_large(error):
                    raise self._exceeded() from None
                raise
            finally:
                self.check()

        return guarded

    def check(self) -> None:
        """Stop the job if it has exceeded the quota."""
        if bytes_written() > (self._written_max or 0) or time.monotonic() > self._due_s:
            self._measure()

    def _measure(self) -> None:
        began_s = time.monotonic()
        files = (*_tree(self._directory), *unnamed_files(self._directory))
        taken = sum(max(file.st_size, _ENTRY_BYTES) for file in files)
        if taken > self._bytes_max:
            raise self._exceeded()
        self._schedule(taken, time.monotonic() - began_s)

    def _schedule(self, taken_bytes: int, took_s: float) -> None:
        self._written_max = bytes_written() + self._bytes_max - taken_bytes
        self._due_s = time.monotonic() + max(_MEASURE_INTERVAL_S, 10 * took_s)

    def _exceeded(self) -> LimitExceeded:
        return LimitExceeded(
            f"exceeded the quota of {format_size(self._bytes_max)} of scratch space"
        )


def _is_file_too_large(error: BaseException | None) -> bool:
    """Whether the error came of a write that the kernel refused for exceeding the quota."""
    while error and not (isinstance(error, OSError) and error.errno == errno.EFBIG):
        error = error.__context__
    return error is not None


def _tree(top: str) -> list[os.stat_result]:
    found, pending = [], [top]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                found.append(entry.stat(follow_symlinks=False))
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return found
