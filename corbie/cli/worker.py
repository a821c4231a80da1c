"""`corbie worker`: run the steps and jobs of a Temporal cluster's runs."""

from typing import Annotated

from typer import Option

from corbie import default_store
from corbie.cli.flags import (
    AsJson,
    PoolFlags,
    SharedBlobs,
    StorePath,
)
from corbie.cli.terminal import answer, tell


def worker(
    temporal: Annotated[
        str, Option(metavar="ADDRESS", help="The Temporal cluster's host:port.", show_default=False)
    ],
    pool: PoolFlags,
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
    from corbie.hosting.worker import work_until_interrupted

    def on_ready(queue: str) -> None:
        if not ceiling:
            tell("This worker has no --ceiling: a job here may do whatever its run allows it.")
        data = {"temporal": temporal, "queue": queue, "tags": tag or []}
        answer(data, f"working for {temporal} on the queue {queue}", as_json=as_json)

    options = {"store": store or default_store(), "blobs": blobs, "tags": tag or ()}
    work_until_interrupted(
        temporal, ceiling or (), pool, on_ready=on_ready, on_warning=tell, **options
    )
