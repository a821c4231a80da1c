"""Stores a large value once, however many jobs have it in their input.

Each large piece of an input becomes a *part*, named by its hash, and a reference takes its place.
"""

from collections.abc import Callable
from typing import NamedTuple

from blake3 import blake3
from msgspec.structs import replace

from corbie.core.encoding import pack, reference_to, unpack
from corbie.core.limits import KIB
from corbie.core.values import Value
from corbie.machines.cells import OpenRequest
from corbie.machines.messages import RunScript, StartChild, StartRun

PART_BYTES_MIN = 16 * KIB
# An input is built from a template, which is small. What lies deeper came whole from one place.
_WIDTH_MAX = 64
_DEPTH_MAX = 5
_PIECES_MAX = 500


def holds_input(key: str) -> bool:
    """Whether a cell may hold a job's input. None that does is changed in place."""
    return key.startswith(("request:", "input", "computed:"))


class Part(NamedTuple):
    value: Value
    body: bytes
    below: list[bytes]
    """The hashes of the parts that `body` refers to, at any depth."""


class Parts:
    """The parts that are in use, by hash. Their values must never be changed in place."""

    def __init__(self) -> None:
        self.known: dict[bytes, Part] = {}
        self._hashes: dict[int, bytes] = {}  # By a value's identity, so that it is packed once.
        self._pieces_left = 0

    def split(self, holder: Value, hashes: list[bytes]) -> Value:
        """A value, request or event with references in its input. Their hashes go in `hashes`."""
        if isinstance(holder, OpenRequest):
            request, ended = self.split(holder.request, hashes), holder.ended_attempt
            return replace(
                holder, request=request, ended_attempt=ended and self.split(ended, hashes)
            )
        self._pieces_left = _PIECES_MAX
        if isinstance(holder, RunScript | StartChild | StartRun):
            return replace(holder, input=self._split(holder.input, 0, hashes))
        return self._split(holder, 0, hashes)

    def added_bytes(self, holder: Value) -> int:
        """What `holder` takes when stored, less the parts that are known already."""
        known, hashes = set(self.known), list[bytes]()
        size = len(pack(self.split(holder, hashes)))
        return size + sum(len(self.known[hash].body) for hash in set(hashes) - known)

    def join(self, body: bytes, fetch: Callable[[bytes], bytes], hashes: list[bytes]) -> Value:
        """Unpack what was split. `fetch` gives the body of a part that is not known yet."""

        def resolve(hash: bytes) -> Value:
            if hash not in self.known:
                body, below = fetch(hash), list[bytes]()
                self._add(hash, Part(self.join(body, fetch, below), body, below))
            hashes.extend((hash, *self.known[hash].below))
            return self.known[hash].value

        return unpack(body, resolve)

    def forget(self, hash: bytes) -> None:
        del self._hashes[id(self.known.pop(hash).value)]

    def _split(self, value: Value, depth: int, hashes: list[bytes]) -> Value:
        kind = type(value)
        if kind is not dict and kind is not list and (kind is not str or len(value) < KIB):
            return value
        if hash := self._hashes.get(id(value)):
            hashes += hash, *self.known[hash].below
            return reference_to(hash)
        rest, below = value, list[bytes]()
        if (
            kind is not str
            and depth < _DEPTH_MAX
            and len(value) <= min(_WIDTH_MAX, self._pieces_left)
        ):
            self._pieces_left -= len(value)
            if kind is list:
                rest = [self._split(item, depth + 1, below) for item in value]
            else:
                rest = {key: self._split(item, depth + 1, below) for key, item in value.items()}
        hashes += below
        if len(body := pack(rest)) < PART_BYTES_MIN:
            return rest
        hashes.append(hash := blake3(body).digest(16))
        self._add(hash, Part(value, body, below))
        return reference_to(hash)

    def _add(self, hash: bytes, part: Part) -> None:
        if hash in self.known:  # An equal value. Later inputs are likelier to share the new one.
            self.forget(hash)
        self.known[hash], self._hashes[id(part.value)] = part, hash
