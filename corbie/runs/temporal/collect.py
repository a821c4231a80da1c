"""Removing from the shared store what has passed its `keep:`. Safe beside live runs.

A tree goes whole, by its top run's `keep:`. The record of a live run is never trimmed.
"""

from collections.abc import Callable

from corbie.base.limits import BLOB_GRACE_MS
from corbie.blobs.directory import DRAFTS
from corbie.runs.model import Collected, format_time, now_ms
from corbie.runs.temporal.messages import RunView
from corbie.runs.temporal.shelf import FAREWELLS, Shelf, at_once

# For what is stored but not yet mentioned, and for clocks that differ.


def collect(shelf: Shelf, terminate: Callable[[str], None]) -> Collected:
    """`terminate(root)` ends a workflow that has shown its end but has not closed yet."""
    now, runs = now_ms(), 0
    old_ms = now - BLOB_GRACE_MS
    holds = [name.split("/") for name in shelf.names("holds")]
    gone = set()
    for root in sorted({root for root, _ in holds} | set(shelf.names("ended"))):
        view = shelf.find(root)
        if view is None:  # Its start is under way, or was cut off.
            folder = f"{shelf.home}/holds/{root}"
            if len(_older(shelf, folder, old_ms)) < len(shelf.store.names(folder)):
                continue
        elif view.expires_ms is None or view.expires_ms > now:
            _remove_spent_parcels(shelf, view, old_ms)
            continue
        else:
            runs += 1
            terminate(root)
        _remove_tree(shelf, root, view)
        gone.add(root)
    held = {digest for root, digest in holds if root not in gone}
    blobs = f"{shelf.home}/blobs"
    freed = []
    for name in shelf.store.names(blobs):
        digest = name.partition("/")[2]
        found = None if digest in held else shelf.store.stat(f"{blobs}/{name}")
        if found and found.modified_ms < old_ms and not _is_wanted(shelf, digest, old_ms):
            shelf.store.remove(f"{blobs}/{name}")
            freed.append(found.size)
    for folder in (DRAFTS, FAREWELLS, f"{shelf.home}/wanted"):
        at_once(shelf.store.remove, _older(shelf, folder, old_ms))
    return Collected(runs, len(freed), sum(freed))


def _is_wanted(shelf: Shelf, digest: str, since_ms: int) -> bool:
    found = shelf.store.stat(f"{shelf.home}/wanted/{digest}")
    return found is not None and found.modified_ms >= since_ms


def _remove_tree(shelf: Shelf, root: str, view: RunView | None) -> None:
    """In an order that lets the next collection finish one that was cut off."""
    if view:
        at_once(shelf.remove, [f"children/{child}" for _, child in shelf.children(view)])
    commission = shelf.get(f"trees/{root}/commission")
    if commission and commission.key and shelf.get(commission.key) == root:
        shelf.remove(commission.key)
    shelf.remove(f"live/{root}")
    shelf.remove(f"ended/{root}")
    shelf.remove_tree(root)


def _remove_spent_parcels(shelf: Shelf, view: RunView, old_ms: int) -> None:
    """Those that no replay will ask for: of earlier executions, or of a run that ended long ago."""
    if not view.run.ended or view.run.ended >= format_time(old_ms):
        old_ms = min(old_ms, view.execution_ms - BLOB_GRACE_MS)
    folder = f"{shelf.home}/trees/{view.root}/parcels"
    at_once(shelf.store.remove, _older(shelf, folder, old_ms))


def _older(shelf: Shelf, folder: str, before_ms: int) -> list[str]:
    keys = [f"{folder}/{name}" for name in shelf.store.names(folder)]
    stats = zip(keys, at_once(shelf.store.stat, keys), strict=True)
    return [key for key, found in stats if found and found.modified_ms < before_ms]
