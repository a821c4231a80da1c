"""Evaluates batches of expressions, none of which can change what another sees.

A batch shares one instance, in which the scope and JavaScript's own objects are frozen and each
row is decoded afresh. An expression that fails there, as `input.list.sort()` does, is run again
alone in a fresh instance where nothing is frozen, and that result counts.
"""

import contextlib
import re

import cbor2

from corbie.core.encoding import pack
from corbie.core.errors import LimitExceeded
from corbie.core.limits import EXPRESSION_FUEL, EXPRESSION_MEMORY_BYTES, MIB
from corbie.core.values import Value
from corbie.sandbox import web
from corbie.sandbox.host import ExpressionError, Meter, ScriptError
from corbie.sandbox.instance import Instance, Thrown
from corbie.sandbox.wire import TAG_DEFERRED

__all__ = ["ExpressionError", "evaluate"]

_SHARED_COUNT_MIN = 12  # Freezing costs as much as this many fresh instances.
_MAY_CATCH = r"\b(catch|finally)\b"  # It could swallow the error that freezing causes.
_SMALL_COUNT_MAX = 32  # A list or map of more items is sent only if the expression reads it.
_SLICE_BYTES = 8 * MIB


def evaluate(
    sources: list[str],
    scope: dict[str, Value],
    rows: list[dict[str, Value]],
    now_ms: int,
    seed: int,
) -> list[list[Value]]:
    """For each row, the value of each source. Raises `ExpressionError` for the first that fails."""
    results: list[list[Value]] = []
    # The sources that are known to need an instance of their own.
    is_few = len(sources) * len(rows) < _SHARED_COUNT_MIN
    alone = {i for i, source in enumerate(sources) if is_few or re.search(_MAY_CATCH, source)}
    shared = None
    with contextlib.ExitStack() as closing:
        for row_index, row in enumerate(rows):
            results.append(values := [])
            for index, source in enumerate(sources):
                own_seed = hash((seed, row_index, index)) % 2**53
                task = (source, _named_in(source, row), own_seed)
                if index not in alone:
                    try:
                        if shared is None:
                            shared = closing.enter_context(_Evaluator(now_ms))
                            shared.set_scope(_named_in(" ".join(sources), scope), is_shared=True)
                        values.append(shared.perform("expression", *task))
                        continue
                    except Thrown:
                        alone.add(index)
                    except (LimitExceeded, ScriptError):
                        alone.add(index)
                        closing.close()
                        shared = None
                try:
                    values.append(_evaluate_alone(scope, now_ms, *task))
                except (Thrown, LimitExceeded, ScriptError) as error:
                    raise ExpressionError(str(error), row_index, index) from None
    return results


def _evaluate_alone(
    scope: dict[str, Value], now_ms: int, source: str, row: dict[str, Value], seed: int
) -> Value:
    names = _named_in(source, scope) | row
    try:
        return _evaluate_whole(names, now_ms, source, seed)
    except (Thrown, LimitExceeded) as error:
        # Encoding a large result can exceed the memory limit before it is seen to be too large.
        if isinstance(error, Thrown) and error.code != "too_large":
            raise
        if len(pack(names)) < _SLICE_BYTES:
            raise
        if (found := _evaluate_in_slices(names, now_ms, source, seed)) is None:
            raise
        return found


def _evaluate_in_slices(
    names: dict[str, Value], now_ms: int, source: str, seed: int
) -> list[Value] | None:
    """A list that is too large for one message, such as a large stage's filtered output.

    None if the result is no list, or outgrows the data that it read by more than the limit.
    """
    bytes_left = len(pack(names)) + EXPRESSION_MEMORY_BYTES
    with _Evaluator(now_ms) as guest:
        guest.set_scope(names, is_shared=False)
        keep = f"Array.isArray(globalThis.result = ({source}\n)) && globalThis.result.length"
        length = guest.perform("expression", keep, {}, seed)
        found: list[Value] = []
        count = 1
        while len(found) < length:
            take = "globalThis.result.slice(first, end)"
            try:
                row = {"first": len(found), "end": len(found) + count}
                part = guest.perform("expression", take, row, seed)
            except Thrown as thrown:
                if count == 1 or thrown.code != "too_large":
                    raise
                count = 1
                continue
            size = len(pack(part))
            if type(part) is not list or not part or (bytes_left := bytes_left - size) < 0:
                return None
            found += part
            count = max(1, min(2 * count, count * _SLICE_BYTES // size))
    return found or None


def _evaluate_whole(names: dict[str, Value], now_ms: int, source: str, seed: int) -> Value:
    """The cost follows what the expression reads, not the size of the scope."""
    with _Evaluator(now_ms) as lazy:
        lazy.set_scope(
            {name: lazy.lightened(item) for name, item in names.items()}, is_shared=False
        )
        try:
            return lazy.perform("expression", source, {}, seed)
        except LimitExceeded:
            if not lazy.has_fetched:
                raise
    # What it fetched was counted against it, and the limits are for what it uses beyond that.
    with _Evaluator(now_ms) as whole:
        whole.set_scope(names, is_shared=False)
        return whole.perform("expression", source, {}, seed)


class _Evaluator(Instance):
    def __init__(self, now_ms: int) -> None:
        super().__init__(Meter(None, None), self._answer_request, lambda: now_ms)
        self._deferred: list[Value] = []
        self.has_fetched = False

    def set_scope(self, scope: dict[str, Value], *, is_shared: bool) -> None:
        """The limits start once the scope is in."""
        self.perform("scope", scope, is_shared)
        self.meter.held_bytes = 0
        self.meter.memory = EXPRESSION_MEMORY_BYTES
        self.meter.fuel = EXPRESSION_FUEL

    def lightened(self, value: Value) -> Value:
        if type(value) is not dict or len(value) > _SMALL_COUNT_MAX:
            return value
        return {key: self._deferring(item) for key, item in value.items()}

    def _deferring(self, value: Value) -> Value:
        if type(value) in (list, dict) and len(value) > _SMALL_COUNT_MAX:
            self._deferred.append(value)
            return cbor2.CBORTag(TAG_DEFERRED, len(self._deferred) - 1)
        return self.lightened(value)

    def _answer_request(self, request: list[Value]) -> Value:
        match request:
            case ["deferred", int(number)] if 0 <= number < len(self._deferred):
                self.has_fetched = True
                return self._deferred[number]
        return web.answer(request)


def _named_in(source: str, names: dict[str, Value]) -> dict[str, Value]:
    """Those of `names` that `source` may read. A name can be spelt with escapes."""
    return {name: value for name, value in names.items() if name in source or "\\u" in source}
