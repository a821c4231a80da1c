"""`corbie gc`."""

import typer
from msgspec.structs import asdict

from corbie.base.units import format_size
from corbie.cli.flags import AsJson, Place, with_flags
from corbie.cli.terminal import answer


def register(app: typer.Typer) -> None:
    app.command()(gc)


@with_flags(place=Place)
def gc(place: Place, as_json: AsJson = False) -> None:
    """Free the space of expired runs and unneeded blobs. Live runs need not stop for it."""
    with place.open() as runs:
        gone = runs.collect()
    text = f"removed runs: {gone.runs:,}, blobs: {gone.blobs:,} ({format_size(gone.bytes)})"
    answer(asdict(gone), text, as_json=as_json)
