"""The compiled guest, loaded once for a process and all its forks."""

import contextlib
import functools
import os
import resource
from collections.abc import Callable
from ctypes import byref, c_void_p
from pathlib import Path

from corbie.core.limits import GUEST_MEMORY_BYTES_MAX, KIB, MIB
from corbie.sandbox import bindings as wasm
from corbie.sandbox.cache import cache_directory

GUEST = Path(__file__).with_name("guest.wasm")

# The guest's own guard, on the stack in its memory, trips long before this much is used.
NATIVE_STACK_BYTES = 64 * MIB
HOST_STACK_BYTES = 2 * MIB  # For Python, beneath the guest and in the calls it makes.
INSTANCES_MAX = 4  # At one time. Each reserves addresses, not memory.
# A new instance's memory fits in this. Rewriting it after a job is quicker than faulting it in.
RESIDENT_BYTES = 4 * MIB


class Engine:
    """The module, linked to a host function that serves whichever instance is running."""

    def __init__(self) -> None:
        self.serve: Callable[[], int | None] = lambda: None
        cached = _cached_path()
        if not cached or not cached.exists():  # It is only saved once this check has succeeded.
            wasm.verify()
        self.handle: int = wasm.engine_new(_config())
        module = _load(self.handle, cached)
        self._host_function = wasm.HostFunction(lambda: self.serve())
        signature = wasm.functype_new(byref(wasm.Vector()), byref(wasm.Vector()))
        linker = wasm.linker_new(self.handle)
        name = (b"corbie", 6, b"host", 4)
        wasm.check(wasm.linker_define(linker, *name, signature, self._host_function, None, None))
        wasm.check(wasm.trap_the_rest(linker, module))  # The C library's imports from WASI.
        self.linked = c_void_p()
        wasm.check(wasm.linker_link(linker, module, byref(self.linked)))


@functools.cache
def engine() -> Engine:
    return Engine()


def prepare() -> None:
    """Load the guest, before forking and before confinement. It starts no thread.

    Scripts run on the main thread of this process or of a fork, where the stack can grow.
    """
    engine()


def _config() -> int:
    config: int = wasm.config_new()
    stack_bytes = _raise_stack_limit() - HOST_STACK_BYTES
    wasm.configure(
        config,
        consume_fuel=True,
        max_wasm_stack=stack_bytes,
        async_stack_size=stack_bytes + HOST_STACK_BYTES,  # Unused, but it must be the larger.
        parallel_compilation=False,  # Its threads would not survive a fork.
        native_unwind_info=False,
    )
    pool = wasm.pool_new()
    wasm.configure(
        pool,
        total_core_instances=INSTANCES_MAX,
        total_memories=INSTANCES_MAX,
        total_tables=INSTANCES_MAX,
        total_gc_heaps=0,
        total_stacks=0,
        max_memory_size=GUEST_MEMORY_BYTES_MAX,
        table_keep_resident=64 * KIB,
        linear_memory_keep_resident=RESIDENT_BYTES,
    )
    wasm.config_set_pool(config, pool)
    return config


def _raise_stack_limit() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
    wanted = NATIVE_STACK_BYTES if hard == resource.RLIM_INFINITY else min(hard, NATIVE_STACK_BYTES)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_STACK, (wanted, hard))
    return wanted


def _load(engine: int, cached: Path | None) -> c_void_p:
    """The module from the cache, which is filled if it can be."""
    if cached and (module := _deserialize(engine, cached)):
        return module
    module, binary = c_void_p(), GUEST.read_bytes()
    wasm.check(wasm.module_new(engine, binary, len(binary), byref(module)))
    if cached:
        _save(module, cached)
    return module


def _cached_path() -> Path | None:
    """None unless only this user can write there: a cached module runs as native code."""
    with GUEST.open("rb") as guest:
        guest.seek(-16, os.SEEK_END)
        digest = guest.read().hex()  # Of the build's inputs.
    directory = cache_directory() / "compiled"
    try:
        directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory.mkdir(mode=0o700, exist_ok=True)
        own, outer = directory.lstat(), directory.parent.stat()
    except OSError:
        return None
    if own.st_uid != os.geteuid() or own.st_mode & 0o022:
        return None
    # Whoever may rename entries in the directory above could swap this one for their own.
    is_open = outer.st_mode & 0o002 and not outer.st_mode & 0o1000
    if is_open or outer.st_uid not in (0, os.geteuid()):
        return None
    return directory / f"{digest}-{wasm.VERSION_KEY}.cwasm"


def _deserialize(engine: int, path: Path) -> c_void_p | None:
    module = c_void_p()
    if error := wasm.module_deserialize_file(engine, os.fsencode(path), byref(module)):
        wasm.error_delete(error)  # Missing, cut short, or made for another processor.
        return None
    return module


def _save(module: c_void_p, path: Path) -> None:
    compiled = wasm.Vector()
    wasm.check(wasm.module_serialize(module, byref(compiled)))
    contents = wasm.take_bytes(compiled)
    partial = path.with_suffix(f".{os.urandom(8).hex()}")
    try:
        with partial.open("xb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            partial.unlink()
