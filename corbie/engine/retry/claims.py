"""Pairs the jobs of a retry with the past jobs whose place they take.

A job *claims* at most one past job. If that one finished, the job takes its result without running.
If not, the job runs with the same `job.request`. A child that claims a past child has that one's
jobs to choose from. An item is found by its input too, since its list may have a new order.
"""

from collections.abc import Iterable

from corbie.definitions.model import Agent, Flow
from corbie.engine.layers import job_layers
from corbie.engine.retry import past
from corbie.engine.retry.past import DIGEST_BYTES, PastJob, is_item, stage_of, without_attempt
from corbie.engine.retry.plan import would_repeat
from corbie.engine.tree import LiveRun
from corbie.machines.entries import RetryStopped
from corbie.machines.messages import RunScript, StartChild
from corbie.machines.step import coming_inputs

Started = RunScript | StartChild


def claimed_by(run: LiveRun, command: Started) -> PastJob | None:
    by_claim = run.tree.history.by_claim
    return by_claim.get(_claim_of(run, command)) if by_claim else None


def request_of(run: LiveRun, command: RunScript) -> str:
    """The job's `job.request`. It is a new one if a past job of its name did other work."""
    history = run.tree.history
    if history.origin == run.tree.root:
        return command.request
    if claimed := claimed_by(run, command):
        return claimed.request
    key, name = _key_of(run), without_attempt(command.name)
    return command.request if (key, name) in history.by_name else f"{key or history.origin}/{name}"


def assign_claims(run: LiveRun, commands: Iterable[object]) -> None:
    """Let the jobs that one step starts make their claims. It fails the tree rather than let
    one repeat a past job's effect."""
    history = run.tree.history
    if not history.jobs:
        return
    key = _key_of(run)
    jobs = [
        _Claimant(run, command)
        for command in commands
        if isinstance(command, Started) and "@" not in command.name
    ]
    # Closest matches first: by name and input, then by input, then by name.
    for job in jobs:
        named = history.by_name.get((key, job.name), ())
        job.choose(p for p in named if p.input_digest in (None, job.input_digest))
    for job in jobs:
        if is_item(job.name):
            job.choose(history.by_input.get((key, stage_of(job.name), job.input_digest), ()))
    for job in jobs:
        named = history.by_name.get((key, job.name), ())
        free = (p for p in named if p.claim is None and not job.precedes(p))
        job.choose(free, has_new_input=True)


class _Upcoming:
    """The inputs of a stage's items that have been looked at ahead of their start."""

    def __init__(self) -> None:
        self.end = 0
        self.digests: set[bytes] = set()


class _Claimant:
    """A job that is about to start in a retry."""

    def __init__(self, run: LiveRun, command: Started) -> None:
        self._run = run
        self._command = command
        self._is_decided = False
        self._layers = (
            job_layers(run.machine, run.setup.layers, command, None)
            if isinstance(command, RunScript)
            else []
        )
        self._fingerprint = past.fingerprint(command, self._layers)
        self.name = command.name
        self.input_digest = self._fingerprint[:DIGEST_BYTES]

    def choose(self, candidates: Iterable[PastJob], *, has_new_input: bool = False) -> None:
        if self._is_decided or not (free := [p for p in candidates if p.claim is None]):
            return None
        self._is_decided = True
        if isinstance(self._command, StartChild):
            return self._claim(next((p for p in free if p.status == "child"), None))
        if kept := next((p for p in free if self._can_keep(p, has_new_input)), None):
            return self._claim(kept)
        # Asking a model again changes nothing outside, and its old reply would not fit.
        is_model_turn = isinstance(self._run.machine, Agent) and self._command.node == "turn"
        if not is_model_turn and (repeated := next((p for p in free if p.had_effect), None)):
            return self._stop(repeated, has_new_input)
        if not (has_new_input and (is_item(self.name) or _is_in_changed_item(self._run))):
            self._claim(next((p for p in free if p.status == "unfinished"), None))

    def precedes(self, job: PastJob) -> bool:
        """Whether this is an item, and a later one has the input that `job` had."""
        flow, state, stage = self._run.machine, self._run.state, self._command.node
        if not (isinstance(flow, Flow) and is_item(self.name)):
            return False
        upcoming: _Upcoming = state.cached(f"upcoming:{stage}", _Upcoming)
        for index, input in coming_inputs(flow, state, stage, upcoming.end):
            upcoming.end = index + 1
            upcoming.digests.add(past.digest(input))
        return job.input_digest in upcoming.digests

    def _can_keep(self, job: PastJob, has_new_input: bool) -> bool:
        assert isinstance(self._command, RunScript)
        if job.status != "finished":
            return False
        if job.keep == "name" or (job.keep and not has_new_input):
            return True
        if job.input_digest is None:
            old = past.format_1_fingerprint(self._run.setup.lineage, self._command, self._layers)
            return job.fingerprint == old
        return job.fingerprint == self._fingerprint

    def _claim(self, claimed: PastJob | None) -> None:
        if claimed:
            history = self._run.tree.history
            claimed.claim = _claim_of(self._run, self._command)
            history.by_claim[claimed.claim] = claimed
            history.unsaved_claims.append(claimed)

    def _stop(self, repeated: PastJob, has_new_input: bool) -> None:
        tree, stage = self._run.tree, repeated.stage
        if tree.is_failing:
            return
        jobs = tree.history.jobs
        count = sum(p.had_effect and p.claim is None and p.stage == stage for p in jobs)
        what = "input" if has_new_input else "script or permissions"
        if repeated.input_digest is None:
            what = "script, input or permissions"
        if has_new_input:
            self._run.note(RetryStopped(self.name, stage))
        tree.fail(would_repeat(stage, count, f"the {what} of {self.name} changed"))


def _is_in_changed_item(run: LiveRun) -> bool:
    """Whether `run`, or a run above it, has taken the place of an item with another input."""
    if run.parent is None or not (start := run.parent.requests.get(run.setup.request or 0)):
        return False
    assert isinstance(start, StartChild)
    claimed = claimed_by(run.parent, start) if is_item(start.name) else None
    if claimed and claimed.input_digest not in (None, past.digest(start.input)):
        return True
    return _is_in_changed_item(run.parent)


def _key_of(run: LiveRun) -> str:
    """The `PastJob.run` of the past jobs that the jobs of `run` may claim."""
    if run.parent is None:
        return ""
    claimed = run.tree.history.by_claim.get(f"{run.parent.id}/#{run.setup.request}")
    return claimed.request if claimed else run.id


def _claim_of(run: LiveRun, command: Started) -> str:
    """A script's attempts share one claim. A child that is restarted makes a new one."""
    if isinstance(command, StartChild):
        return f"{run.id}/#{command.id}"
    return f"{run.id}/{without_attempt(command.name)}"
