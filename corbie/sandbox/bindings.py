"""The few functions of wasmtime's C interface that Corbie uses.

They come straight from the library in the wasmtime wheel, since importing its Python package would
take longer than the rest of a short run. No other module relies on that wheel's private parts.
"""

import ctypes
import os
import re
import sys
import zlib
from collections.abc import Callable
from ctypes import c_uint64, c_void_p, sizeof
from importlib.util import find_spec
from pathlib import Path
from typing import Any

TRAP_STACK_OVERFLOW = 0

# wasmtime calls it with four arguments. They are not needed, and converting them takes time.
HostFunction = ctypes.CFUNCTYPE(c_void_p)
InstanceHandle = c_uint64 * 2
RawValue = c_uint64 * 2


class Vector(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("data", c_void_p))


class Extern(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_uint8), ("item", c_uint64 * 4))


class WasmtimeError(RuntimeError):
    """Wasmtime itself refused something."""


def _mismatch(cause: object) -> WasmtimeError:
    return WasmtimeError(
        f"the installed wasmtime does not fit this version of Corbie: {cause}; upgrade Corbie, or"
        " run `pip install wasmtime==51.0.0`"
    )


if not (_package := find_spec("wasmtime")) or not _package.origin:
    raise ModuleNotFoundError("No module named 'wasmtime'")
_FOLDER = Path(_package.origin).parent
_PLATFORM = f"{sys.platform}-{os.uname().machine.replace('arm64', 'aarch64')}"
_LIBRARY = _FOLDER / _PLATFORM / f"_libwasmtime.{'dylib' if sys.platform == 'darwin' else 'so'}"
try:
    _library = ctypes.CDLL(str(_LIBRARY))
    _sources = Path(__file__).read_bytes() + (_FOLDER / "_bindings.py").read_bytes()
except OSError as error:
    raise _mismatch(error) from None
VERSION_KEY = f"{_LIBRARY.stat().st_size}-{zlib.crc32(_sources):08x}"
"""Changes with wasmtime's version, and with either side of what `verify` compares."""
del _sources

_SCALARS = {"void": None, "bool": ctypes.c_bool, "uint": ctypes.c_uint, "ulong": ctypes.c_ulong}
_declared: dict[str, str] = {}


def _bind(name: str, signature: str) -> Callable[..., Any]:
    """`signature` has the types of the result and the parameters, as `_type_name` writes them."""
    _declared[name] = signature
    try:
        function: Any = _library[name]
    except AttributeError:
        raise _mismatch(f"it lacks {name}") from None
    function.restype, *function.argtypes = (_SCALARS.get(k, c_void_p) for k in signature.split())
    return function  # type: ignore[no-any-return]


