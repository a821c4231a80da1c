"""Removing from the shared store what is older than its `keep:`, and all that removed tenants had.

It is safe beside live runs. A tree is removed whole, when its top run expires. The record of a live
run is never trimmed.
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


def collect(tenant: TenantStore, terminate: Callable[[str], None]) -> Collected:
    """`terminate(root)` ends a workflow that has shown its end but has not closed yet."""
    now, runs = now_ms(), 0
    # The grace period covers blobs that no run refers to yet, and clocks that differ.
    old_ms = now - BLOB_GRACE_MS
    holds = [name.split("/") for name in tenant.names("holds")]
    gone = set()
    for root in sorted({root for root, _ in holds} | set(tenant.names("ended"))):
        view = tenant.find(root)
        if view is None:  # Its start is under way, or was cut off.
            folder = f"{tenant.home}/holds/{root}"
            if len(_older(tenant, folder, old_ms)) < len(tenant.store.names(folder)):
                continue
        elif view.expires_ms is None or view.expires_ms > now:
            _remove_old_payloads(tenant, view, old_ms)
            continue
        else:
            runs += 1
            terminate(root)
        _remove_tree(tenant, root, view)
        gone.add(root)
    held = {digest for root, digest in holds if root not in gone}
    blobs = f"{tenant.home}/blobs"
    freed = []
    for name in tenant.store.names(blobs):
        digest = name.partition("/")[2]
        found = None if digest in held else tenant.store.stat(f"{blobs}/{name}")
        if found and found.modified_ms < old_ms and not _is_wanted(tenant, digest, old_ms):
            tenant.store.remove(f"{blobs}/{name}")
            freed.append(found.size)
    for folder in (DRAFTS, HEARTBEATS, STOPPED_WORKERS, f"{tenant.home}/wanted"):
        at_once(tenant.store.remove, _older(tenant, folder, old_ms))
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


def _is_wanted(tenant: TenantStore, digest: str, since_ms: int) -> bool:
    found = tenant.store.stat(f"{tenant.home}/wanted/{digest}")
    return found is not None and found.modified_ms >= since_ms


def _remove_tree(tenant: TenantStore, root: str, view: RunView | None) -> None:
    """In an order that lets the next collection finish one that was cut off."""
    if view:
        at_once(tenant.remove, [f"children/{child}" for _, child in tenant.children(view)])
    start = tenant.get(f"trees/{root}/commission")
    if start and start.key and tenant.get(start.key) == root:
        tenant.remove(start.key)
    tenant.remove(f"live/{root}")
    tenant.remove(f"ended/{root}")
    tenant.remove_tree(root)


def _remove_old_payloads(tenant: TenantStore, view: RunView, old_ms: int) -> None:
    """Large payloads that no replay needs: of earlier executions, or of a run long ended."""
    if not view.run.ended or view.run.ended >= format_time(old_ms):
        old_ms = min(old_ms, view.execution_ms - BLOB_GRACE_MS)
    folder = f"{tenant.home}/trees/{view.root}/parcels"
    at_once(tenant.store.remove, _older(tenant, folder, old_ms))


def _older(tenant: TenantStore, folder: str, before_ms: int) -> list[str]:
    keys = [f"{folder}/{name}" for name in tenant.store.names(folder)]
    stats = zip(keys, at_once(tenant.store.stat, keys), strict=True)
    return [key for key, found in stats if found and found.modified_ms < before_ms]
