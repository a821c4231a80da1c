"""The finished jobs of a failed run, which its retry keeps instead of running again."""

from typing import NamedTuple

from corbie.base.records import unpack
from corbie.base.values import Value
from corbie.runs.local.store import Store


class KeptJob(NamedTuple):
    emits: list[tuple[str, Value]]
    output: Value
    used: list[str]


class KeptJobs:
    def __init__(self, store: Store, root: str | None) -> None:
        self._jobs: dict[bytes, KeptJob] = {}
        if root is None:
            return
        rows = store.query(
            "SELECT run, kind, fields, fingerprint FROM record WHERE root = ?"
            " AND kind IN ('job_started', 'emit', 'job_ended') ORDER BY number",
            root,
        )
        emits: dict[tuple[str, int], list[tuple[str, Value]]] = {}
        for run, kind, packed, fingerprint in rows:
            fields = unpack(packed)
            job = run, fields.get("id")
            if kind == "job_started":  # After a crash it starts again, and repeats its emits.
                emits[job] = []
            elif job not in emits:  # Its start has passed its `keep:`, and so may some emits.
                continue
            elif kind == "emit":
                emits[job].append((fields["name"], fields["value"]))
            elif fingerprint:
                kept = KeptJob(emits.pop(job), fields.get("output"), fields.get("used", []))
                self._jobs[fingerprint] = kept

    def get(self, fingerprint: bytes) -> KeptJob | None:
        return self._jobs.get(fingerprint)
