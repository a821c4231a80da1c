"""Starting jobs within a run's limits, naming them and restarting them."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from corbie.core.limits import BLOB_SCRIPT_BYTES_MAX, JOB_TIMEOUT_MS_DEFAULT
from corbie.core.units import format_size, parse_duration
from corbie.core.values import Blob, Value
from corbie.definitions.model import Expression, JobBlock, Template, Text
from corbie.formats.places import kind_of
from corbie.jobs.model import Outcome
from corbie.machines import entries
from corbie.machines.cells import OpenRequest, Owner, Restarts, Signal, Tally
from corbie.machines.emits import forget_job
from corbie.machines.exceptions import run_error
from corbie.machines.messages import RunScript, SetTimer, StartChild
from corbie.machines.requests import Inbox, Requests
from corbie.machines.state import State
from corbie.machines.templates import as_text, expressions_in
from corbie.permissions.rules import Piece, fill_rule


class _CannotStart(Exception):
    """The job fails before it starts, and is not restarted."""


def job_templates(block: JobBlock) -> list[Template]:
    """What must be evaluated before `JobLauncher.start`. The first is the job's input."""
    return [block.input, block.script, block.timeout, *expressions_in(block.allow)]


def duration_of(written: int | Expression | Text | None, value: Value) -> int | None:
    """Milliseconds for a `timeout` field whose template gave `value`."""
    if written is None or isinstance(written, int):
        return written
    try:
        return parse_duration(value if isinstance(value, str) else as_text(value) or "null")
    except ValueError as error:
        raise run_error(f"{expressions_in(written)[0].place}: {error}") from None


