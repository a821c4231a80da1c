"""A job's view of where its run's secrets have gone, which it adds to before it sends one."""

import os
import re
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

from corbie.permissions.reach import Reach
from corbie.platform.files import file_clock_ns
from corbie.platform.realpaths import is_within
from corbie.plugin.secrets.handles import placeholder, to_bytes
from corbie.plugin.secrets.masking import MASKED_BYTES_MIN
from corbie.plugin.secrets.places import File, Name, Places, Source, inode_place, overlap, status_at

_TICK_WAIT_S = 0.0005
_FILES_NAMED_MAX = 16  # Past this, a moved directory in which all files are places is one place.


class Ledger(Protocol):
    """Sets of texts by key, shared by all the jobs of a run. `add` returns once it is durable.

    The key is a secret's name and the texts are its places, or the key is `blob:HASH` and the
    texts are the names of the secrets that may be packed inside that blob.
    """

    def add(self, secret: str, place: str) -> None: ...

    def places(self, secret: str) -> Iterable[str]: ...

    def known(self, secret: str) -> Collection[str]:
        """Some of `places`, at no cost."""


class PrivateLedger:
    """For a job that belongs to no run."""

    def __init__(self) -> None:
        self._places: dict[str, set[str]] = {}

    def add(self, secret: str, place: str) -> None:
        self._places.setdefault(secret, set()).add(place)

    def places(self, secret: str) -> Collection[str]:
        return self._places.get(secret, ())

    known = places


class Exposures:
    """Places in the scratch directory end with the job, so they never reach the ledger."""

    def __init__(self, secrets: dict[str, str], ledger: Ledger, scratch: str) -> None:
        self._ledger = ledger
        self._scratch = scratch
        self._values = {
            name: value
            for name, value in sorted(secrets.items())
            if len(to_bytes(value)) >= MASKED_BYTES_MIN
        }
        self._places = {name: Places(value) for name, value in self._values.items()}
        self._loaded: dict[str, set[str]] = {name: set() for name in self._values}
        self._current: set[str] = set()
        self._in_blobs: dict[str, set[str]] = {}
        self._appended: dict[str, int] = {}

    def expire(self) -> None:
        """New data may have been read, so what other jobs have done must be asked again."""
        self._current.clear()

    def add(self, secret: str, place: str, *, is_private: bool = False) -> None:
        if secret not in self._places:
            return
        if not (is_private or is_within(place.partition(":")[2], self._scratch)):
            self._ledger.add(secret, self._to_store(place))
        self._places[secret].add(place)

    def reached(self, secret: str, sources: Collection[Source]) -> bool:
        """Whether the secret has gone to any of `sources`."""
        if not sources or secret not in self._places:
            return False
        places = self._places[secret]
        if secret not in self._current:
            if not self._loaded[secret]:
                self._load(secret, self._ledger.known(secret))
            if any(map(places.include, sources)):
                return True
            self._update(secret)
        return any(map(places.include, sources))

    def secrets_in_blob(self, hash: str) -> set[str]:
        if hash not in self._in_blobs:
            self._in_blobs[hash] = set(self._ledger.places(f"blob:{hash}"))
        return self._in_blobs[hash]

    def add_blob(self, secret: str, hash: str) -> None:
        self._ledger.add(f"blob:{hash}", secret)

    # Changes that Corbie makes to files

    @contextmanager
    def appending(self, real: str) -> Iterator[None]:
        """An append changes the times by which a program's file is known, so name it first."""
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
        """Add the places that `entries` will be in. Each name is empty, or starts with a slash.

        `check` is given each secret with the new path of each file that holds it.
        """
        self.expire()
        files = [entry for entry in entries if not stat.S_ISDIR(entry[1].st_mode)]
        for secret, value in self._values.items():
            if "*" in (places := self._update(secret)).texts:
                continue
            held = [name for name, status in files if places.include(File(source + name, status))]
            for name in held:
                check(secret, target + name)
            for name in [""] if len(files) == len(held) > _FILES_NAMED_MAX else held:
                self.add(secret, f"fs.write:{target}{name}")
            for name, status in entries:
                if value in name and places.include(Name(source + name, status)):
                    self.add(secret, f"name:{target}{name}")

    # Programs

    def start_of_period(self, reach: Reach) -> int:
        if self._has_no_files(reach):
            return file_clock_ns()
        return _file_time_boundary()

    def begin_period(self, secret: str, reach: Reach, start_ns: int) -> None:
        """A program that may have the secret is about to run, or has run since `start_ns`."""
        outside = [root for root in reach.writable if not is_within(root, self._scratch)]
        for real in overlap(self._update(secret).files, reach.writable):
            if (status := status_at(real)) and stat.S_ISREG(status.st_mode):
                self.add(secret, inode_place(status), is_private=not outside)
        for root in reach.writable:
            self.add(secret, f"tree:{root}")
        if reach.has_network:
            self.add(secret, "net:*")
        self.add(secret, f"period:{start_ns}", is_private=not outside)

    def end_period(self, secret: str, reach: Reach, start_ns: int) -> None:
        end_ns = start_ns - 1 if self._has_no_files(reach) else _file_time_boundary()
        is_private = all(is_within(root, self._scratch) for root in reach.writable)
        self.add(secret, f"period:{start_ns}:{end_ns}", is_private=is_private)

    def _has_no_files(self, reach: Reach) -> bool:
        if reach.writable != (self._scratch,):
            return False
        try:
            return not os.listdir(self._scratch)
        except OSError:
            return False

    def _update(self, secret: str) -> Places:
        if secret not in self._current:
            self._load(secret, self._ledger.places(secret))
            self._current.add(secret)
        return self._places[secret]

    def _load(self, secret: str, stored: Iterable[str]) -> None:
        for text in set(stored) - self._loaded[secret]:
            self._loaded[secret].add(text)
            self._places[secret].add(self._from_store(text))

    def _to_store(self, place: str) -> str:
        """A path or a host may spell a secret, and a path may have bytes that are not UTF-8."""
        kind, colon, subject = place.partition(":")
        for name, value in self._values.items():
            subject = subject.replace(value, placeholder([name]))
        return kind + colon + re.sub("[\udc80-\udcff]", lambda c: f"//{ord(c[0]):x}", subject)

    def _from_store(self, text: str) -> str:
        text = re.sub("//(dc[89a-f][0-9a-f])", lambda code: chr(int(code[1], 16)), text)
        for name, value in reversed(self._values.items()):
            text = text.replace(placeholder([name]), value)
        return text


def _file_time_boundary() -> int:
    """A time after every earlier change to a file and before every later one.

    Files are stamped by a clock that moves only every few milliseconds, so this waits for it.
    """
    now_ns = time.time_ns()
    while file_clock_ns() <= now_ns <= time.time_ns():
        time.sleep(_TICK_WAIT_S)
    return now_ns
