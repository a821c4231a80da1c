"""One fresh instance of the guest: its memory, fuel and mailbox (see wasm/glue/system.c)."""

import struct
from collections.abc import Callable
from ctypes import addressof, byref, c_uint8, c_uint64, c_void_p
from typing import ClassVar, Self

from corbie.core.errors import CallError, LimitExceeded
from corbie.core.limits import GUEST_MEMORY_BYTES_MAX, WHOLE_BYTES_MAX
from corbie.core.values import Value
from corbie.sandbox import bindings as wasm
from corbie.sandbox.engine import engine
from corbie.sandbox.host import Meter, ScriptError
from corbie.sandbox.wire import MalformedMessage, Wire

MAIL_MESSAGE, MAIL_FETCH, MAIL_GROW, MAIL_CLOCK = range(4)
_REQUEST = struct.Struct("<III")  # Its kind, an address and a size.
_REPLY_SIZE, _REPLY_SIZE_AT = struct.Struct("<I"), 12
_NOW_MS, _NOW_MS_AT = struct.Struct("<d"), 16
_REPLY_AT, _REPLY_BYTES_MAX = 24, 4096

_MESSAGE_BYTES_MAX = 6 * WHOLE_BYTES_MAX  # The guest's own bound, and one last key and value.
_PAGE_BYTES = 65536
_ALL_FUEL = 2**62


