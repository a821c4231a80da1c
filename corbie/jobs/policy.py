"""The limits that an operator or an embedding program sets on all of a tenant's jobs."""

import msgspec

from corbie.core.encoding import Stored, tagged
from corbie.core.limits import WORKERS_MAX_DEFAULT
from corbie.permissions.layers import Layer

CONFINEMENTS = ("landlock", "seccomp", "limits")
DEFAULT_CEILING = ["network", "fs.read:**", "fs.write:**", "secret:*@*"]
"""The public network and the scratch directory, with whatever secrets the runs themselves have."""


@tagged("Policy")
class Policy(Stored, frozen=True, kw_only=True):
    ceiling: Layer | None = None
    memory_max: int | None = None
    fuel_max: int | None = None
    timeout_ms_max: int | None = None
    workers_max: int = WORKERS_MAX_DEFAULT
    jobs_per_worker: int | None = None
    scratch_bytes_max: int | None = None
    """For each job: its scratch directory and the blobs that it makes."""
    record_bytes_max: int | None = None
    """For each top run with all below it: its record, and what one step writes of its state."""
    stored_bytes_max: int | None = None
    """For the tenant: its blobs, definitions, inputs and records."""
    messages_per_s_max: int | None = None
    """For each job: its emits, log lines and the like. A faster job is throttled."""
    live_runs_max: int | None = None
    """For the tenant: its unfinished top runs."""
    allows_unconfined_programs: bool = False
    """`--without landlock`: on a kernel that lacks it, programs run with the user's rights."""
    confinement: list[str] = msgspec.field(default_factory=list, name="walls")
    """The kinds of confinement, of `CONFINEMENTS`, that each worker applies to itself."""
