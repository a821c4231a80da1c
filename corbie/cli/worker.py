"""`corbie worker`: run the steps and jobs of a Temporal cluster's runs."""

import shlex
import signal
from typing import Annotated, Any

import typer
from msgspec.structs import replace
from typer import Option

from corbie.cli import flags
from corbie.cli.flags import AsJson, SharedBlobs, StorePath, with_flags
from corbie.cli.terminal import answer, tell
from corbie.client import api
from corbie.core.errors import needing_extra
from corbie.core.limits import WORKERS_MAX_DEFAULT
from corbie.engine.starting import checked_entries
from corbie.jobs.parent.capacity import default_jobs_max
from corbie.permissions.layers import Layer


def register(app: typer.Typer) -> None:
    app.command()(worker)


@with_flags(pool=flags.pool_flags)
def worker(
    temporal: Annotated[
        str, Option(metavar="ADDRESS", help="The Temporal cluster's host:port.", show_default=False)
    ],
    pool: dict[str, Any],
    tag: Annotated[
        list[str] | None, Option("--tag", metavar="TAG", help="Also take jobs that need this tag.")
    ] = None,
    ceiling: Annotated[
        list[str] | None,
        Option(metavar="ENTRY", help="Let jobs here do no more than these entries allow."),
    ] = None,
    store: StorePath = None,
    blobs: SharedBlobs = None,
    as_json: AsJson = False,
) -> None:
    """Work for a Temporal cluster until interrupted."""
    import asyncio

    with needing_extra("temporal"):
        from corbie.backends.temporal.worker import work

    pool.setdefault("workers", min(default_jobs_max(), WORKERS_MAX_DEFAULT))
    own = replace(api.policy_for(**pool), ceiling=_ceiling(ceiling) if ceiling else None)

    def on_ready(queue: str) -> None:
        if not ceiling:
            tell("This worker has no --ceiling: a job here may do whatever its run allows it.")
        data = {"temporal": temporal, "queue": queue, "tags": tag or []}
        answer(data, f"working for {temporal} on the queue {queue}", as_json=as_json)

    async def until_interrupted() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await work(
            temporal,
            store=store or api.default_store(),
            blobs=blobs,
            tags=tag or (),
            own=own,
            protected=api.own_paths(),
            on_ready=on_ready,
            on_warning=tell,
            stop=stop,
        )

    # Not `asyncio.run`, which would wait for calls to a cluster that may have gone.
    asyncio.new_event_loop().run_until_complete(until_interrupted())


def _ceiling(entries: list[str]) -> Layer:
    checked_entries("--ceiling", entries)
    given = "".join(f" --ceiling {shlex.quote(entry)}" for entry in entries)
    return Layer(
        kind="ceiling",
        name="the ceiling of the worker",
        allow=entries,
        widen=f"corbie worker{given} --ceiling {{entry}}",
    )
