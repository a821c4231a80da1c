"""Flushes what a job changed on disk, once, before its end is recorded."""

import os
import stat
from collections.abc import Iterable

from corbie.core.errors import Failed
from corbie.core.jsontext import quote
from corbie.platform.flushing import sync_paths, sync_trees
from corbie.platform.realpaths import entries_in, is_within
from corbie.platform.resources import blocks_written_by_children

_TIMESTAMP_SLACK_NS = 2 * 10**9  # The coarsest clock by which a file system stamps files.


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
            self._program_blocks = blocks_written_by_children()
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
            elif blocks_written_by_children() > self._program_blocks:
                sync_trees(self._program_roots)
            sync_paths(self._paths)
        except OSError as error:
            where = f" in {quote(os.path.dirname(error.filename))}" if error.filename else ""
            raise Failed(f"a file{where} could not be flushed to disk: {error.strerror}") from None

    def _program_changed(self, status: os.stat_result) -> bool:
        is_syncable = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
        is_recent = status.st_ctime_ns >= self._programs_since_ns
        return bool(self._program_roots) and is_syncable and is_recent
