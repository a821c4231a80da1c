"""Calls into the C library for what Python's `os` lacks. `ctypes` is slow to import."""

import ctypes
import os

_library = ctypes.CDLL(None, use_errno=True)
syscall, syncfs = _library.syscall, _library.syncfs


def prctl(option: int, value: int, pointer: object = None) -> int:
    return int(_library.prctl(option, ctypes.c_ulong(value), pointer, None, None))


def checked(result: int) -> int:
    """The result of a C call. Raises OSError if it is negative."""
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result