class Thrown(Exception):
    """A JavaScript error. `code` is "syntax", "too_large", "missing:" and a global, or empty."""

    def __init__(self, code: str, message: str, title: str, stack: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.title = title
        self.stack = stack


class Sandbox:
    """An instance as wasmtime has it, before it is given to anyone."""

    _mailbox: ClassVar[int] = 0

    def __init__(self) -> None:
        self._store = wasm.store_new(engine().handle, None, None)
        self.context = wasm.store_context(self._store)
        self._instance = wasm.InstanceHandle()
        self._exports: list[wasm.Extern] = []
        trap = c_void_p()
        wasm.check(wasm.instantiate(engine().linked, self.context, self._instance, byref(trap)))
        self.enter = self._export(b"enter")
        self._memory = self._export(b"memory")
        self.memory = self._view()
        self.mailbox = Sandbox._mailbox = Sandbox._mailbox or self._find_mailbox()

    def grow(self, pages: int) -> None:
        """Only the host grows the memory, so `memory` always has its true bounds."""
        if error := wasm.memory_grow(self.context, self._memory, pages, byref(c_uint64())):
            wasm.error_delete(error)
            raise LimitExceeded("exceeded the memory of this computer")
        self.memory = self._view()

    def close(self) -> None:
        self.memory.release()
        wasm.store_delete(self._store)

    def _export(self, name: bytes) -> int:
        export = wasm.Extern()
        self._exports.append(export)
        wasm.export_get(self.context, self._instance, name, len(name), byref(export))
        return addressof(export) + wasm.Extern.item.offset

    def _view(self) -> memoryview:
        start = wasm.memory_data(self.context, self._memory)
        size = wasm.memory_size(self.context, self._memory)
        view: memoryview = wasm.view_of(start, size, wasm.WRITABLE)
        return view

    def _find_mailbox(self) -> int:
        result = wasm.RawValue()
        wasm.check(wasm.set_fuel(self.context, _ALL_FUEL))
        wasm.check(wasm.call(self.context, self._export(b"mailbox"), result, 1, byref(c_void_p())))
        return int(result[0]) & 0xFFFFFFFF


_spare: list[Sandbox] = []


def warm() -> None:
    """Make the next instance now, so that the next job need not wait for it."""
    if not _spare:
        _spare.append(Sandbox())


class Instance:
    """Performs tasks in a sandbox that no one has used before.

    `answer` is given each request that the guest sends, decoded but otherwise unchecked.
    """

    def __init__(
        self, meter: Meter, answer: Callable[[list[Value]], Value], now_ms: Callable[[], float]
    ) -> None:
        self.meter = meter
        self.wire = Wire(meter)
        self._answer = answer
        self._now_ms = now_ms
        self._sandbox = _spare.pop() if _spare else Sandbox()
        meter.start_bytes = len(self._sandbox.memory)
        self._waiting = b""  # A reply that the guest has yet to make room for.
        self._ending: list[Value] | None = None
        self._stopped_by: BaseException | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sandbox.close()
        self.wire.close()

    def perform(self, task: str, *args: Value) -> Value:
        """Run one of the prelude's tasks on the meter's whole fuel.

        After any exception but `Thrown` the instance is fit only to be closed.
        """
        context, shared = self._sandbox.context, engine()
        fuel = _ALL_FUEL if self.meter.fuel is None else min(self.meter.fuel, _ALL_FUEL)
        self._reply(self.wire.encode([task, args]))
        self._ending = None
        trap, fuel_left = c_void_p(), c_uint64()
        wasm.set_fuel(context, fuel)
        outer, shared.serve = shared.serve, self._serve
        try:
            error = wasm.call(context, self._sandbox.enter, None, 0, byref(trap))
        finally:
            shared.serve = outer
        wasm.get_fuel(context, byref(fuel_left))
        self.meter.fuel_used += fuel - fuel_left.value
        if error or trap:
            raise self._cause(error, trap, fuel_left.value)
        match self._ending:
            case ["done", value]:
                return value
            case ["threw", str(code), str(message), str(title), str(stack)]:
                raise Thrown(code, message, title, stack)
        raise MalformedMessage("no result")

    def _cause(self, error: int | None, trap: c_void_p, fuel_left: int) -> BaseException:
        code = c_uint8(255)
        if trap:
            wasm.trap_code(trap, byref(code))
            wasm.trap_delete(trap)
        else:
            wasm.error_delete(error)
        cause, self._stopped_by = self._stopped_by, None
        if cause is not None:
            return cause
        if not fuel_left:  # The code of that trap differs between versions of wasmtime.
            return LimitExceeded(f"exceeded the fuel limit of {self.meter.fuel}")
        if code.value == wasm.TRAP_STACK_OVERFLOW:
            return ScriptError("the script nests or recurses too deeply")
        return ScriptError(f"the JavaScript engine stopped on a fault (trap {code.value})")

    def _serve(self) -> int | None:
        """The guest's one import. A trap unwinds the guest without running any of its code."""
        try:
            sandbox = self._sandbox
            kind, address, size = _REQUEST.unpack_from(sandbox.memory, sandbox.mailbox)
            if kind != MAIL_MESSAGE:
                self._serve_system(kind, address, size)
                return None
            if size > _MESSAGE_BYTES_MAX or address + size > len(sandbox.memory):
                raise MalformedMessage("it is out of bounds")
            request = self.wire.decode(sandbox.memory[address : address + size].tobytes())
            if type(request) is not list or not request:
                raise MalformedMessage("it is not a request")
            if request[0] == "done" or request[0] == "threw":
                self.wire.require_data()
                self._ending = request
                self._reply(b"\xf6")
                return None
            try:
                self._reply(self.wire.encode(self._answer(request)))
            except CallError as error:
                self._reply(self.wire.encode_error(error))
        except BaseException as error:
            self._stopped_by = error
            trap: int = wasm.trap_new(b"stopped", 7)
            return trap
        return None

    def _serve_system(self, kind: int, address: int, size: int) -> None:
        memory = self._sandbox.memory
        if kind == MAIL_CLOCK:
            _NOW_MS.pack_into(memory, self._sandbox.mailbox + _NOW_MS_AT, self._now_ms())
        elif kind == MAIL_GROW:
            self.meter.hold(size * _PAGE_BYTES)
            if len(memory) + size * _PAGE_BYTES >= GUEST_MEMORY_BYTES_MAX:
                raise LimitExceeded("exceeded the memory limit of 4GB, all a script can address")
            self._sandbox.grow(size)
        elif kind == MAIL_FETCH and size == len(self._waiting) and address + size <= len(memory):
            memory[address : address + size] = self._waiting
            self._waiting = b""
        else:
            raise MalformedMessage("its kind or its bounds are wrong")

    def _reply(self, reply: bytes) -> None:
        memory, mailbox, size = self._sandbox.memory, self._sandbox.mailbox, len(reply)
        _REPLY_SIZE.pack_into(memory, mailbox + _REPLY_SIZE_AT, size)
        if size <= _REPLY_BYTES_MAX:
            memory[mailbox + _REPLY_AT : mailbox + _REPLY_AT + size] = reply
        else:
            self._waiting = reply
