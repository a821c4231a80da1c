"""Making equal values one object, so that a store keeps the value once for all items."""

from blake3 import blake3

from corbie.core.encoding import pack
from corbie.core.limits import SHARED_BYTES_MIN
from corbie.core.values import Value

# A shared value is looked for in the few small maps and lists that an expression puts around it.
_WRAPPER_LEVELS_MAX = 3
_WRAPPER_ENTRIES_MAX = 32


class Interner:
    """Remembers the large values in one batch of a worker's answers, and in the batch before."""

    def __init__(self) -> None:
        self._earlier: dict[bytes, Value] = {}
        self._current: dict[bytes, Value] = {}

    def next_batch(self) -> None:
        self._earlier, self._current = self._current, {}

    def intern(self, value: Value, levels_left: int = _WRAPPER_LEVELS_MAX) -> Value:
        """An equal value, whose large parts are objects seen before. `value` may be changed."""
        kind = type(value)
        if kind not in (dict, list, str) or len(packed := pack(value)) < SHARED_BYTES_MIN:
            return value
        digest = blake3(packed).digest()
        known = self._current.get(digest, self._earlier.get(digest))
        if known is None and kind is not str and levels_left and len(value) <= _WRAPPER_ENTRIES_MAX:
            for key in value if kind is dict else range(len(value)):
                value[key] = self.intern(value[key], levels_left - 1)
        return self._current.setdefault(digest, value if known is None else known)
