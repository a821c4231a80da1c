"""Carries one job's calls to the plugins, and masks what comes back from where a secret went."""

import contextlib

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
from corbie.plugin.context import Context
from corbie.plugin.declaring import Call, Exposed
from corbie.plugin.registry import BUNDLED, plugin_named


class Session(Context):
    """A job's context, with the side that faces the sandbox.

    `call` and `invoke` raise only `CallError` and `JobStopped`.
    """

    def calls_of(self, plugin: str) -> list[str] | None:
        """The names of a plugin's calls, or None if there is no such plugin."""
        found = plugin_named(plugin)
        return list(found.calls) if found else None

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
        """End the programs and close the connections that plugins opened for the job."""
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
