"""ICU's C API, in the libraries that `icu4py` ships. Its own classes give no parts or collation."""

import codecs
import ctypes
from collections.abc import Callable, Iterator
from ctypes import byref, c_char_p, c_double, c_int8, c_int32, c_void_p
from functools import cache
from typing import Any

import icu4py
import icu4py.messageformat

from corbie.sandbox.intl.options import IntlError

Field = tuple[int, int, int]
"""ICU's number for a kind of field, and where the field starts and ends in UTF-16."""

# A look-up in the extension module also searches the libraries that it is linked with.
_LIBRARY = ctypes.PyDLL(icu4py.messageformat.__file__)
_SUFFIX = "_" + icu4py.icu_version.partition(".")[0]
_BUFFER_OVERFLOW = 15
_FIRST_CAPACITY = 128
_SmallBuffer = ctypes.c_char * (2 * _FIRST_CAPACITY)


class IcuObject:
    """An object of ICU's, which is closed when Python drops it."""

    def __init__(self, address: int, close: str) -> None:
        self._as_parameter_ = c_void_p(address)
        self._close = function(close, None)

    def __del__(self) -> None:
        self._close(self._as_parameter_)


@cache
def function(name: str, result: Any = c_int32) -> Callable[..., Any]:
    found = _LIBRARY[name + _SUFFIX]
    found.restype = result
    return found


def call(name: str, *args: object, result: Any = c_int32) -> Any:
    """Call a function whose last argument is a status."""
    status = c_int32()
    value = function(name, result)(*args, byref(status))
    if status.value > 0:
        raise _error(status)
    return value


def _error(status: c_int32) -> IntlError:
    name = function("u_errorName", c_char_p)(status).decode()
    return IntlError(f"this value, locale or set of options is not supported ({name})")


def new(name: str, *args: object, close: str = "") -> IcuObject:
    return IcuObject(call(name, *args, result=c_void_p), close or f"{name.partition('_')[0]}_close")


def utf16(text: str) -> tuple[bytes, int]:
    """Text as ICU takes it: a pointer and a length."""
    encoded = codecs.utf_16_le_encode(text, "surrogatepass")[0]
    return encoded, len(encoded) // 2


def decoded(encoded: bytes) -> str:
    return codecs.utf_16_le_decode(encoded, "surrogatepass", True)[0]


def _filled(name: str, before: tuple[object, ...], after: tuple[object, ...], width: int) -> bytes:
    buffer, capacity = _SmallBuffer(), _FIRST_CAPACITY
    while True:
        status = c_int32()
        length = function(name)(*before, buffer, capacity, *after, byref(status))
        if status.value <= 0:
            return bytes(buffer)[: length * width]
        if status.value != _BUFFER_OVERFLOW or length <= capacity:
            raise _error(status)
        buffer, capacity = ctypes.create_string_buffer(length * width), length


def text(name: str, *before: object, after: tuple[object, ...] = ()) -> str:
    """What a function writes in a buffer, which comes between `before` and `after`."""
    return decoded(_filled(name, before, after, 2))


def identifier(name: str, *before: object, after: tuple[object, ...] = ()) -> str:
    """As `text`, for a function that writes ASCII."""
    return _filled(name, before, after, 1).decode()


def names(name: str, *args: object) -> list[str]:
    """The items of the enumeration that a function opens."""
    items = new(name, *args, close="uenum_close")
    found = iter(lambda: call("uenum_next", items, None, result=c_char_p), None)
    return [item.decode() for item in found]


def resource(package: bytes | None, bundle: str, *path: str) -> IcuObject | None:
    """An item of ICU's data, or None if there is none."""
    try:
        found = new("ures_openDirect", package, bundle.encode())
        for key in path:
            found = new("ures_getByKey", found, key.encode(), None)
    except IntlError:
        return None
    return found


def string_at(name: str, holder: object) -> str:
    """The text that a function points to inside `holder`."""
    length = c_int32()
    address = call(name, holder, byref(length), result=c_void_p)
    return decoded(ctypes.string_at(address, 2 * length.value))


class Formatted(IcuObject):
    """Where a formatter writes its text and fields. `family` starts the names of its functions."""

    def __init__(self, family: str) -> None:
        super().__init__(call(f"{family}_openResult", result=c_void_p), f"{family}_closeResult")
        self._family = family

    def _value(self) -> c_void_p:
        return c_void_p(call(f"{self._family}_resultAsValue", self, result=c_void_p))

    def text(self) -> str:
        return string_at("ufmtval_getString", self._value())

    def fields(self, category: int) -> Iterator[Field]:
        position, start, end, value = new("ucfpos_open"), c_int32(), c_int32(), self._value()
        call("ucfpos_constrainCategory", position, category)
        while call("ufmtval_nextPosition", value, position, result=c_int8):
            call("ucfpos_getIndexes", position, byref(start), byref(end))
            yield call("ucfpos_getField", position), start.value, end.value


def parts(whole: str, spans: list[tuple[str, int, int]]) -> list[dict[str, str]]:
    """Cut text into typed parts. The innermost span wins, and the rest is `literal`."""
    encoded, length = utf16(whole)
    owners = [("literal", 0, length)] * length
    for span in sorted(spans, key=lambda span: span[1] - span[2]):
        owners[span[1] : span[2]] = [span] * (span[2] - span[1])
    starts = [at for at in range(length) if at == 0 or owners[at] is not owners[at - 1]]
    return [
        {"type": owners[start][0], "value": decoded(encoded[2 * start : 2 * end])}
        for start, end in zip(starts, [*starts[1:], length], strict=False)
    ]


def double(number: float) -> c_double:
    return c_double(float(number))


# ICU falls back on these where it lacks data. It would take them from the environment.
call("uloc_setDefault", b"en_US")
call("ucal_setDefaultTimeZone", utf16("UTC\0")[0])