class JobLauncher:
    """Starts and restarts a run's jobs. Each ends in one signal, after all of its attempts."""

    def __init__(
        self, state: State, requests: Requests, inbox: Inbox, jobs_max: int | None, now_ms: int
    ) -> None:
        self._state = state
        self._tally: Tally = state.get("tally")
        self._requests = requests
        self._inbox = inbox
        self._jobs_max = jobs_max
        self._now_ms = now_ms

    def next_serial(self, name: str) -> int:
        """The number after `#`, for a name that a machine may use again."""
        serial: int = (self._state.get(f"count:{name}") or 0) + 1
        self._state.put(f"count:{name}", serial)
        return serial

    def start(
        self,
        block: JobBlock,
        owner: Owner,
        values: Iterator[Value],
        serial: int = 1,
        *,
        is_counted: bool = True,
    ) -> None:
        """Start a job, taking from `values` those of its `job_templates`."""
        name = _job_name(owner, serial)
        try:
            request = self._request(block, owner, name, values)
            if is_counted:
                self._count_job()
        except _CannotStart as cause:
            self.fail_unstarted(owner, str(cause), serial)
            return
        restarts = None
        if policy := block.restart:
            restarts = Restarts(
                policy=policy, serial=serial, started_ms=self._now_ms, delay_ms=policy.delay_ms
            )
        self._requests.open(OpenRequest(request, owner, restarts))

    def start_helper(self, block: JobBlock, owner: Owner, input: Value) -> None:
        """Start a built-in script, whose block holds no expression but in its `input`."""
        request = self._request(block, owner, owner.name, iter([input, block.script, None]))
        assert isinstance(request, RunScript)
        self._requests.open(OpenRequest(replace(request, is_helper=True), owner))

    def fail_unstarted(self, owner: Owner, error: str, serial: int = 1) -> None:
        self._requests.give(entries.JobUnstarted(job=_job_name(owner, serial), error=error))
        self._inbox.add(Signal("unstarted", owner, value=Outcome("error", error=error)))

    def stop(self, opened: OpenRequest, error: str) -> None:
        """Fail a job that is running, with no restart."""
        assert opened.owner and isinstance(opened.request, RunScript)
        self._requests.give(entries.JobDiverged(job=opened.request.name, error=error))
        self._requests.cancel(opened.request.id)
        self._inbox.add(Signal("ended", opened.owner, value=Outcome("error", error=error)))

    def attempt_ended(
        self, opened: OpenRequest, outcome: Outcome, on_first_backoff: Callable[[Owner], None]
    ) -> None:
        assert opened.owner and isinstance(opened.request, (RunScript, StartChild))
        restarts = opened.restarts
        will_restart = restarts is not None and self._take_restart(restarts, outcome)
        if outcome.status == "ok" or not will_restart:
            forget_job(self._state, opened)
        if restarts is None or not will_restart:
            self._inbox.add(Signal("ended", opened.owner, value=outcome))
            return
        if restarts.attempt == restarts.serial == 1:
            on_first_backoff(opened.owner)
        policy = restarts.policy
        if self._now_ms - restarts.started_ms >= 2 * policy.delay_ms_max:
            restarts.delay_ms = policy.delay_ms
        self._requests.give(entries.JobRestart(job=opened.request.name, delay_ms=restarts.delay_ms))
        timer = SetTimer(self._requests.new_id(), self._now_ms + restarts.delay_ms)
        restarts.delay_ms = min(2 * restarts.delay_ms, policy.delay_ms_max)
        restarts.succeeded = outcome.status == "ok"
        self._requests.open(OpenRequest(timer, opened.owner, restarts, opened.request))

    def restart(self, timer: OpenRequest) -> None:
        """Start the next attempt of a job whose backoff timer has fired."""
        owner, restarts, request = timer.owner, timer.restarts, timer.ended_attempt
        assert owner and restarts and request
        restarts.started_ms = self._now_ms
        restarts.attempt += 1
        if restarts.succeeded:
            restarts.attempt = 1
            restarts.serial += 1
            self._state.put(f"count:{owner.name}", restarts.serial)
            try:
                self._count_job()
            except _CannotStart as cause:
                self.fail_unstarted(owner, str(cause), restarts.serial)
                return
        name = _job_name(owner, restarts.serial)
        if isinstance(request, RunScript):
            request = replace(request, attempt=restarts.attempt, request=self._request_key(name))
        if restarts.attempt > 1:
            name += f"@{restarts.attempt}"
        request = replace(request, id=self._requests.new_id(), name=name)
        self._requests.open(OpenRequest(request, owner, restarts))

    def _take_restart(self, restarts: Restarts, outcome: Outcome) -> bool:
        """Whether the policy restarts after `outcome`. If so, the restart is counted."""
        policy = restarts.policy
        if outcome.status in ("denied", "cancelled"):
            return False
        if outcome.status == "ok" and policy.after != "always":
            return False
        if policy.window_ms is None:
            restarts.count += 1
        else:
            since_ms = self._now_ms - policy.window_ms
            restarts.recent_ms = [*(ms for ms in restarts.recent_ms if ms > since_ms), self._now_ms]
            restarts.count = len(restarts.recent_ms)
        return policy.limit is None or restarts.count <= policy.limit

    def _request(
        self, block: JobBlock, owner: Owner, name: str, values: Iterator[Value]
    ) -> RunScript | StartChild:
        input, script = next(values), next(values)
        timeout_ms = duration_of(block.timeout, next(values))
        allow = _fill_entries(block.allow, values) if block.allow else []
        if block.machine is not None:
            if (depth_left := self._state.get("facts").depth_left) <= 0:
                raise _CannotStart("a child run here would exceed the top run's limits.depth")
            return StartChild(
                id=self._requests.new_id(),
                name=name,
                node=owner.node,
                machine=block.machine,
                input=input,
                allow=None if block.allow is None else allow,
                deny=block.deny,
                timeout_ms=timeout_ms,
                depth_left=depth_left - 1,
            )
        if isinstance(block.script, Expression):
            _check_script(block.script, script)
        return RunScript(
            id=self._requests.new_id(),
            name=name,
            node=owner.node,
            place=block.place,
            attempt=1,
            request=self._request_key(name),
            script=script,
            files=block.files,
            input=input,
            allow=allow,
            deny=block.deny,
            timeout_ms=JOB_TIMEOUT_MS_DEFAULT if timeout_ms is None else timeout_ms,
            memory=block.memory,
            fuel=block.fuel,
            tags=block.tags,
        )

    def _request_key(self, name: str) -> str:
        return f"{self._state.get('facts').id}/{name}"

    def _count_job(self) -> None:
        if self._jobs_max is not None and self._tally.jobs >= self._jobs_max:
            raise _CannotStart(f"the run has reached its limits.jobs of {self._jobs_max}")
        self._tally.jobs += 1


def _job_name(owner: Owner, serial: int) -> str:
    return owner.name if serial == 1 else f"{owner.name}#{serial}"


def _fill_entries(written: list[str | Text], values: Iterator[Value]) -> list[str]:
    # Every value is taken before any is judged, because the next job's follow in `values`.
    filled = [
        entry
        if isinstance(entry, str)
        else [piece if isinstance(piece, str) else Piece(next(values)) for piece in entry.pieces]
        for entry in written
    ]
    texts = []
    for entry, pieces in zip(written, filled, strict=True):
        try:
            texts.append(pieces if isinstance(pieces, str) else fill_rule(pieces))
        except ValueError as error:
            raise _CannotStart(_with_sources(str(error), entry)) from None
    return texts


def _with_sources(error: str, entry: Template) -> str:
    """`fill_rule` knows only the values, so it shows each expression as `${...}`."""
    for found in expressions_in(entry):
        error = error.replace("${...}", f"${{{found.source}}}", 1)
    return f"{found.place}: {error}"


def _check_script(written: Expression, script: Value) -> None:
    if not isinstance(script, Blob):
        raise run_error(
            f"{written.place}: ${{{written.source}}} must give a blob that holds a script, "
            f"not {kind_of(script)}"
        )
    if script.size > BLOB_SCRIPT_BYTES_MAX:
        raise _CannotStart(f"the script is larger than {format_size(BLOB_SCRIPT_BYTES_MAX)}")
