"""`corbie gc`."""

from contextlib import closing
from pathlib import Path

import typer
from msgspec.structs import asdict

from corbie.backends.sqlite.store import Store
from corbie.backends.storage import Storage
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
        if place.temporal and isinstance(runs, Storage):
            _clear_removed_tenants(runs, place.store or api.default_store())
        gone = runs.collect()
    text = f"removed runs: {gone.runs:,}, blobs: {gone.blobs:,} ({format_size(gone.bytes)})"
    answer(asdict(gone), text, as_json=as_json)


def _clear_removed_tenants(storage: Storage, directory: Path) -> None:
    """As the store's server would, if it were running."""
    from corbie.hosting.tenants import Tenants, tombstones_in

    if tombstones_in(directory):
        with closing(Store(directory)) as store:
            for tenant in storage.remove_tenants(Tenants(store).removed()):
                tell(f"removed the runs and data of the former tenant {tenant.partition('.')[0]}")
