"""The CBOR that crosses to and from one instance. wasm/encode.c and decode.c are the other end.

Blobs, handles and host objects stay here, in a table. The guest holds only their numbers.
"""

import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any, NoReturn

import cbor2
import msgspec

from corbie.base.errors import CallError
from corbie.base.limits import NESTING_MAX
from corbie.base.values import Blob, Handle, HostObject, Value
from corbie.sandbox.host import Meter, ScriptError

TAG_REFERENCE, TAG_ERROR, TAG_DEFERRED = 6, 7, 8
_BLOB_CLASS, _HANDLE_CLASS = 0, 1
_REFERENCE_BYTES = 128  # About what the least object and its entry in the table take.
_REFERENCES_PER_CHARGE = 1024


class MalformedMessage(ScriptError):
    """Only a guest that has been subverted sends one."""

    def __init__(self, cause: object) -> None:
        super().__init__(f"the sandbox sent a malformed message: {str(cause)[:200]}")


class _Decoders(dict[int, Callable[[Any, bool], Value]]):
    """Refuses every tag but its own, so that cbor2 never reaches those it has built in."""

    def __missing__(self, tag: int) -> NoReturn:
        raise ValueError(f"tag {tag}")


class Wire:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._is_data = True
        self._table: list[Blob | Handle | HostObject] = []
        self._class_numbers: dict[type, int] = {}
        self._descriptions: dict[int, list[Value]] = {}
        self._decoders = _Decoders(
            {
                2: lambda digits, _: _natural(digits),
                3: lambda digits, _: ~_natural(digits),
                TAG_REFERENCE: lambda number, _: self.referent(number),
            }
        )

    def encode(self, value: Value) -> bytes:
        if _is_run(value):  # One reference then stands for the whole list.
            parts = [self._class_of(value[0]), self._add(value), len(value)]
            return cbor2.dumps(cbor2.CBORTag(TAG_REFERENCE, parts))
        try:
            return cbor2.dumps(value, default=self._encode_reference)
        except UnicodeEncodeError:
            return cbor2.dumps(_well_formed(value), default=self._encode_reference)

    def encode_error(self, error: CallError) -> bytes:
        return self.encode(cbor2.CBORTag(TAG_ERROR, [error.code, _well_formed(str(error))]))

    def decode(self, message: bytes) -> Value:
        """A value from the guest, which is not trusted. Raises `MalformedMessage`."""
        try:
            value = cbor2.loads(
                message,
                semantic_decoders=self._decoders,
                max_depth=NESTING_MAX + 2,  # The message's own list, and a tag at the bottom.
                allow_indefinite=False,
            )
            self._is_data = True
            # The quickest walk over it. With an order, it refuses a key that is not text.
            msgspec.json.encode(value, enc_hook=self._check_kind, order="deterministic")
        except (cbor2.CBORError, TypeError, ValueError) as error:
            raise MalformedMessage(error) from None
        return value

    def require_data(self) -> None:
        """Raises `MalformedMessage` if the last message held a handle or a host object."""
        if not self._is_data:
            raise MalformedMessage("a reference is out of place")

    def referent(self, number: object) -> Blob | Handle | HostObject:
        if type(number) is not int or not 0 <= number < len(self._table):
            raise MalformedMessage("an unknown reference")
        return self._table[number]

    def run_from(self, number: int, count: int) -> Iterator[Any]:
        """Up to `count` objects from a known one on, while they are of its class."""
        kind = type(self._table[number])
        return takewhile(lambda found: type(found) is kind, self._table[number : number + count])

    def description(self, class_number: int) -> list[Value]:
        if class_number not in self._descriptions:
            raise MalformedMessage("an unknown class")
        return self._descriptions[class_number]

    def close(self) -> None:
        """Frees what the guest held now, not at some later collection of cycles."""
        self._table.clear()
        self._decoders.clear()

    def _check_kind(self, item: object) -> None:
        if isinstance(item, Handle | HostObject):
            self._is_data = False
        elif type(item) is not Blob:
            raise TypeError(f"a {type(item).__name__} is out of place")

    def _encode_reference(self, encoder: cbor2.CBOREncoder, value: object) -> None:
        number = len(self._table)
        parts: list[Value]
        if isinstance(value, HostObject):
            parts = [self._class_of(value), number]
        elif isinstance(value, Blob):
            parts = [_BLOB_CLASS, number, value.type, value.size]
        elif isinstance(value, Handle):
            parts = [_HANDLE_CLASS, number, value.names]
        else:
            raise TypeError(f"a {type(value).__name__} cannot be given to a script")
        self._add([value])
        encoder.encode_semantic(TAG_REFERENCE, parts)

    def _add(self, referents: list[Value]) -> int:
        """Put them in the table, and give the number of the first."""
        first = len(self._table)
        self._table += referents
        if due := len(self._table) // _REFERENCES_PER_CHARGE - first // _REFERENCES_PER_CHARGE:
            self._meter.hold(due * _REFERENCES_PER_CHARGE * _REFERENCE_BYTES)
        return first

    def _class_of(self, value: HostObject) -> int:
        return self._class_numbers.get(type(value)) or self._add_class(value)

    def _add_class(self, first: HostObject) -> int:
        number = self._class_numbers[type(first)] = _HANDLE_CLASS + 1 + len(self._class_numbers)
        parts = [first.properties, first.methods, first.is_data, first.is_iterator]
        self._descriptions[number] = parts
        return number


def _is_run(value: Value) -> bool:
    is_objects = type(value) is list and bool(value) and isinstance(value[0], HostObject)
    return is_objects and len(set(map(type, value))) == 1


def _natural(digits: object) -> int:
    if type(digits) is not bytes or len(digits) > 1700:  # As in wasm/encode.c.
        raise ValueError("a bad bignum")
    return int.from_bytes(digits)


def _well_formed(value: Value) -> Value:
    """With U+FFFD for each lone surrogate, such as a file's name can hold."""
    if isinstance(value, str):
        return re.sub("[\ud800-\udfff]", "\ufffd", value)
    if isinstance(value, list | tuple):
        return [_well_formed(item) for item in value]
    if isinstance(value, dict):
        return {_well_formed(key): _well_formed(item) for key, item in value.items()}
    return value
