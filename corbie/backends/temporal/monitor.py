"""Finds out what a cluster's workers are doing for some tenants: their jobs and stuck runs."""

import time
from collections.abc import Container
from functools import partial

from corbie.backends.temporal.client import ClusterClient
from corbie.backends.temporal.cluster import HEARTBEAT_S, recent_heartbeats
from corbie.backends.temporal.tenant_store import TenantStore, at_once
from corbie.blobs.shared import SharedStore
from corbie.core.encoding import unpack
from corbie.core.errors import StoreError

_SURVEY_S = 10
_PAUSE_PER_WORK = 10  # With many live runs, surveys take about a tenth of the time.
_MISSED_HEARTBEATS_MAX = 3


def running_jobs(store: SharedStore, tenants: Container[str]) -> int:
    """As the workers' heartbeats report them."""
    keys = list(recent_heartbeats(store, _MISSED_HEARTBEATS_MAX * HEARTBEAT_S))
    loads = map(unpack, filter(None, at_once(store.read, keys)))
    return sum(count for load in loads for tenant, count in load.items() if tenant in tenants)


class Monitor:
    """Holds the findings of the last survey of live runs that succeeded."""

    def __init__(self, cluster: ClusterClient) -> None:
        self.queued_jobs = 0
        self.faults: dict[str, Exception] = {}
        self._cluster = cluster
        self._suspects: set[str] = set()
        self._due_s = time.monotonic() + _SURVEY_S

    def survey_if_due(self, stores: dict[str, TenantStore]) -> None:
        if (began_s := time.monotonic()) < self._due_s:
            return
        self._due_s = began_s + _SURVEY_S
        queued, found = 0, dict[str, Exception]()
        for tenant, store in stores.items():
            roots = store.names("live")
            views = at_once(store.get, [f"live/{root}" for root in roots])
            queued += sum(view.queued_jobs for view in views if view)
            troubles = at_once(partial(self._cluster.trouble, tenant), roots)
            for root, trouble in zip(roots, troubles, strict=True):
                if trouble and not store.get(f"ended/{root}"):
                    # This is logged, so a worker's own error, after the colon, is left out.
                    found[root] = StoreError(f"the run cannot go on: {trouble.partition(':')[0]}")
        # A run that is just starting or ending has no running workflow either, so ask twice.
        self.faults = {root: found[root] for root in found.keys() & self._suspects}
        self.queued_jobs, self._suspects = queued, set(found)
        self._due_s += (time.monotonic() - began_s) * _PAUSE_PER_WORK
