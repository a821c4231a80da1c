"""What a tenant is told when a run exceeds a quota: which one, and what has filled it."""

from collections.abc import Mapping

from corbie.core.errors import QuotaExceeded
from corbie.core.limits import MIB
from corbie.core.units import format_size
from corbie.jobs.policy import Policy

LARGE_ENTRY_BYTES = 512
"""The end of a job is this large only because of its output."""
CHILDREN = "child runs"
OUTPUTS = "outputs"

_STEP_BYTES_MAX = 32 * MIB  # One step builds its values in the driver's memory, on its thread.
_FILLERS = {
    "log": "log lines",
    "progress": "log lines",
    "emit": "emits",
    **dict.fromkeys(("send", "deferred", "dropped", "transition"), "entries for events"),
    "job_started": "entries for jobs",
    "job_ended": "entries for jobs",
}
_ADVICE = {
    "log lines": "log less",
    "emits": "emit less, or pass large data as blobs",
    OUTPUTS: "pass large data as blobs",
    "entries for jobs": "give each job several items, or split the run",
    CHILDREN: "give each child several items, or split the run",
}

RecordUse = dict[str, tuple[int, int]]
"""For each thing that fills a record, how many there are and their bytes."""


def step_bytes_max(policy: Policy) -> int | None:
    """The bound on the values that one step builds."""
    return policy.record_bytes_max and min(policy.record_bytes_max, _STEP_BYTES_MAX)


def filler_of(kind: str, is_large: bool) -> str:
    """What an entry of the record counts as."""
    return OUTPUTS if kind == "job_ended" and is_large else _FILLERS.get(kind, "other entries")


def add_use(use: RecordUse, filler: str, count: int, size: int) -> None:
    known_count, known_size = use.get(filler, (0, 0))
    use[filler] = known_count + count, known_size + size


def over_record(bytes_max: int, use: RecordUse) -> QuotaExceeded:
    largest = sorted(use, key=lambda filler: -use[filler][1])
    parts = [
        f"{format_size(use[filler][1])} of {filler} ({use[filler][0]:,})"
        for filler in largest
        if use[filler][1] * 10 > bytes_max or filler == largest[0]
    ]
    return QuotaExceeded(
        f"the run exceeded the quota of {format_size(bytes_max)} for its record, with"
        f" {' and '.join(parts)}; {_ADVICE.get(largest[0], 'split the run')}"
    )


def over_stored(bytes_max: int, sizes: Mapping[str, int] | None = None) -> QuotaExceeded:
    """`sizes` has the bytes of each thing that is stored."""
    parts = [
        f"{format_size(size)} of {what}"
        for what, size in sorted((sizes or {}).items(), key=lambda pair: -pair[1])
        if size * 20 > bytes_max
    ]
    filled_by = f", by {' and '.join(parts)}" if parts else ""
    return QuotaExceeded(
        f"the quota of {format_size(bytes_max)} of stored bytes is used up{filled_by}"
    )


def over_queued(runs_max: int) -> QuotaExceeded:
    return QuotaExceeded(f"this would exceed the quota queued_runs, which is {runs_max}")
