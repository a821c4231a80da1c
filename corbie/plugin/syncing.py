"""Flushes what a job changed on disk, once, before its end is recorded."""

import ctypes
import errno
import os
import resource
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress

from corbie.core.errors import Failed
from corbie.core.jsontext import quote
from corbie.platform.landlock import checked
from corbie.platform.realpaths import entries_in, is_within, open_real

_SEPARATE_SYNCS_MAX = 256  # For more paths than this, one flush of their file system is quicker.
_TIMESTAMP_SLACK_NS = 2 * 10**9  # The coarsest clock by which a file system stamps files.
_NOT_SYNCABLE = (errno.EINVAL, errno.EROFS, errno.ENOTSUP)


class Unsynced:
    """The real paths of the files and directories that a job has changed, outside `scratch`."""

    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._paths: set[str] = set()
        self._made: set[str] = set()
        self._program_roots: set[str] = set()
        self._programs_since_ns = 0
        self._program_blocks = 0

    def is_lasting(self, real: str) -> bool:
        return not is_within(real, self._scratch)

    def add(self, real: str) -> None:
        if self.is_lasting(real):
            self._paths.add(real)

    def add_new(self, real: str) -> None:
        """A file that did not exist."""
        if self.is_lasting(real):
            self._made.add(real)
            self._paths.update((real, os.path.dirname(real)))

    def has_contents_to_lose(self, real: str) -> bool:
        """Whether an existing file may have contents that would survive a power cut."""
        return self.is_lasting(real) and real not in self._made

    def remove(self, real: str) -> None:
        self._paths.discard(real)
        self._made.discard(real)
        self.add(os.path.dirname(real))

    def add_program(self, roots: Iterable[str], start_ns: int) -> None:
        """A program is about to run, which can write at and below `roots`."""
        if not self._program_roots:
            self._programs_since_ns = start_ns - _TIMESTAMP_SLACK_NS
            self._program_blocks = _blocks_written_by_programs()
        self._program_roots.update(filter(self.is_lasting, roots))

    def sync_before_move(self, entries: Iterable[tuple[str, os.stat_result]]) -> None:
        """Flush what is about to get a lasting name, so that the name never leads to half of it."""
        due = {
            real
            for real, status in entries
            if real in self._paths or not self.is_lasting(real) or self._program_changed(status)
            if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
        }
        sync_paths(due)
        self._paths -= due
        self._made -= due

    def sync(self) -> None:
        """Raises `Failed`."""
        try:
            if (entries := entries_in(self._program_roots)) is not None:
                self._paths.update(real for real, found in entries if self._program_changed(found))
            elif _blocks_written_by_programs() > self._program_blocks:
                _sync_file_systems(_with_mounts(self._program_roots))
            sync_paths(self._paths)
        except OSError as error:
            where = f" in {quote(os.path.dirname(error.filename))}" if error.filename else ""
            raise Failed(f"a file{where} could not be flushed to disk: {error.strerror}") from None

    def _program_changed(self, status: os.stat_result) -> bool:
        is_syncable = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
        is_recent = status.st_ctime_ns >= self._programs_since_ns
        return bool(self._program_roots) and is_syncable and is_recent


def sync_paths(paths: Collection[str]) -> None:
    """Flush files and directories. Raises OSError."""
    if len(paths) > _SEPARATE_SYNCS_MAX:
        return _sync_file_systems(paths)
    unopened = []
    for real in sorted(paths, reverse=True):  # Each file before its directory.
        if (descriptor := _open_to_sync(real, os.O_RDONLY, os.O_WRONLY)) is None:
            unopened.append(real)  # It has been moved, or this process may not read it.
            continue
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in _NOT_SYNCABLE:
                raise OSError(error.errno, error.strerror, real) from None
        finally:
            os.close(descriptor)
    _sync_file_systems(unopened)


def _sync_file_systems(paths: Iterable[str]) -> None:
    synced = set()
    for real in paths:
        while not os.path.lexists(real):
            real = os.path.dirname(real)
        with suppress(FileNotFoundError):
            if (device := os.lstat(real).st_dev) in synced:
                continue
            ways = (os.O_RDONLY, os.O_WRONLY, os.O_WRONLY | os.O_TMPFILE)
            if (descriptor := _open_to_sync(real, *ways)) is not None:
                try:
                    checked(ctypes.CDLL(None, use_errno=True).syncfs(descriptor))
                finally:
                    os.close(descriptor)
                synced.add(device)


def _open_to_sync(real: str, *ways: int) -> int | None:
    for flags in ways:
        with suppress(OSError):
            return open_real(real, flags | os.O_NONBLOCK | os.O_NOCTTY)
    return None


def _with_mounts(roots: set[str]) -> set[str]:
    """`roots`, and the disks that are mounted below them."""
    with open("/proc/self/mounts", errors="surrogateescape") as mounts:
        points = [line.split()[1].replace("\\040", " ") for line in mounts if line[:5] == "/dev/"]
    return roots | {point for point in points for root in roots if is_within(point, root)}


def _blocks_written_by_programs() -> int:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock
