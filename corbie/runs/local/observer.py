"""How a tool follows, and steers, the jobs of a test run. The driver's thread calls it."""

from corbie.jobs.model import Computation, Computed, Outcome
from corbie.jobs.wire import Job
from corbie.machines.messages import RunScript
from corbie.runs.live import LiveRun


class Observer:
    def child_id(self, lineage: list[str], fresh: str) -> str:
        return fresh

    def beginning(self, run: LiveRun, job: Job) -> Job:
        """What the worker is sent."""
        return job

    def taped(self, run: LiveRun, job: str, entry: bytes) -> None:
        """A job that is being recorded has added to its tape."""

    def differs(self, run: LiveRun, job: str, how: str) -> None:
        """A job that is being replayed has strayed from its tape."""

    def ended(self, run: LiveRun, command: RunScript, outcome: Outcome, used: list[str]) -> None:
        pass

    def evaluated(self, run: LiveRun, computation: Computation, computed: Computed) -> Computed:
        return computed
