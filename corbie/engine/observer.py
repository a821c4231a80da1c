"""How a tool follows, and steers, the jobs of a test run. The driver's thread calls it."""

from corbie.engine.tracker import JobTracker
from corbie.engine.tree import LiveRun
from corbie.jobs.model import Computation, Computed
from corbie.jobs.protocol import Job, JobEvent


class Observer:
    def child_id(self, lineage: list[str], fresh: str) -> str:
        return fresh

    def beginning(self, run: LiveRun, job: Job) -> Job:
        """The job to send to the worker in place of `job`."""
        return job

    def on_event(self, job: JobTracker, event: JobEvent) -> None:
        """Called before the tracker applies the event."""

    def evaluated(self, run: LiveRun, computation: Computation, computed: Computed) -> Computed:
        return computed
