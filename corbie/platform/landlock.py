"""Landlock, with which a Linux process gives up all but the paths that it lists."""

import ctypes
import os
import stat
import struct
from functools import cache

from corbie.platform.libc import checked, prctl, syscall
from corbie.platform.realpaths import open_real

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # The same on every architecture.
_ASK_VERSION = 1
_RULE_PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38

_EXECUTE, _WRITE_FILE, _READ_FILE, LIST = 1, 2, 4, 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
REMOVE_DIRECTORY, REMOVE_FILE, MAKE_FILE, REPARENT = 1 << 4, 1 << 5, 1 << 8, 1 << 13
_TRUNCATE = 1 << 14
READ = _EXECUTE | _READ_FILE | LIST
WRITE = (1 << 15) - 1 & ~READ & ~_MAKE_DEVICES
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_RIGHTS_IN_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}  # From version 5 there are 16.
_SCOPE_SOCKETS_AND_SIGNALS = 0b11

COMPLETE_VERSION = 6
"""The first version that also keeps a process from signalling others."""


@cache
def version() -> int:
    """The version of Landlock that this kernel offers, or 0."""
    return max(int(syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)), 0)


class Ruleset:
    """The paths that a process will keep. Making one needs `version()` to be at least 1."""

    def __init__(self) -> None:
        self._handled = (1 << _RIGHTS_IN_VERSION.get(version(), 16)) - 1
        scoped = _SCOPE_SOCKETS_AND_SIGNALS if version() >= COMPLETE_VERSION else 0
        attributes = struct.pack("QQQ", self._handled, 0, scoped)
        size = ctypes.c_size_t(len(attributes))
        self._descriptor = checked(syscall(_CREATE_RULESET, attributes, size, 0))

    def allow(self, real: str, rights: int) -> None:
        """Keep `rights` on a real path and all below it. A path that is not there is left out."""
        try:
            descriptor = open_real(real, os.O_PATH)
        except OSError:
            return
        try:
            mode = os.fstat(descriptor).st_mode
            rights &= self._handled if stat.S_ISDIR(mode) else self._handled & _FOR_FILES
            if rights and not stat.S_ISLNK(mode):
                rule = struct.pack("=Qi", rights, descriptor)
                checked(syscall(_ADD_RULE, self._descriptor, _RULE_PATH_BENEATH, rule, 0))
        finally:
            os.close(descriptor)

    def enforce(self) -> None:
        """Confine this thread and all that it starts, for good."""
        forgo_privileges()
        checked(syscall(_RESTRICT_SELF, self._descriptor, 0))

    def close(self) -> None:
        os.close(self._descriptor)


def forgo_privileges() -> None:
    """Set `no_new_privs`, which the kernel requires before it lets a process confine itself."""
    checked(prctl(_PR_SET_NO_NEW_PRIVS, 1))
