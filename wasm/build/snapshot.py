"""Runs the guest's initialiser once and makes the memory it leaves the module's initial memory."""

from collections.abc import Iterator
from typing import Any

import wasmtime

PAGE_BYTES = 65536
SPARE_PAGES = 3  # A small job never has to grow its memory.
# The far end of the stack. Every job pays for the snapshot's size, so the prelude's text stays out.
PRELUDE_AT = PAGE_BYTES
CUSTOM, MEMORY, DATA, DATA_COUNT = 0, 5, 11, 12


def snapshot(module: bytes, prelude: bytes, digest: bytes) -> bytes:
    """The initialised module. It ends with `digest`, the host's key for its compiled form."""
    memory = _initialized_memory(module, prelude)
    image = memory.lstrip(b"\0")
    start = b"\x41" + _number(len(memory) - len(image)) + b"\x0b"  # i32.const, end
    replaced = {
        MEMORY: b"\x01\x00" + _number(len(memory) // PAGE_BYTES + 1 + SPARE_PAGES),
        DATA: b"\x01\x00" + start + _sized(image),
        DATA_COUNT: b"\x01",
    }
    sections = [
        (kind, replaced.get(kind, body))
        for kind, body in _sections(module)
        if kind != CUSTOM or body.startswith(_sized(b"name"))  # Profiles need the names.
    ]
    sections.append((CUSTOM, _sized(b"inputs") + digest))
    return module[:8] + b"".join(bytes([kind]) + _sized(body) for kind, body in sections)


def _initialized_memory(binary: bytes, prelude: bytes) -> bytes:
    store = wasmtime.Store()
    module = wasmtime.Module(store.engine, binary)
    linker = wasmtime.Linker(store.engine)
    # The initialiser asks the host only for the time, and so reads zero.
    linker.define_func("corbie", "host", wasmtime.FuncType([], []), lambda: None)
    linker.define_unknown_imports_as_traps(module)
    exports: Any = linker.instantiate(store, module).exports(store)
    memory = exports["memory"]
    exports["_initialize"](store)
    memory.write(store, prelude, PRELUDE_AT)
    if error := exports["initialize"](store, PRELUDE_AT, len(prelude)):
        text = memory.read(store, error, error + 1000).partition(b"\0")[0].decode()
        raise RuntimeError(f"the prelude failed: {text}")
    memory.write(store, bytes(len(prelude)), PRELUDE_AT)
    return bytes(memory.read(store, 0, exports["heap_end"](store)))


def _sections(module: bytes) -> Iterator[tuple[int, bytes]]:
    at = 8
    while at < len(module):
        kind, size = module[at], 0
        for shift in range(0, 35, 7):
            at += 1
            size |= (module[at] & 0x7F) << shift
            if module[at] < 0x80:
                break
        yield kind, module[at + 1 : at + 1 + size]
        at += 1 + size


def _number(value: int) -> bytes:
    """LEB128 at its full width, where the signed and unsigned forms agree."""
    return bytes(value >> shift & 0x7F | (shift < 28) << 7 for shift in range(0, 35, 7))


def _sized(body: bytes) -> bytes:
    return (bytes([len(body)]) if len(body) < 0x80 else _number(len(body))) + body
