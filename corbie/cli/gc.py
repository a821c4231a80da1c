"""`corbie gc`."""

import typer
from msgspec.structs import asdict

from corbie import api
from corbie.base.units import format_size
from corbie.cli.flags import AsJson, StorePath
from corbie.cli.terminal import answer
from corbie.runs.local.collect import collect


def register(app: typer.Typer) -> None:
    app.command()(gc)


def gc(store: StorePath = None, as_json: AsJson = False) -> None:
    """Remove the runs past their keep: and the blobs that no run holds. Safe beside live runs."""
    with api.open_store(store, drive=False) as runs:
        gone = collect(runs.store)
    text = f"removed runs: {gone.runs:,}, blobs: {gone.blobs:,} ({format_size(gone.bytes)})"
    answer(asdict(gone), text, as_json=as_json)
