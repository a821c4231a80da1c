"""Records a job's calls and clock readings on a `Tape`, or answers them from one.

The recorder and the player both stand between the sandbox and the plugins' session.
"""

import time
from collections.abc import Callable
from typing import Literal

from blake3 import blake3
from msgspec.structs import replace

from corbie.core.encoding import Stored, pack, unpack
from corbie.core.errors import CALL_ERRORS, CallError, Denied, JobStopped, LimitExceeded
from corbie.core.jsontext import write_json
from corbie.core.values import Arguments, Handle, HostObject, Value
from corbie.jobs.tape import CUT, Tape, TapedCall, TapedClock, TapedHandle, TapedObject

_SHOWN_CHARACTERS_MAX = 160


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

    def _request(self, target: str | HostObject, member: str, args: Value) -> TapedCall:
        name = f"{target}.{member}" if isinstance(target, str) else f".{member}"
        plain = _mapped([target, member, args], lambda given: ("#", self._numbers[id(given)]))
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

    def through(self, call: Callable[..., Value]) -> Callable[..., Value]:
        """`Host.call` or `Host.invoke`, recorded."""

        def recorded(target: str | HostObject, member: str, args: Value) -> Value:
            taped = self._request(target, member, args)
            try:
                reply = call(target, member, args)
            except (CallError, JobStopped) as error:
                code, refusal = getattr(error, "code", None), getattr(error, "refusal", None)
                self._record(replace(taped, error=str(error), code=code, refusal=refusal))
                raise
            self._record(replace(taped, reply=_mapped(reply, self._describe)))
            return reply

        return recorded

    def _record(self, taped: TapedCall) -> None:
        self._send(pack(replace(taped, at_ms=self._elapsed_ms())))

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
    def __init__(self, tape: Tape) -> None:
        super().__init__()
        entries = list(map(unpack, tape.entries))
        self._calls = [entry for entry in entries if isinstance(entry, TapedCall)]
        self._clock = {e.reading: e.now_ms for e in entries if isinstance(e, TapedClock)}
        self._now_ms = self._clock.get(0, 0.0)
        self._ending = tape.ending
        self._is_paced = tape.is_paced
        self._played = 0
        self._classes: dict[bytes, type[HostObject]] = {}

    def play(self, target: str | HostObject, member: str, args: Value) -> Value:
        """Stands for both `Host.call` and `Host.invoke`."""
        asked = self._request(target, member, args)
        if self._played == len(self._calls):
            self._play_past_the_end(asked)
        taped = self._calls[self._played]
        self._played += 1
        if taped.digest != asked.digest and not self._matches_format_1(taped, target, member, args):
            was = "differs further on" if taped.shown == asked.shown else f"was {taped.shown}"
            raise ReplayDiverged("differs", f"call {self._played} is {asked.shown}, but {was}")
        if self._is_paced:
            time.sleep(max(taped.at_ms - self._elapsed_ms(), 0) / 1000)
        if taped.refusal:
            raise Denied(taped.refusal)
        if taped.error is not None:
            raise CALL_ERRORS.get(taped.code or "", LimitExceeded)(taped.error)
        return _mapped(taped.reply, self._stand_in)

    def now_ms(self) -> float:
        self._now_ms = self._clock.get(self._readings, self._now_ms)
        self._readings += 1
        return self._now_ms

    def finish(self) -> None:
        """The script has returned."""
        if self._played < len(self._calls):
            missed = self._calls[self._played].shown
            raise ReplayDiverged(
                "differs", f"it ends without call {self._played + 1}, which was {missed}"
            )

    def _matches_format_1(
        self, taped: TapedCall, target: str | HostObject, member: str, args: Value
    ) -> bool:
        """Whether `taped` is this call, with its arguments digested as format 1 had them."""
        if not isinstance(args, Arguments):
            return False
        return taped.digest == self._request(target, member, args.in_format_1()).digest

    def _play_past_the_end(self, asked: TapedCall) -> None:
        if self._ending.status == "timeout":
            raise ReplayDiverged("timeout", self._ending.error)
        while self._ending.status == "cancelled":  # Wait to be cancelled, as the recorded job was.
            time.sleep(60)
        raise ReplayDiverged(
            "differs", f"call {self._played + 1} is {asked.shown}, but there was none"
        )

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


def _mapped(value: Value, change: Callable[[Value], Value]) -> Value:
    """A copy with `change` applied to every handle and object, real or taped."""
    if isinstance(value, list | tuple):
        return [_mapped(item, change) for item in value]
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    if isinstance(value, Handle | HostObject | TapedHandle | TapedObject):
        return change(value)
    return value
