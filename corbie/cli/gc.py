"""`corbie gc`."""

from msgspec.structs import asdict

from corbie import default_store
from corbie.cli.flags import AsJson, BackendFlags
from corbie.cli.terminal import answer, tell
from corbie.core.units import format_size
from corbie.hosting.tenants import clear_removed_tenants


def gc(backend: BackendFlags, as_json: AsJson = False) -> None:
    """Free the space of expired runs and unneeded blobs. Live runs need not stop for it."""
    with backend.open() as runs:
        store = backend.store or default_store()
        for name in clear_removed_tenants(runs, store) if backend.temporal else ():
            tell(f"removed the runs and data of the former tenant {name}")
        gone = runs.collect()
    text = f"removed runs: {gone.runs:,}, blobs: {gone.blobs:,} ({format_size(gone.bytes)})"
    answer(asdict(gone), text, as_json=as_json)
