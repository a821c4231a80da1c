"""Lets a temporary store that stays open forget old runs, so that it does not grow without end."""

import threading
import weakref
from collections import OrderedDict

from corbie.backends.sqlite.collect import remove_trees, remove_unused
from corbie.backends.sqlite.store import Store
from corbie.core.values import Blob, Value
from corbie.engine.model import Run

_BATCH_SHARE = 4  # Each removal scans every blob, so it waits for a quarter of `keep` extra runs.


class Forgetter:
    """Keeps the latest `keep` runs whose end has been read, and any whose blobs are in use."""

    def __init__(self, store: Store, keep: int) -> None:
        self._store = store
        self._keep = keep
        self._lock = threading.Lock()
        self._read: OrderedDict[str, list[weakref.ref[Blob]]] = OrderedDict()
        self._in_use: dict[str, list[weakref.ref[Blob]]] = {}

    def note_read(self, run: Run) -> None:
        """The caller is about to be given a top run that has ended."""
        blobs = list(map(weakref.ref, _blobs_in(run.output)))
        with self._lock:
            earlier = self._read.pop(run.id, None) or self._in_use.pop(run.id, [])
            self._read[run.id] = blobs + [blob for blob in earlier if blob()]
            if len(self._read) <= self._keep + self._keep // _BATCH_SHARE:
                return
            while len(self._read) > self._keep:
                id, blobs = self._read.popitem(last=False)
                self._in_use[id] = blobs
            unused = [id for id, blobs in self._in_use.items() if not any(b() for b in blobs)]
            sql = "SELECT 1 FROM trees WHERE root = ? AND is_live"  # Its children are ending.
            unused = [id for id in unused if not self._store.query(sql, id)]
            for id in unused:
                del self._in_use[id]
            remove_trees(self._store, unused)
            remove_unused(self._store)


def _blobs_in(value: Value) -> list[Blob]:
    parts = [value]
    for part in parts:
        if type(part) is list or type(part) is dict:
            parts += part.values() if type(part) is dict else part
    return [part for part in parts if type(part) is Blob]
