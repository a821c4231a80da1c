"""Corbie's ctypes declarations against the wasmtime package, as it is and as it might become."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import wasmtime

from corbie.sandbox import bindings
from tests.support.command import corbie

LOAD = "from corbie.sandbox.engine import prepare; import sys; prepare(); print(*sys.modules)"


def changed_wasmtime(folder: Path, change: str) -> dict[str, str]:
    """The variables that put it on the path, with `change` appended to its generated bindings."""
    copy = folder / "wasmtime"
    shutil.copytree(Path(wasmtime.__file__).parent, copy, copy_function=os.symlink)
    source = (copy / "_bindings.py").read_text()
    (copy / "_bindings.py").unlink()
    (copy / "_bindings.py").write_text(f"{source}\n{change}\n")
    shutil.rmtree(copy / "__pycache__", ignore_errors=True)
    return {"PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])}


def load(variables):
    command = [sys.executable, "-c", LOAD]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def struct(name, *fields):
    return f"class {name}(ctypes.Structure): _fields_ = [{', '.join(fields)}]"


def test_the_installed_version_fits():
    bindings.verify()
    assert len(bindings._declared) > 40


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            "_wasmtime_trap_new.argtypes = [*_wasmtime_trap_new.argtypes, ctypes.c_bool]",
            "wasmtime_trap_new is (trap* char* ulong bool), not (trap* char* ulong)",
        ),
        (
            "_wasmtime_memory_data.argtypes = _wasmtime_memory_data.argtypes[::-1]",
            "wasmtime_memory_data is (ubyte* memory* context*)",
        ),
        ("_wasmtime_config_consume_fuel_set.restype = ctypes.c_bool", "consume_fuel_set is (bool"),
        ("del _wasmtime_store_delete", "_wasmtime_store_delete"),
        (struct("wasmtime_instance_t", "('a', ctypes.c_uint64 * 3)"), "layout of an instance"),
        (struct("wasmtime_val_raw_t", "('a', ctypes.c_uint64 * 3)"), "layout of a value"),
        (
            struct("wasmtime_extern_t", "('kind', ctypes.c_uint8)", "('of', ctypes.c_uint64 * 5)"),
            "layout of an export",
        ),
        (
            struct("wasm_byte_vec_t", "('data', ctypes.c_void_p)", "('size', ctypes.c_size_t)"),
            "layout of a vector",
        ),
    ],
)
def test_a_version_that_differs_is_refused(tmp_path, change, cause):
    error = load(changed_wasmtime(tmp_path, change)).stderr.splitlines()[-1]
    assert "the installed wasmtime does not fit this version of Corbie" in error
    assert cause in error


def test_a_library_that_is_not_where_it_was_is_refused(tmp_path):
    variables = changed_wasmtime(tmp_path, "")
    next(tmp_path.glob("wasmtime/*/_libwasmtime.*")).unlink()
    assert "wasmtime does not fit this version of Corbie" in load(variables).stderr


def test_a_run_reports_the_mismatch(tmp_path):
    (tmp_path / "a.js").write_text("return 1")
    variables = changed_wasmtime(tmp_path / "site", "del _wasmtime_store_delete")
    done = corbie("test", "a.js", cwd=tmp_path, env=variables, status=1)
    assert "wasmtime does not fit this version of Corbie" in done.stdout + done.stderr


def test_a_version_is_checked_once(tmp_path):
    variables = {"CORBIE_CACHE": str(tmp_path / "cache")}
    assert "wasmtime" in load(variables).stdout.split()
    modules = load(variables).stdout.split()
    assert "corbie.sandbox.bindings" in modules
    assert "wasmtime" not in modules