_POOL = "pooling_allocation_config"
config_new = _bind("wasm_config_new", "config*")
pool_new = _bind(f"wasmtime_{_POOL}_new", f"{_POOL}*")
config_set_pool = _bind("wasmtime_pooling_allocation_strategy_set", f"void config* {_POOL}*")
engine_new = _bind("wasm_engine_new_with_config", "engine* config*")
module_new = _bind("wasmtime_module_new", "error* engine* ubyte* ulong module**")
module_serialize = _bind("wasmtime_module_serialize", "error* module* byte_vec*")
module_deserialize_file = _bind("wasmtime_module_deserialize_file", "error* engine* char* module**")
functype_new = _bind("wasm_functype_new", "functype* valtype_vec* valtype_vec*")
linker_new = _bind("wasmtime_linker_new", "linker* engine*")
linker_define = _bind(
    "wasmtime_linker_define_func_unchecked",
    "error* linker* char* ulong char* ulong functype* CFunctionType void_p CFunctionType",
)
trap_the_rest = _bind("wasmtime_linker_define_unknown_imports_as_traps", "error* linker* module*")
linker_link = _bind("wasmtime_linker_instantiate_pre", "error* linker* module* instance_pre**")
store_new = _bind("wasmtime_store_new", "store* engine* void_p CFunctionType")
store_context = _bind("wasmtime_store_context", "context* store*")
store_delete = _bind("wasmtime_store_delete", "void store*")
instantiate = _bind(
    "wasmtime_instance_pre_instantiate", "error* instance_pre* context* instance* trap**"
)
export_get = _bind("wasmtime_instance_export_get", "bool context* instance* char* ulong extern*")
call = _bind("wasmtime_func_call_unchecked", "error* context* func* val_raw* ulong trap**")
set_fuel = _bind("wasmtime_context_set_fuel", "error* context* ulong")
get_fuel = _bind("wasmtime_context_get_fuel", "error* context* ulong*")
memory_data = _bind("wasmtime_memory_data", "ubyte* context* memory*")
memory_size = _bind("wasmtime_memory_data_size", "ulong context* memory*")
memory_grow = _bind("wasmtime_memory_grow", "error* context* memory* ulong ulong*")
trap_new = _bind("wasmtime_trap_new", "trap* char* ulong")
trap_code = _bind("wasmtime_trap_code", "bool trap* ubyte*")
trap_delete = _bind("wasm_trap_delete", "void trap*")
error_delete = _bind("wasmtime_error_delete", "void error*")
_error_message = _bind("wasmtime_error_message", "void error* byte_vec*")
_vector_delete = _bind("wasm_byte_vec_delete", "void byte_vec*")
_setters = {
    name: _bind(f"wasmtime_{owner}_{name}_set", f"void {owner}* {kind}")
    for owner, kind, names in [
        ("config", "bool", "consume_fuel parallel_compilation native_unwind_info"),
        ("config", "ulong", "max_wasm_stack async_stack_size"),
        (_POOL, "uint", "total_core_instances total_memories total_tables"),
        (_POOL, "uint", "total_gc_heaps total_stacks"),
        (_POOL, "ulong", "max_memory_size table_keep_resident linear_memory_keep_resident"),
    ]
    for name in names.split()
}

view_of = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)
WRITABLE = 0x200


def verify() -> None:
    """Raises unless wasmtime's own bindings, which are generated from its headers, agree."""
    try:
        from wasmtime import TrapCode, _bindings

        theirs: Any = _bindings
        for name, ours in _declared.items():
            function = getattr(theirs, f"_{name}")
            if (found := " ".join(map(_type_name, [function.restype, *function.argtypes]))) != ours:
                raise _mismatch(f"{name} is ({found}), not ({ours})")
        vectors = theirs.wasm_byte_vec_t, theirs.wasm_valtype_vec_t
        callback = theirs.wasmtime_func_unchecked_callback_t
        agrees = {
            "a vector": all((sizeof(v), v.data.offset) == (16, 8) for v in vectors),
            "an export": sizeof(theirs.wasmtime_extern_t) <= sizeof(Extern)
            and theirs.wasmtime_extern_t.of.offset == Extern.item.offset,
            "an instance": sizeof(theirs.wasmtime_instance_t) <= sizeof(InstanceHandle),
            "a value": sizeof(theirs.wasmtime_val_raw_t) <= sizeof(RawValue),
            "a host function": sizeof(callback._restype_) == sizeof(c_void_p),
            "a trap": TrapCode.STACK_OVERFLOW.value == TRAP_STACK_OVERFLOW,
        }
    except (AttributeError, ImportError, TypeError) as error:
        raise _mismatch(error) from None
    if changed := [what for what, is_same in agrees.items() if not is_same]:
        raise _mismatch(f"the layout of {changed[0]} has changed")


def _type_name(kind: type | None) -> str:
    """`module**` for ctypes' `LP_LP_wasmtime_module_t`."""
    name = kind.__name__ if kind else "void"
    return re.sub(r"^(LP_)*(wasm_|wasmtime_|c_)?|_t$", "", name) + "*" * name.count("LP_")


def configure(config: int, **settings: int) -> None:
    """Set options of an engine's or a pool's configuration, named as wasmtime names them."""
    for name, value in settings.items():
        _setters[name](config, value)


def take_bytes(vector: Vector) -> bytes:
    """The contents of a vector that wasmtime filled, which is then freed."""
    contents = ctypes.string_at(vector.data, vector.size)
    _vector_delete(ctypes.byref(vector))
    return contents


def check(error: int | None) -> None:
    if error:
        message = Vector()
        _error_message(error, ctypes.byref(message))
        error_delete(error)
        raise WasmtimeError(take_bytes(message).decode(errors="replace"))
