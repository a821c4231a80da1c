"""Records a job's calls, waits and clock readings on a `Tape`, or answers them from one.

The recorder and the player both stand between the sandbox and the plugins' session.
"""

import time
from collections import deque
from collections.abc import Callable
from typing import Literal

from blake3 import blake3
from msgspec.structs import replace

from corbie.core.encoding import Stored, pack, unpack
from corbie.core.errors import CALL_ERRORS, CallError, Denied, JobStopped, LimitExceeded
from corbie.core.jsontext import write_json
from corbie.core.values import Arguments, Handle, HostObject, Value
from corbie.jobs.tape import CUT, Tape, TapedCall, TapedClock, TapedHandle, TapedObject, TapedWait

_SHOWN_CHARACTERS_MAX = 160
# After this many unrecorded waits, a script's timers are taken to lead to no recorded call.
_WAITS_IN_VAIN_MAX = 10_000
_UNNAMED = TapedCall(digest=b"", shown="")  # For the end of a call that was named at its start.


class ReplayDiverged(JobStopped):
    """A replayed job makes a call that was not recorded, or reaches the recorded timeout."""

    def __init__(self, status: Literal["differs", "timeout"], message: str | None) -> None:
        super().__init__(message)
        self.status = status


class _HandleNumbering:
    """Numbers handles and objects in the order in which the script got them."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}
        self._numbered: list[Handle | HostObject] = []
        self._readings = 0
        self._start_s = time.monotonic()

    def _elapsed_ms(self) -> int:
        return int((time.monotonic() - self._start_s) * 1000)

    def _number(self, given: Handle | HostObject) -> None:
        self._numbers[id(given)] = len(self._numbered)
        self._numbered.append(given)

    def _request(
        self, target: str | HostObject, member: str, args: Value, is_start: bool = False
    ) -> TapedCall:
        name = f"{target}.{member}" if isinstance(target, str) else f".{member}"
        request = [target, member, args, "start"] if is_start else [target, member, args]
        plain = _mapped(request, lambda given: ("#", self._numbers[id(given)]))
        shown = _mapped(
            args or [], lambda given: f"<{'secret' if isinstance(given, Handle) else 'object'}>"
        )
        text = name if args is None else f"{name}({write_json(shown)[1:-1]})"
        if len(text) > _SHOWN_CHARACTERS_MAX:
            text = text[:_SHOWN_CHARACTERS_MAX] + CUT
        return TapedCall(digest=blake3(pack(plain)).digest(16), shown=text)


class TapeRecorder(_HandleNumbering):
    def __init__(self, send: Callable[[bytes], None]) -> None:
        super().__init__()
        self._send = send
        self._now_ms = 0.0

    def through(self, call: Callable[..., Value], is_start: bool = False) -> Callable[..., Value]:
        """`Host.call`, `Host.invoke` or `Host.start`, recorded."""

        def recorded(target: str | HostObject, member: str, args: Value) -> Value:
            taped = self._request(target, member, args, is_start)
            try:
                reply = call(target, member, args)
            except (CallError, JobStopped) as error:
                self._record(_failed(taped, error))
                raise
            self._record(replace(taped, reply=_mapped(reply, self._describe)))
            return reply

        return recorded

    def wait(self, wait: Callable[[float | None], int | None], ms: float | None) -> int | None:
        """`Host.wait`, recorded. If a call has finished, it is `result` that records the wait."""
        try:
            id = wait(ms)
        except JobStopped as error:
            self._record_wait(_failed(_UNNAMED, error))
            raise
        if id is None:
            self._record_wait()
            self._now_ms = 0  # A replay moves its own clock on, so tape the next reading.
        return id

    def result(self, result: Callable[[int], Value], id: int) -> Value:
        """`Host.result`, recorded."""
        try:
            reply = result(id)
        except CallError as error:
            self._record_wait(_failed(_UNNAMED, error), id)
            raise
        self._record_wait(replace(_UNNAMED, reply=_mapped(reply, self._describe)), id)
        return reply

    def _record(self, taped: TapedCall) -> None:
        self._send(pack(replace(taped, at_ms=self._elapsed_ms())))

    def _record_wait(self, ending: TapedCall | None = None, id: int | None = None) -> None:
        self._send(pack(TapedWait(self._elapsed_ms(), ending, id)))

    def now_ms(self) -> float:
        now_ms = float(time.time_ns() // 1_000_000)  # Whole, so that a busy loop tapes little.
        if now_ms != self._now_ms:
            self._send(pack(TapedClock(self._readings, now_ms)))
        self._now_ms = now_ms
        self._readings += 1
        return now_ms

    def _describe(self, given: Handle | HostObject) -> Stored:
        self._number(given)
        if isinstance(given, Handle):
            return TapedHandle(list(given.names))
        return TapedObject(
            list(given.properties), list(given.methods), given.is_data, given.is_iterator
        )


class TapePlayer(_HandleNumbering):
    """The calls, and the order in which they end, must be as recorded. The timers need not be."""

    def __init__(self, tape: Tape, sleep: Callable[[float], None]) -> None:
        super().__init__()
        entries = list(map(unpack, tape.entries))
        self._steps = deque(e for e in entries if isinstance(e, TapedCall | TapedWait))
        self._clock = {e.reading: e.now_ms for e in entries if isinstance(e, TapedClock)}
        self._now_ms = self._clock.get(0, 0.0)
        self._ending = tape.ending
        self._is_paced = tape.is_paced
        self._sleep = sleep
        self._played = self._waits_in_vain = 0
        self._in_flight: dict[int, str] = {}  # How each overlapping call is shown, by its ID.
        self._finished = _UNNAMED
        self._classes: dict[bytes, type[HostObject]] = {}

    def play(
        self, target: str | HostObject, member: str, args: Value, is_start: bool = False
    ) -> Value:
        """Stands for `Host.call`, `Host.invoke` and `Host.start`."""
        asked = self._request(target, member, args, is_start)
        self._played += 1
        this = f"call {self._played} is {asked.shown}"
        if (taped := self._next_past_timers()) is None:
            self._play_the_ending()
            raise ReplayDiverged("differs", f"{this}, but there was none")
        if isinstance(taped, TapedWait):
            raise ReplayDiverged("differs", f"{this}, but it waited for {self._awaited(taped)}")
        if taped.digest != asked.digest and not self._matches_format_1(taped, target, member, args):
            was = "differs further on" if taped.shown == asked.shown else f"was {taped.shown}"
            raise ReplayDiverged("differs", f"{this}, but {was}")
        self._advance()
        reply = self._reply(taped)
        if is_start:
            self._in_flight[reply] = taped.shown
        return reply

    def cancel(self, id: int) -> None:
        self._in_flight.pop(id, None)

    def wait(self, ms: float | None) -> int | None:
        """Stands for `Host.wait`. The clock moves on without any real wait, unless it is paced."""
        step = self._next_past_timers() if ms is None else self._steps[0] if self._steps else None
        if step is None:
            self._play_the_ending()
        elif isinstance(step, TapedWait):
            self._advance()
            if step.ending and step.id is None:
                self._reply(step.ending)
            if step.ending and step.id not in self._in_flight:
                raise ReplayDiverged("differs", "it aborts a call that ran to its end")
            if step.ending and step.id:
                del self._in_flight[step.id]
                self._finished = step.ending
                return step.id
        self._waits_in_vain += 1
        if ms is None or (self._in_flight and self._waits_in_vain > _WAITS_IN_VAIN_MAX):
            awaited = next(iter(self._in_flight.values()), "a call")
            was = (
                f"made call {self._played + 1}, {step.shown}"
                if isinstance(step, TapedCall)
                else "ended"
            )
            raise ReplayDiverged("differs", f"it waits for {awaited}, but it {was} first")
        self._now_ms += ms
        return None

    def result(self, id: int) -> Value:
        return self._reply(self._finished)

    def now_ms(self) -> float:
        self._now_ms = self._clock.get(self._readings, self._now_ms)
        self._readings += 1
        return self._now_ms

    def finish(self) -> None:
        """The script has returned."""
        if isinstance(step := self._next_past_timers(), TapedWait):
            raise ReplayDiverged("differs", f"it ends without waiting for {self._awaited(step)}")
        if step:
            raise ReplayDiverged(
                "differs", f"it ends without call {self._played + 1}, which was {step.shown}"
            )

    def _next_past_timers(self) -> TapedCall | TapedWait | None:
        steps = self._steps
        while steps and isinstance(steps[0], TapedWait) and not steps[0].ending:
            steps.popleft()
        return steps[0] if steps else None

    def _advance(self) -> None:
        step, self._waits_in_vain = self._steps.popleft(), 0
        if self._is_paced:
            self._sleep(max(step.at_ms - self._elapsed_ms(), 0) / 1000)

    def _awaited(self, step: TapedWait) -> str:
        return self._in_flight.get(step.id or 0, "a call")

    def _reply(self, taped: TapedCall) -> Value:
        if taped.refusal:
            raise Denied(taped.refusal)
        if taped.error is not None:
            raise CALL_ERRORS.get(taped.code or "", LimitExceeded)(taped.error)
        return _mapped(taped.reply, self._stand_in)

    def _matches_format_1(
        self, taped: TapedCall, target: str | HostObject, member: str, args: Value
    ) -> bool:
        """Whether `taped` is this call, with its arguments digested as format 1 had them."""
        if not isinstance(args, Arguments):
            return False
        return taped.digest == self._request(target, member, args.in_format_1()).digest

    def _play_the_ending(self) -> None:
        """The tape has run out. Returns only if the recorded job ended by itself."""
        if self._ending.status == "timeout":
            raise ReplayDiverged("timeout", self._ending.error)
        while self._ending.status == "cancelled":  # Wait to be cancelled, as the recorded job was.
            self._sleep(60)

    def _stand_in(self, taped: TapedHandle | TapedObject) -> Handle | HostObject:
        given: Handle | HostObject
        if isinstance(taped, TapedHandle):
            given = Handle()
            given.names = tuple(taped.names)
        else:
            if (key := pack(taped)) not in self._classes:
                members = {name: getattr(taped, name) for name in taped.__struct_fields__}
                self._classes[key] = type("StandIn", (HostObject,), members)
            given = self._classes[key]()
        self._number(given)
        return given


def _failed(taped: TapedCall, error: BaseException) -> TapedCall:
    code, refusal = getattr(error, "code", None), getattr(error, "refusal", None)
    return replace(taped, error=str(error), code=code, refusal=refusal)


def _mapped(value: Value, change: Callable[[Value], Value]) -> Value:
    """A copy with `change` applied to every handle and object, real or taped."""
    if isinstance(value, list | tuple):
        return [_mapped(item, change) for item in value]
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    if isinstance(value, Handle | HostObject | TapedHandle | TapedObject):
        return change(value)
    return value
