"""`corbie gc`."""

from contextlib import closing
from pathlib import Path

import typer
from msgspec.structs import asdict

from corbie.cli.flags import AsJson, Backend, with_flags
from corbie.cli.terminal import answer, tell
from corbie.client import api
from corbie.core.units import format_size


def register(app: typer.Typer) -> None:
    app.command()(gc)


@with_flags(place=Backend)
def gc(place: Backend, as_json: AsJson = False) -> None:
    """Free the space of expired runs and unneeded blobs. Live runs need not stop for it."""
    with place.open() as runs:
        if place.temporal:
            _clear_removed_tenants(place.store or api.default_store(), place.temporal, place.blobs)
        gone = runs.collect()
    text = f"removed runs: {gone.runs:,}, blobs: {gone.blobs:,} ({format_size(gone.bytes)})"
    answer(asdict(gone), text, as_json=as_json)


def _clear_removed_tenants(directory: Path, address: str, blobs: str | None) -> None:
    """As the store's server would, if it were running."""
    from corbie.backends.sqlite.store import Store
    from corbie.backends.temporal.client import ClusterClient
    from corbie.backends.temporal.cluster import shared_store
    from corbie.backends.temporal.collect import remove_tenant, tenants_with_data
    from corbie.hosting.tenants import Tenants, tombstones_in

    if not tombstones_in(directory):
        return
    shared = shared_store(directory, blobs)
    with closing(Store(directory)) as store, closing(ClusterClient(address, shared)) as cluster:
        for tenant in tenants_with_data(shared, Tenants(store).removed()):
            remove_tenant(shared, cluster, tenant)
            tell(f"removed the runs and data of the former tenant {tenant.partition('.')[0]}")
