"""The places to which one secret has gone, and whether a source of data is one of them.

A place is text, and is stored with the run. The first four are written as in a `secret:` entry.

| Place | Meaning |
|---|---|
| `*` | A plugin took the secret without saying where to |
| `net:HOST:PORT`, `net.unencrypted:HOST:PORT` | A host, by its name or an address |
| `exec:PROGRAM` | A program, by its name or its real path |
| `fs.write:PATH` | A file's contents, or those of all files below a directory |
| `net:*` | A program that had the secret also had the network |
| `tree:PATH` | Such a program could write at and below this path |
| `period:START`, `period:START:END` | It ran from START, until END if it is known to have ended |
| `inode:NUMBER:MODIFIED` | A file's contents, wherever a program has moved or linked the file |
| `name:PATH` | A name that such a program made, after `fs.move` |
| `clean:NUMBER:CHANGED:SIZE` | An exception to `fs.write`: other contents were moved to that path |

Corbie does not see which files a program writes. It takes them to be those in a `tree` that were
changed in a `period`. Times are nanoseconds since 1970.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeAlias

import msgspec

from corbie.permissions.reach import Reach
from corbie.platform.realpaths import entries_in, is_within

_SECOND_NS = 10**9
_PLAIN_WORD_CHARACTERS_MAX = 15


class HostPort(msgspec.Struct, frozen=True):
    """A host, by its canonical name or address, and a port."""

    host: str
    port: int


class Program(msgspec.Struct, frozen=True):
    program: str


class File(msgspec.Struct, frozen=True):
    """The contents at a real path, with its status when they were read."""

    real: str
    status: os.stat_result | None


class Name(msgspec.Struct, frozen=True):
    """The last name in a real path, and not the contents."""

    real: str
    status: os.stat_result | None


Source: TypeAlias = HostPort | Program | File | Name | Reach


def status_at(real: str) -> os.stat_result | None:
    try:
        return os.lstat(real)
    except OSError:
        return None


def is_coarse(time_ns: int) -> bool:
    """Whether a file's time seems to come from a disk that keeps only whole seconds."""
    return not time_ns % _SECOND_NS


def is_plain_word(value: str) -> bool:
    """Whether any text might hold this value by chance."""
    return len(value) <= _PLAIN_WORD_CHARACTERS_MAX and value.isalpha()


def inode_place(status: os.stat_result) -> str:
    """The time of the last write tells a file from a later one that reuses its number."""
    return f"inode:{status.st_ino}:{status.st_mtime_ns}"


def clean_place(status: os.stat_result) -> str:
    """Any later write, link or move changes these, which ends the exception."""
    return f"clean:{status.st_ino}:{status.st_ctime_ns}:{status.st_size}"


class Places:
    """The places of the secret whose value is `value`, indexed by kind."""

    def __init__(self, value: str) -> None:
        self.texts: set[str] = set()
        self.files: set[str] = set()
        self.trees: set[str] = set()
        self._hosts: set[str] = set()
        self._periods: dict[int, float] = {}
        self.value = value

    def add(self, place: str) -> None:
        self.texts.add(place)
        kind, _, subject = place.partition(":")
        if kind.startswith("net") and subject != "*":
            host, _, port = subject.rpartition(":")
            self._hosts.add(_site(host.strip("[]"), port))
        elif kind == "fs.write" and subject.startswith("/"):
            self.files.add(subject)
        elif kind == "tree":
            self.trees.add(subject)
        elif kind == "period":
            start, _, end = subject.partition(":")
            if end or int(start) not in self._periods:
                self._periods[int(start)] = int(end) if end else float("inf")

    def include(self, source: Source) -> bool:
        """Whether data from `source` may hold the secret because it went there."""
        if "*" in self.texts:
            return True
        match source:
            case HostPort(host, port):
                # Any page may mention a plain word, so that counts only from a host that is known.
                is_any = "net:*" in self.texts and not is_plain_word(self.value)
                return is_any or _site(host, str(port)) in self._hosts
            case Program(program):
                return f"exec:{program}" in self.texts
            case Name(real, status):
                return f"name:{real}" in self.texts or self._program_wrote(real, status)
            case File(real, status) if status and stat.S_ISDIR(status.st_mode):
                return self._lie_in([real])
            case File(real, status):
                return self._hold_file(real, status)
            case Reach():
                is_online = source.has_network and (self._hosts or "net:*" in self.texts)
                return bool(is_online) or self._lie_in([*source.readable, *source.writable])

    def has_path(self, real: str) -> bool:
        return not self.files.isdisjoint(_with_parents(real))

    def _hold_file(self, real: str, status: os.stat_result | None) -> bool:
        if status is None:
            return self.has_path(real)
        if inode_place(status) in self.texts or self._program_wrote(real, status):
            return True
        links = filter(None, map(status_at, self.files if status.st_nlink > 1 else ()))
        is_written = self.has_path(real) or any(os.path.samestat(link, status) for link in links)
        return is_written and clean_place(status) not in self.texts

    def written_in(self, roots: Iterable[str]) -> Iterator[os.stat_result]:
        """The status of each `fs.write` place that exists at or below `roots`."""
        found = filter(None, map(status_at, overlap(self.files, roots)))
        return (status for status in found if clean_place(status) not in self.texts)

    def _program_wrote(self, real: str, status: os.stat_result | None) -> bool:
        if status is None or self.trees.isdisjoint(_with_parents(real)):
            return False
        for time_ns in {status.st_ctime_ns, status.st_mtime_ns}:
            slack_ns = 2 * _SECOND_NS if is_coarse(time_ns) else 0
            if any(start - slack_ns <= time_ns <= end for start, end in self._periods.items()):
                return True
        return False

    def _lie_in(self, roots: list[str]) -> bool:
        """Whether anything at or below `roots` is a place. A tree too large to search counts."""
        if any(self.written_in(roots)):
            return True
        entries = entries_in(overlap(self.trees, roots))
        return entries is None or any(self._is_entry_a_place(*entry) for entry in entries)

    def _is_entry_a_place(self, real: str, status: os.stat_result) -> bool:
        if not stat.S_ISDIR(status.st_mode):
            return self._hold_file(real, status) or f"name:{real}" in self.texts
        with suppress(OSError):  # Any other directory changes with what is in it.
            return (
                not os.listdir(real) and real not in self.trees and self.include(Name(real, status))
            )
        return False


def overlap(paths: Iterable[str], roots: Iterable[str]) -> set[str]:
    """The tops of the trees that are at or below both one of `paths` and one of `roots`."""
    return {
        max(path, root, key=len)
        for root in roots
        for path in paths
        if is_within(path, root) or is_within(root, path)
    }


def _site(host: str, port: str) -> str:
    """A host is one place on all its ports, but each port of this computer is another service."""
    is_local = host in ("localhost", "::1", "::", "0.0.0.0") or host.startswith("127.")
    return f"localhost:{port}" if is_local else host


def _with_parents(real: str) -> Iterator[str]:
    while real:
        yield real
        real = real.rpartition("/")[0]
    yield "/"
