"""A job's view of where its run's secrets have gone, which it adds to before it sends one."""

import os
import re
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

import msgspec

from corbie.permissions.reach import Reach
from corbie.platform.files import file_clock_ns
from corbie.platform.realpaths import is_within
from corbie.plugin.secrets.handles import placeholder, to_bytes
from corbie.plugin.secrets.masking import MASKED_BYTES_MIN
from corbie.plugin.secrets.places import (
    File,
    Name,
    Places,
    Source,
    clean_place,
    inode_place,
    is_coarse,
    status_at,
)

_TICK_WAIT_S = 0.0005
_FILES_NAMED_MAX = 16  # Past this, a moved directory in which all files are places is one place.


class Ledger(Protocol):
    """Sets of texts by key, shared by all the jobs of a run. `add` returns once it is durable.

    The key is a secret's name and the texts are its places, or the key is `blob:HASH` and the
    texts are the names of the secrets that may be packed inside that blob.
    """

    def add(self, secret: str, place: str) -> None: ...

    def places(self, secret: str) -> Iterable[str]: ...


class _RunningProgram(msgspec.Struct):
    """A program that has started, and whose processes may not all have ended."""

    reach: Reach
    sources: set[Source]
    start_ns: int
    secrets: set[str] = set()
    """Those that it was given or could read."""


