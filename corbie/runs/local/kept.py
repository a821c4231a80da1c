"""The finished jobs of a failed run, which its retry keeps instead of running again."""

from corbie.runs.local.store import Store
from corbie.runs.rules import KeptJob, kept_jobs


class KeptJobs:
    def __init__(self, store: Store, root: str | None) -> None:
        sql = "SELECT run, kind, fields, fingerprint FROM record WHERE root = ? ORDER BY number"
        self._jobs = kept_jobs(store.query(sql, root) if root else ())

    def get(self, fingerprint: bytes) -> KeptJob | None:
        return self._jobs.get(fingerprint)
