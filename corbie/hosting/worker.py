"""Runs a worker for a Temporal cluster, under the operator's ceiling."""

import asyncio
import signal
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from corbie.client import api
from corbie.core.errors import needing_extra
from corbie.core.limits import WORKERS_MAX_DEFAULT
from corbie.jobs.parent.capacity import default_jobs_max
from corbie.permissions.rules import check_rules


def work_until_interrupted(
    address: str, ceiling: Sequence[str], pool: dict[str, Any], **options: Any
) -> None:
    """`pool` is passed to `api.policy_for`, and `options` to the backend's `work`."""
    with needing_extra("temporal"):
        from corbie.backends.temporal.worker import work

    check_rules(ceiling, option="--ceiling")
    pool = {"workers": min(default_jobs_max(), WORKERS_MAX_DEFAULT), **pool}
    own = api.policy_for(**pool)
    if ceiling:
        own = replace(own, ceiling=api.flag_ceiling("the worker", "corbie worker", ceiling))
    # Not `asyncio.run`, which would wait for calls to a cluster that may have gone.
    loop, stop = asyncio.new_event_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
    loop.run_until_complete(work(address, own=own, protected=api.own_paths(), stop=stop, **options))
