"""Packs a tree's cells and waiting events for the store, and weighs them for its tenant's quota."""

import sqlite3
from collections import Counter

from corbie.backends.sqlite.state_size import StateSizeEstimate
from corbie.backends.sqlite.store import Store
from corbie.core.encoding import pack
from corbie.core.values import Value
from corbie.engine.parts import PART_BYTES_MIN, Parts

INBOX = "(inbox)"
"""Stands for a cell's key, for all the events that a run has waiting."""
_HOLDS_INPUT = ("request:", "input", "computed:", INBOX)  # Their values are never mutated.


class CellPacker:
    """Large values are stored once, in the table `parts`, and are reference-counted."""

    def __init__(self, store: Store, root: str, *, is_weighed: bool) -> None:
        self.weights = StateSizeEstimate()
        self._store = store
        self._root = root
        self._is_weighed = is_weighed
        self._parts = Parts()
        self._held: dict[tuple[str, str], list[bytes]] = {}
        self._holders: Counter[bytes] = Counter()
        self._stored: set[bytes] = set()
        self._changed: set[bytes] = set()

    def pack(self, run: str, key: str, cell: Value) -> bytes:
        """Pack a cell's new value or, with the key `INBOX`, one more waiting event."""
        if key != INBOX and (self._held or self._is_weighed):
            self.remove(run, key)
        may_split = key.startswith(_HOLDS_INPUT)
        # Most trees have nothing large, and are spared the search for it.
        body = b"" if may_split and self._parts.known else pack(cell)
        if may_split and not 0 < len(body) < PART_BYTES_MIN:
            hashes: list[bytes] = []
            body = pack(cell := self._parts.split(cell, hashes))
            self._hold(run, key, hashes)
        if self._is_weighed and key != INBOX:
            self.weights.set(run, key, cell, len(body))
        return body

    def unpack(self, run: str, key: str, body: bytes) -> Value:
        hashes: list[bytes] = []
        cell = self._parts.join(body, self._fetch, hashes)
        self._hold(run, key, hashes)
        if self._is_weighed and key != INBOX:
            self.weights.set(run, key, None if hashes else cell, len(body))
        return cell

    def remove(self, run: str, key: str) -> None:
        if hashes := self._held.pop((run, key), None):
            self._holders.subtract(hashes)
            self._changed.update(hashes)
        if self._is_weighed:
            self.weights.set(run, key, None, 0)

    def save_parts(self, db: sqlite3.Connection) -> int:
        """Write the new parts and delete the unused ones; give the bytes written."""
        written_bytes = 0
        while self._changed:
            hash = self._changed.pop()
            part = self._parts.known[hash]
            if not (is_used := self._holders[hash] > 0):
                db.execute("DELETE FROM parts WHERE root = ? AND hash = ?", (self._root, hash))
                self._parts.forget(hash)
                self._stored.discard(hash)
                del self._holders[hash]
            elif hash not in self._stored:
                db.execute("INSERT INTO parts VALUES (?, ?, ?)", (self._root, hash, part.body))
                self._stored.add(hash)
                written_bytes += len(part.body)
            if self._is_weighed and not (is_used and self.weights.has("", hash.hex())):
                self.weights.set("", hash.hex(), part.value, len(part.body) * is_used)
        return written_bytes

    def _hold(self, run: str, key: str, hashes: list[bytes]) -> None:
        if hashes:
            self._held.setdefault((run, key), []).extend(hashes)
            self._holders.update(hashes)
            self._changed.update(hashes)

    def _fetch(self, hash: bytes) -> bytes:
        self._stored.add(hash)
        sql = "SELECT body FROM parts WHERE root = ? AND hash = ?"
        return bytes(self._store.query(sql, self._root, hash)[0][0])
