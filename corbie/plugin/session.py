"""Carries one job's calls to the plugins, and masks what comes back from where a secret went."""

import contextlib
from collections.abc import Callable
from functools import partial

from corbie.core.errors import (
    CALL_ERRORS,
    BadInput,
    CallError,
    Denied,
    Failed,
    LimitExceeded,
    NotFound,
    Refusal,
)
from corbie.core.jsontext import quote
from corbie.core.values import HostObject, Value
from corbie.plugin.context import BRIEF_WAIT_S, Context
from corbie.plugin.declaring import Call, Exposed
from corbie.plugin.registry import BUNDLED, plugin_named

_FOR_EVER_S = 2**32  # Longer than any time limit.


class Session(Context):
    """A job's context, with the side that faces the sandbox.

    `call` and `invoke` raise only `CallError` and `JobStopped`.
    """

    def calls_of(self, plugin: str) -> dict[str, bool] | None:
        """Whether each of a plugin's calls overlaps, or None if there is no such plugin."""
        found = plugin_named(plugin)
        return {name: call.overlaps for name, call in found.calls.items()} if found else None

    def usage_of(self, plugin: str, call: str) -> str:
        found = plugin_named(plugin)
        return found.calls[call].usage(call) if found else call

    def call(self, plugin: str, call: str, args: list[Value]) -> Value:
        found = plugin_named(plugin)
        declared = found.calls.get(call) if found else None
        if declared is None:
            raise NotFound(f"there is no call {quote(f'{plugin}.{call}')}")
        if self.provenance:
            self.provenance.begin(plugin, args)
            if plugin not in BUNDLED:  # It may read without asking the guard, as a program does.
                self.provenance.uses_program(f"{plugin} plugin")
        return self._run(declared, args)

    def invoke(self, target: HostObject, member: str, args: list[Value] | None) -> Value:
        """Call a method of an object that a plugin returned or, with no `args`, read a property."""
        if self.provenance:
            self.provenance.begin(type(target).__module__, [target, args])
        if args is None and member in target.properties:
            return self._run(member, [], target)
        if args is not None and isinstance(target, Exposed) and member in target.calls:
            return self._run(target.calls[member], args, target)
        raise BadInput(f"the object has no member {quote(member)}")

    def start(
        self, perform: Callable[..., Value], plugin: str, call: str, args: list[Value]
    ) -> int:
        """Start an overlapping call, and give its ID. `perform` is `call`, or a wrapper of it."""
        if not (self.calls_of(plugin) or {}).get(call):
            raise NotFound(f"there is no overlapping call {quote(f'{plugin}.{call}')}")
        if not self._overlapping:
            from corbie.plugin.overlap import OverlappingCalls

            self._overlapping = OverlappingCalls(self)
        return self._overlapping.start(partial(perform, plugin, call, args), args)

    def cancel(self, id: int) -> None:
        if self._overlapping:
            self._overlapping.cancel(id)

    def wait(self, ms: float | None) -> int | None:
        """The ID of the next overlapping call to finish, or None once `ms` have elapsed."""
        seconds = _FOR_EVER_S if ms is None else ms / 1000
        if not (calls := self._overlapping):
            self.sleep(seconds)
            return None
        id = calls.next_finished(min(seconds, BRIEF_WAIT_S))
        if id is None and seconds > BRIEF_WAIT_S:
            with self._idle():
                return calls.next_finished(seconds - BRIEF_WAIT_S)
        return id

    def result(self, id: int) -> Value:
        """What the call that `wait` named gave or raised."""
        if not self._overlapping:
            raise NotFound("no call has been started")
        return self._overlapping.result(id)

    def suspend_call(self) -> Callable[[], None]:
        """Set the current call's state aside, and give the function that restores it."""
        borrowed_bytes, self._borrowed_bytes = self._borrowed_bytes, 0
        resume_provenance = self.provenance and self.provenance.suspend_call()

        def resume() -> None:
            self._borrowed_bytes = borrowed_bytes
            if resume_provenance:
                resume_provenance()

        return resume

    def mask(self, value: Value) -> Value:
        """The current call's result, less the secrets that it met. `Failed` if bytes hold one."""
        if not self.provenance or value is None or type(value) is bool:
            return value
        if not self.provenance.origin():
            return value
        masked = self.masker.value(value, self.provenance.remember)
        for part in masked.values() if type(masked) is dict else (masked,):
            if type(part) is str:
                self.provenance.remember(part)
        return masked

    def sync(self) -> None:
        """After `close`, flush the files that the job changed. Raises `Failed`."""
        if "unsynced" in vars(self):
            self.unsynced.sync()

    def close(self) -> None:
        """End the job's calls, and the programs and connections that plugins opened for it."""
        if self._overlapping:
            self._overlapping.close()
            self._overlapping = None
        while self._closers:
            with contextlib.suppress(Exception):  # One failure must not keep the rest open.
                self._closers.pop()()
        self._shared.clear()

    def _run(self, what: Call | str, args: list[Value], *target: HostObject) -> Value:
        try:
            if isinstance(what, str):
                return self.mask(getattr(target[0], what))
            return self.mask(what.run(self, args, *target))
        except CallError as error:
            raise CALL_ERRORS[error.code](self.mask(str(error))) from None
        except Denied as denied:
            refusal = denied.refusal
            refused, fix = map(self._masked_rule, (refusal.refused, refusal.fix))
            raise Denied(Refusal(refused, refusal.layer, fix)) from None
        except MemoryError:
            raise LimitExceeded("the job exceeded its memory limit in a plugin") from None
        except Exception as error:
            label = what if isinstance(what, str) else what.label
            raise Failed(
                self.mask(f"{label} failed: {str(error) or type(error).__name__}")
            ) from None
        finally:
            if self._borrowed_bytes:
                self.meter.release(self._borrowed_bytes)
                self._borrowed_bytes = 0