class Exposures:
    """`ledger` is None outside a run. Places in scratch end with the job, so are never stored."""

    def __init__(self, secrets: dict[str, str], ledger: Ledger | None, scratch: str) -> None:
        self._ledger = ledger
        self._scratch = scratch
        self._places = {
            name: Places(value)
            for name, value in sorted(secrets.items())
            if len(to_bytes(value)) >= MASKED_BYTES_MIN
        }
        self._loaded: dict[str, set[str]] = {name: set() for name in self._places}
        self._current: set[str] = set()  # The secrets whose places were loaded since `expire`.
        self._in_blobs: dict[str, set[str]] = {}
        self._appended: dict[str, int] = {}  # Each file's change time after our last append.
        self._running: list[_RunningProgram] = []

    def expire(self) -> None:
        """New data may have been read, so what other jobs have done must be asked again."""
        self._current.clear()

    def add(self, secret: str, place: str, *, is_private: bool = False) -> None:
        if secret not in self._places:
            return
        if self._ledger and not (is_private or is_within(place.partition(":")[2], self._scratch)):
            self._ledger.add(secret, self._to_store(place))
        self._places[secret].add(place)

    def reached(self, secret: str, sources: Collection[Source]) -> bool:
        """Whether the secret has gone to any of `sources`."""
        if not sources or secret not in self._places:
            return False
        return any(map(self._updated(secret).include, sources))

    def secrets_in_blob(self, hash: str) -> set[str]:
        if hash not in self._in_blobs:
            self._in_blobs[hash] = set(self._stored(f"blob:{hash}"))
        return self._in_blobs[hash]

    def add_blob(self, secret: str, hash: str) -> None:
        if self._ledger:
            self._ledger.add(f"blob:{hash}", secret)

    # Changes that Corbie makes to files

    @contextmanager
    def appending(self, real: str) -> Iterator[None]:
        """A file that a program wrote is known by its times, which this changes: add its path."""
        status = status_at(real)
        if status and status.st_size and self._appended.get(real) != status.st_ctime_ns:
            self.expire()
            for secret in self._places:
                if self.reached(secret, [File(real, status)]):
                    self.add(secret, f"fs.write:{real}")
        yield
        if status := status_at(real):
            self._appended[real] = status.st_ctime_ns

    def move(
        self,
        source: str,
        target: str,
        entries: list[tuple[str, os.stat_result]],
        check: Callable[[str, str], None],
    ) -> None:
        """Call before and after a move. Each name in `entries` is empty, or starts with a slash.

        `check` is given each secret with the new path of each file that holds it.
        """
        self.expire()
        files = {name: status for name, status in entries if not stat.S_ISDIR(status.st_mode)}
        for secret in self._places:
            if "*" in (places := self._updated(secret)).texts:
                continue
            held = [name for name in files if places.include(File(source + name, files[name]))]
            for name in held:
                check(secret, target + name)
            for name in [""] if len(files) == len(held) > _FILES_NAMED_MAX else held:
                self.add(secret, f"fs.write:{target}{name}")
            for name, status in entries:
                if places.value in name and places.include(Name(source + name, status)):
                    self.add(secret, f"name:{target}{name}")
            clean = (name for name in files.keys() - held if places.has_path(target + name))
            self._clear(secret, {target + name: files[name] for name in clean})

    def _clear(self, secret: str, moved: dict[str, os.stat_result]) -> None:
        """Stop masking files that never held the secret, and now have a path where it once was."""
        if moved:
            _file_time_boundary()  # So that any later change gives a file other times.
        for real, before in moved.items():
            now = status_at(real)
            if not now or is_coarse(now.st_ctime_ns):
                continue
            if (inode_place(now), now.st_size) == (inode_place(before), before.st_size):
                self.add(secret, clean_place(now), is_private=is_within(real, self._scratch))

    # Programs

    def start_program(self, reach: Reach, sources: set[Source], given: set[str]) -> set[str]:
        """Record that a program is about to run, and give the secrets that it may have."""
        start_ns = file_clock_ns() if self._has_no_files(reach) else _file_time_boundary()
        program = _RunningProgram(reach, sources, start_ns)
        self._running.append(program)
        self._review(program, given)
        return program.secrets

    def review_programs(self) -> set[str]:
        """The secrets that running programs may have by now: other jobs put more in their reach."""
        for program in self._running:
            self._review(program)
        return {secret for program in self._running for secret in program.secrets}

    def end_programs(self) -> None:
        ended, self._running = self._running, []
        for program in (program for program in ended if program.secrets):
            reach, start_ns = program.reach, program.start_ns
            end_ns = start_ns - 1 if self._has_no_files(reach) else _file_time_boundary()
            for secret in program.secrets:
                self.add(secret, f"period:{start_ns}:{end_ns}", is_private=self._is_private(reach))

    def _review(self, program: _RunningProgram, given: Collection[str] = ()) -> None:
        """For each secret that the program may newly have, add all that it can write to."""
        self.expire()
        reach, is_private = program.reach, self._is_private(program.reach)
        for secret in self._places.keys() - program.secrets:
            if secret not in given and not self.reached(secret, program.sources):
                continue
            for status in self._updated(secret).written_in(reach.writable):
                if stat.S_ISREG(status.st_mode):  # The program may move or link it.
                    self.add(secret, inode_place(status), is_private=is_private)
            for root in reach.writable:
                self.add(secret, f"tree:{root}")
            if reach.has_network:
                self.add(secret, "net:*")
            self.add(secret, f"period:{program.start_ns}", is_private=is_private)
            program.secrets.add(secret)

    def _is_private(self, reach: Reach) -> bool:
        return all(is_within(root, self._scratch) for root in reach.writable)

    def _has_no_files(self, reach: Reach) -> bool:
        try:
            return reach.writable == (self._scratch,) and not os.listdir(self._scratch)
        except OSError:
            return False

    # The ledger

    def _stored(self, key: str) -> Iterable[str]:
        return self._ledger.places(key) if self._ledger else ()

    def _updated(self, secret: str) -> Places:
        if secret not in self._current:
            for text in set(self._stored(secret)) - self._loaded[secret]:
                self._loaded[secret].add(text)
                self._places[secret].add(self._from_store(text))
            self._current.add(secret)
        return self._places[secret]

    def _to_store(self, place: str) -> str:
        """A path or a host may spell a secret, and a path may have bytes that are not UTF-8."""
        kind, colon, subject = place.partition(":")
        for name, places in self._places.items():
            subject = subject.replace(places.value, placeholder([name]))
        return kind + colon + re.sub("[\udc80-\udcff]", lambda c: f"//{ord(c[0]):x}", subject)

    def _from_store(self, text: str) -> str:
        text = re.sub("//(dc[89a-f][0-9a-f])", lambda code: chr(int(code[1], 16)), text)
        for name, places in reversed(self._places.items()):
            text = text.replace(placeholder([name]), places.value)
        return text


def _file_time_boundary() -> int:
    """A time after every earlier change to a file and before every later one.

    Files are stamped by a clock that moves only every few milliseconds, so this waits for it.
    """
    now_ns = time.time_ns()
    while file_clock_ns() <= now_ns <= time.time_ns():
        time.sleep(_TICK_WAIT_S)
    return now_ns
