"""The CBOR that crosses to and from one instance. The other end is in wasm/glue/.

Blobs, handles and host objects stay here, in a table. The guest holds only their numbers.
"""

import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any, NoReturn

import cbor2
import msgspec

from corbie.core.errors import CallError
from corbie.core.limits import NESTING_MAX
from corbie.core.values import Arguments, Blob, Handle, HostObject, SearchParams, Value
from corbie.sandbox.host import Meter, ScriptError

TAG_REFERENCE, TAG_ERROR, TAG_DEFERRED, TAG_SEARCH_PARAMS = 6, 7, 8, 9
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
        self._has_undefined = self._has_search_params = False
        self._converted: bytes | None = None  # The last message, if `Arguments` applies to it.
        self._table: list[Blob | Handle | HostObject] = []
        self._class_numbers: dict[type, int] = {}
        self._descriptions: dict[int, list[Value]] = {}
        self._decoders = _Decoders(
            {
                2: lambda digits, _: _natural(digits),
                3: lambda digits, _: ~_natural(digits),
                TAG_REFERENCE: lambda number, _: self.referent(number),
                TAG_SEARCH_PARAMS: self._search_params,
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
        """A value from the guest, which is not trusted. Raises `MalformedMessage`.

        A member of a map whose value is undefined is left out.
        """
        self._is_data, self._has_undefined, self._has_search_params = True, False, False
        try:
            value = self._load(message, self._decoders, None)
            # The quickest walk over it. With an order, it refuses a key that is not text.
            msgspec.json.encode(value, enc_hook=self._check_kind, order="deterministic")
            if self._has_undefined:
                _drop_undefined(value)
        except (cbor2.CBORError, TypeError, ValueError) as error:
            raise MalformedMessage(error) from None
        self._converted = message if self._has_undefined or self._has_search_params else None
        return value

    def arguments(self, args: list[Value]) -> list[Value]:
        """`args`, which end the last message, in the form that a recording needs."""
        if (message := self._converted) is None:
            return args

        def in_format_1() -> list[Value]:
            decoders = _Decoders({**self._decoders, TAG_SEARCH_PARAMS: lambda text, _: text})
            request: list[Value] = self._load(message, decoders, _with_nulls)
            return request[len(request) - len(args) :]

        return Arguments(args, in_format_1)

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

    @staticmethod
    def _load(message: bytes, decoders: _Decoders, map_hook: Any) -> Value:
        return cbor2.loads(
            message,
            semantic_decoders=decoders,
            object_hook=map_hook,
            max_depth=NESTING_MAX + 2,  # The message's own list, and a tag at the bottom.
            allow_indefinite=False,
        )

    def _search_params(self, text: object, _: bool) -> SearchParams:
        if type(text) is not str:
            raise ValueError("a URLSearchParams that is not text")
        self._is_data, self._has_search_params = False, True
        return SearchParams(text)

    def _check_kind(self, item: object) -> None:
        if item is cbor2.undefined:
            self._has_undefined = True
        elif isinstance(item, Handle | HostObject):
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


def _drop_undefined(value: Value) -> None:
    """Removes the undefined members of every map in `value`. Anywhere else it is an error."""
    undefined = cbor2.undefined
    pending: list[Value] = [[value]]
    while pending:
        parent = pending.pop()
        for item in parent.values() if type(parent) is dict else parent:
            if type(item) is dict:
                if undefined in item.values():
                    for key in [key for key, member in item.items() if member is undefined]:
                        del item[key]
                pending.append(item)
            elif type(item) is list:
                pending.append(item)
            elif item is undefined:
                raise ValueError("undefined is out of place")


def _with_nulls(members: dict[str, Value], _: bool) -> dict[str, Value]:
    return {key: None if item is cbor2.undefined else item for key, item in members.items()}


def _natural(digits: object) -> int:
    if type(digits) is not bytes or len(digits) > 1700:  # As in wasm/glue/encode.c.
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
