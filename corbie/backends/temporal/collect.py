"""Removing from the shared store what has passed its `keep:`, and all that removed tenants had.

It is safe beside live runs. A tree goes whole, by its top run's `keep:`.
The record of a live run is never trimmed.
"""

import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import compress

from corbie.backends.temporal.client import ClusterClient
from corbie.backends.temporal.messages import RunView, TreeMail
from corbie.backends.temporal.tenant_store import (
    HEARTBEATS,
    STOPPED_WORKERS,
    TENANTS,
    TenantStore,
    at_once,
    home_of,
)
from corbie.blobs.directory import DRAFTS
from corbie.blobs.shared import SharedStore
from corbie.core.limits import BLOB_GRACE_MS, CANCEL_WAIT_S
from corbie.engine.model import Collected, format_time, now_ms
from corbie.machines.messages import CancelRun

_CANCEL_POLL_S = 0.1


def collect(shelf: TenantStore, terminate: Callable[[str], None]) -> Collected:
    """`terminate(root)` ends a workflow that has shown its end but has not closed yet."""
    now, runs = now_ms(), 0
    # The grace is for what is stored but not yet mentioned, and for clocks that differ.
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
    for folder in (DRAFTS, HEARTBEATS, STOPPED_WORKERS, f"{shelf.home}/wanted"):
        at_once(shelf.store.remove, _older(shelf, folder, old_ms))
    return Collected(runs, len(freed), sum(freed))


def tenants_with_data(store: SharedStore, tenants: Iterable[str]) -> list[str]:
    """Those of these tenants that have anything in the shared store."""
    by_home = {home_of(tenant): tenant for tenant in tenants}
    homes = [f"{TENANTS}/{name}" for name in store.folders(TENANTS)] if by_home else []
    return [by_home[home] for home in homes if home in by_home]


def remove_tenant(store: SharedStore, cluster: ClusterClient, tenant: str) -> None:
    """End a tenant's runs, and remove all that it has. If this is cut off, call it again."""
    assert tenant, "the owner is not a tenant that can be removed"
    home = home_of(tenant)
    store.remove_folder(f"{home}/secrets")  # First, since this needs no cluster.
    # A cancel stops running jobs at once. After only a terminate, they would go on for a while.
    if (live := store.names(f"{home}/live")) and cluster.has_worker():
        mails = [TreeMail(tenant, root, root, CancelRun()) for root in live]
        stopping = set(compress(live, at_once(cluster.post, mails)))
        until_s = time.monotonic() + CANCEL_WAIT_S
        while stopping.intersection(store.names(f"{home}/live")) and time.monotonic() < until_s:
            time.sleep(_CANCEL_POLL_S)
    # A workflow that outlived its payloads would fail on the workers for ever.
    at_once(partial(cluster.terminate, tenant), store.folders(f"{home}/trees"))
    store.remove_folder(home)


def _is_wanted(shelf: TenantStore, digest: str, since_ms: int) -> bool:
    found = shelf.store.stat(f"{shelf.home}/wanted/{digest}")
    return found is not None and found.modified_ms >= since_ms


def _remove_tree(shelf: TenantStore, root: str, view: RunView | None) -> None:
    """In an order that lets the next collection finish one that was cut off."""
    if view:
        at_once(shelf.remove, [f"children/{child}" for _, child in shelf.children(view)])
    commission = shelf.get(f"trees/{root}/commission")
    if commission and commission.key and shelf.get(commission.key) == root:
        shelf.remove(commission.key)
    shelf.remove(f"live/{root}")
    shelf.remove(f"ended/{root}")
    shelf.remove_tree(root)


def _remove_spent_parcels(shelf: TenantStore, view: RunView, old_ms: int) -> None:
    """Those that no replay will ask for: of earlier executions, or of a run that ended long ago."""
    if not view.run.ended or view.run.ended >= format_time(old_ms):
        old_ms = min(old_ms, view.execution_ms - BLOB_GRACE_MS)
    folder = f"{shelf.home}/trees/{view.root}/parcels"
    at_once(shelf.store.remove, _older(shelf, folder, old_ms))


def _older(shelf: TenantStore, folder: str, before_ms: int) -> list[str]:
    keys = [f"{folder}/{name}" for name in shelf.store.names(folder)]
    stats = zip(keys, at_once(shelf.store.stat, keys), strict=True)
    return [key for key, found in stats if found and found.modified_ms < before_ms]
