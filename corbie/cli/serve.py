"""`corbie serve`."""

from typing import Annotated

from typer import Option

from corbie import default_store
from corbie.cli.flags import (
    AsJson,
    SharedBlobs,
    StorePath,
    TemporalAddress,
)
from corbie.cli.terminal import answer
from corbie.core.errors import UsageError, needing_extra
from corbie.core.units import parse_duration


def serve(
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Where to listen. Port 0 takes a free one.")
    ] = "127.0.0.1:8420",
    without: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="Turn off this confinement: landlock, seccomp or limits."),
    ] = None,
    workers: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="Run at most N jobs at once, over all tenants. Default: what fits here.",
        ),
    ] = None,
    drain: Annotated[
        str, Option(metavar="DURATION", help="How long running jobs may go on after SIGTERM.")
    ] = "30s",
    store: StorePath = None,
    temporal: TemporalAddress = None,
    blobs: SharedBlobs = None,
    as_json: AsJson = False,
) -> None:
    """Host the runs of the store's tenants over HTTP, with a web page."""
    if blobs and not temporal:
        raise UsageError("--blobs needs --temporal")
    try:
        drain_s = parse_duration(drain) / 1000
    except ValueError as error:
        raise UsageError(f"--drain: {error}") from None
    with needing_extra("server"):
        from corbie.server import serving

    confinement = serving.choose_confinement(without or [])

    def announce(url: str) -> None:
        text = f"listening on {url}; confinement: {', '.join(['wasm', *confinement])}"
        down = f"; without: {', '.join(without)}" if without else ""
        answer({"url": url, "walls": confinement}, text + down, as_json=as_json)

    serving.serve(
        store or default_store(),
        listen=listen,
        confinement=confinement,
        jobs_max=workers,
        drain_s=drain_s,
        temporal=temporal,
        blobs=blobs,
        on_ready=announce,
    )
