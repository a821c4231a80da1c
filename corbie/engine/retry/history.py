"""The past jobs that a retry has inherited, indexed for the jobs that look for one."""

from corbie.engine.retry.past import PastJob, is_item, stage_of


class History:
    """`origin` is the ID of the first run in the chain of retries."""

    def __init__(self, origin: str, jobs: list[PastJob]) -> None:
        self.origin = origin
        self.jobs = jobs
        self.unsaved_claims: list[PastJob] = []
        self.by_claim = {job.claim: job for job in jobs if job.claim}
        self.by_name: dict[tuple[str, str], list[PastJob]] = {}
        """By run and name, newest first."""
        self.by_input: dict[tuple[str, str, bytes | None], list[PastJob]] = {}
        """The items, by run, stage and the digest of their input."""
        for job in jobs:
            self.by_name.setdefault((job.run, job.name), []).insert(0, job)
            if is_item(job.name) and job.claim is None:
                key = job.run, stage_of(job.name), job.input_digest
                self.by_input.setdefault(key, []).append(job)
