"""The few functions of wasmtime's C interface that Corbie uses.

They come straight from the library in the wasmtime wheel: importing its Python package would
take longer than the rest of a short run. pyproject.toml pins the version that they describe.
"""

import ctypes
import os
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p
from importlib.util import find_spec
from typing import Any

TRAP_STACK_OVERFLOW = 0
TRAP_OUT_OF_FUEL = 11

# It is really passed four arguments, which cost time to convert and are not needed.
HostFunction = ctypes.CFUNCTYPE(c_void_p)
InstanceHandle = c_uint64 * 2


class Vector(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("data", c_void_p))


class Extern(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_uint8), ("item", c_uint64 * 4))


class WasmtimeError(RuntimeError):
    """Wasmtime itself refused something."""


def _library_path() -> str:
    package = find_spec("wasmtime")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("No module named 'wasmtime'")
    folder = os.path.dirname(package.origin)
    return os.path.join(folder, f"linux-{os.uname().machine}", "_libwasmtime.so")


LIBRARY_PATH = _library_path()
_library = ctypes.CDLL(LIBRARY_PATH)
_P = c_void_p


def _bind(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    function = _library[name]
    function.restype = result
    function.argtypes = parameters
    return function


config_new = _bind("wasm_config_new", _P)
pool_new = _bind("wasmtime_pooling_allocation_config_new", _P)
config_set_pool = _bind("wasmtime_pooling_allocation_strategy_set", None, _P, _P)
engine_new = _bind("wasm_engine_new_with_config", _P, _P)
module_new = _bind("wasmtime_module_new", _P, _P, c_char_p, c_size_t, _P)
module_serialize = _bind("wasmtime_module_serialize", _P, _P, _P)
module_deserialize_file = _bind("wasmtime_module_deserialize_file", _P, _P, c_char_p, _P)
functype_new = _bind("wasm_functype_new", _P, _P, _P)
linker_new = _bind("wasmtime_linker_new", _P, _P)
linker_define = _bind(
    "wasmtime_linker_define_func_unchecked",
    *(_P, _P, c_char_p, c_size_t, c_char_p, c_size_t, _P, HostFunction, _P, _P),
)
linker_trap_the_rest = _bind("wasmtime_linker_define_unknown_imports_as_traps", _P, _P, _P)
linker_link = _bind("wasmtime_linker_instantiate_pre", _P, _P, _P, _P)
store_new = _bind("wasmtime_store_new", _P, _P, _P, _P)
store_context = _bind("wasmtime_store_context", _P, _P)
store_delete = _bind("wasmtime_store_delete", None, _P)
instantiate = _bind("wasmtime_instance_pre_instantiate", _P, _P, _P, _P, _P)
export_get = _bind("wasmtime_instance_export_get", c_bool, _P, _P, c_char_p, c_size_t, _P)
call = _bind("wasmtime_func_call_unchecked", _P, _P, _P, _P, c_size_t, _P)
set_fuel = _bind("wasmtime_context_set_fuel", _P, _P, c_uint64)
get_fuel = _bind("wasmtime_context_get_fuel", _P, _P, _P)
memory_data = _bind("wasmtime_memory_data", _P, _P, _P)
memory_size = _bind("wasmtime_memory_data_size", c_size_t, _P, _P)
memory_grow = _bind("wasmtime_memory_grow", _P, _P, _P, c_uint64, _P)
trap_new = _bind("wasmtime_trap_new", _P, c_char_p, c_size_t)
trap_code = _bind("wasmtime_trap_code", c_bool, _P, _P)
trap_delete = _bind("wasm_trap_delete", None, _P)
error_delete = _bind("wasmtime_error_delete", None, _P)
_error_message = _bind("wasmtime_error_message", None, _P, _P)
_vector_delete = _bind("wasm_byte_vec_delete", None, _P)

view_of = ctypes.PYFUNCTYPE(ctypes.py_object, _P, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)
WRITABLE = 0x200


def configure(config: int, **settings: int) -> None:
    """Each setting is a flag or a size, named as wasmtime names it."""
    for name, value in settings.items():
        kind = c_bool if isinstance(value, bool) else c_size_t
        _bind(f"wasmtime_config_{name}_set", None, _P, kind)(config, value)


def configure_pool(pool: int, **settings: int) -> None:
    for name, value in settings.items():
        kind = c_uint32 if name.startswith("total_") else c_size_t
        _bind(f"wasmtime_pooling_allocation_config_{name}_set", None, _P, kind)(pool, value)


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
