"""Pairs the jobs of a retry with the past jobs whose place they take.

A job *claims* at most one past job. If that one finished, the job takes its result without running.
If not, the job runs with the same `job.request`. A child that claims a past child has that one's
jobs to choose from. An item is found by its input too, since its list may have a new order.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from corbie.definitions.model import Agent, Flow
from corbie.engine.layers import job_layers
from corbie.engine.retry import past
from corbie.engine.retry.past import DIGEST_BYTES, PastJob, is_item, stage_of, without_attempt
from corbie.engine.retry.plan import would_repeat
from corbie.machines.entries import RetryStopped
from corbie.machines.messages import RunScript, StartChild
from corbie.machines.step import coming_inputs

if TYPE_CHECKING:
    from corbie.engine.tree import LiveRun

Started = RunScript | StartChild


class History:
    """A tree's past jobs. `origin` is the ID of the first run of its chain of retries."""

    def __init__(self, origin: str, jobs: list[PastJob]) -> None:
        self.origin = origin
        self.jobs = jobs
        self.unsaved_claims: list[PastJob] = []
        self._claimed = {job.claim: job for job in jobs if job.claim}
        self._by_name: dict[tuple[str, str], list[PastJob]] = {}
        self._by_input: dict[tuple[str, str, bytes | None], list[PastJob]] = {}
        for job in jobs:
            self._by_name.setdefault((job.run, job.name), []).insert(0, job)
            if is_item(job.name) and job.claim is None:
                key = job.run, stage_of(job.name), job.input_digest
                self._by_input.setdefault(key, []).append(job)

    def claimed_by(self, run: "LiveRun", command: Started) -> PastJob | None:
        return self._claimed.get(_claim_of(run, command)) if self._claimed else None

    def request_of(self, run: "LiveRun", command: RunScript) -> str:
        """The job's `job.request`. It is a new one if a past job of its name did other work."""
        if self.origin == run.tree.root:
            return command.request
        if claimed := self.claimed_by(run, command):
            return claimed.request
        key, name = self._key_of(run), without_attempt(command.name)
        return command.request if (key, name) in self._by_name else f"{key or self.origin}/{name}"

    def assign(self, run: "LiveRun", commands: Iterable[object]) -> None:
        """Let the jobs that one step starts make their claims. It fails the tree rather than let
        one repeat a past job's effect."""
        if not self.jobs:
            return
        key = self._key_of(run)
        left = [
            _Claimant(run, command)
            for command in commands
            if isinstance(command, Started) and "@" not in command.name
        ]
        # Three rounds, so that no looser match takes what a closer one needs.
        for job in left:
            named = self._by_name.get((key, job.name), ())
            self._choose(job, [p for p in named if p.input_digest in (None, job.input_digest)])
        for job in left:
            if is_item(job.name):
                self._choose(job, self._by_input.get((key, stage_of(job.name), job.input_digest)))
        for job in left:
            if not job.is_decided:
                named = self._by_name.get((key, job.name), ())
                free = [p for p in named if p.claim is None and not job.precedes(p)]
                self._choose(job, free, has_new_input=True)

    def _choose(
        self, job: "_Claimant", candidates: list[PastJob] | None, *, has_new_input: bool = False
    ) -> None:
        if job.is_decided or not (free := [p for p in candidates or () if p.claim is None]):
            return None
        job.is_decided = True
        if isinstance(job.command, StartChild):
            return self._claim(job, next((p for p in free if p.status == "child"), None))
        if kept := next((p for p in free if job.can_keep(p, has_new_input)), None):
            return self._claim(job, kept)
        if not job.is_model_turn and (repeated := next((p for p in free if p.had_effect), None)):
            return self._stop(job, repeated, has_new_input)
        if not (has_new_input and (is_item(job.name) or self._is_in_changed_item(job.run))):
            self._claim(job, next((p for p in free if p.status == "unfinished"), None))

    def _is_in_changed_item(self, run: "LiveRun") -> bool:
        """Whether `run`, or a run above it, has taken the place of an item with another input."""
        if run.parent is None or not (start := run.parent.requests.get(run.setup.request or 0)):
            return False
        assert isinstance(start, StartChild)
        claimed = self.claimed_by(run.parent, start) if is_item(start.name) else None
        if claimed and claimed.input_digest not in (None, past.digest(start.input)):
            return True
        return self._is_in_changed_item(run.parent)

    def _claim(self, job: "_Claimant", claimed: PastJob | None) -> None:
        if claimed:
            claimed.claim = _claim_of(job.run, job.command)
            self._claimed[claimed.claim] = claimed
            self.unsaved_claims.append(claimed)

    def _stop(self, job: "_Claimant", repeated: PastJob, has_new_input: bool) -> None:
        if job.run.tree.is_failing:
            return
        stage = repeated.stage
        count = sum(p.had_effect and p.claim is None and p.stage == stage for p in self.jobs)
        what = "input" if has_new_input else "script or permissions"
        if repeated.input_digest is None:
            what = "script, input or permissions"
        if has_new_input:
            job.run.note(RetryStopped(job.name, stage))
        job.run.tree.fail(would_repeat(stage, count, f"the {what} of {job.name} changed"))

    def _key_of(self, run: "LiveRun") -> str:
        """What the past jobs that `run` may claim have as their `run`."""
        if run.parent is None:
            return ""
        claimed = self._claimed.get(f"{run.parent.id}/#{run.setup.request}")
        return claimed.request if claimed else run.id


class _Coming:
    """The inputs of a stage's items that have been looked at ahead of their start."""

    def __init__(self) -> None:
        self.end = 0
        self.digests: set[bytes] = set()


class _Claimant:
    def __init__(self, run: "LiveRun", command: Started) -> None:
        self.run = run
        self.command = command
        self.name = command.name
        self.is_decided = False
        self.is_model_turn = isinstance(run.machine, Agent) and command.node == "turn"
        """Asking a model again changes nothing outside, and its old reply would not fit."""
        self._layers = (
            job_layers(run.machine, run.setup.layers, command, None)
            if isinstance(command, RunScript)
            else []
        )
        self._fingerprint = past.fingerprint(command, self._layers)
        self.input_digest = self._fingerprint[:DIGEST_BYTES]

    def precedes(self, job: PastJob) -> bool:
        """Whether this is an item, and a later one has the input that `job` had."""
        flow, state, stage = self.run.machine, self.run.state, self.command.node
        if not (isinstance(flow, Flow) and is_item(self.name)):
            return False
        coming: _Coming = state.cached(f"coming:{stage}", _Coming)
        for index, input in coming_inputs(flow, state, stage, coming.end):
            coming.end = index + 1
            coming.digests.add(past.digest(input))
        return job.input_digest in coming.digests

    def can_keep(self, job: PastJob, has_new_input: bool) -> bool:
        assert isinstance(self.command, RunScript)
        if job.status != "finished":
            return False
        if job.keep == "name" or (job.keep and not has_new_input):
            return True
        if job.input_digest is None:
            lineage = self.run.setup.lineage
            return job.fingerprint == past.format_1_fingerprint(lineage, self.command, self._layers)
        return job.fingerprint == self._fingerprint


def _claim_of(run: "LiveRun", command: Started) -> str:
    """A script's attempts share one claim. A child that is restarted begins anew."""
    if isinstance(command, StartChild):
        return f"{run.id}/#{command.id}"
    return f"{run.id}/{without_attempt(command.name)}"
