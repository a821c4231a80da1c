"""Seccomp filters for what Landlock leaves open: sockets, some system calls, and capabilities."""

import ctypes
import errno
import fcntl
import os
import struct
from contextlib import suppress

from corbie.platform.landlock import forgo_privileges
from corbie.platform.libc import checked, prctl, syscall

_AUDIT_NUMBERS = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
# Each system call's numbers on those two architectures.
_REFUSED = {
    "io_uring_setup": (425, 425),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "shmget": (29, 194),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "userfaultfd": (323, 282),
    "msgget": (68, 186),
    "msgsnd": (69, 189),
    "msgrcv": (70, 188),
    "msgctl": (71, 187),
}
_FOR_PROGRAMS = {
    "execve": (59, 221),
    "execveat": (322, 281),
    "fork": (57, None),
    "vfork": (58, None),
    "ptrace": (101, 117),
    "unshare": (272, 97),
    "setns": (308, 268),
    # Landlock lets these change any file of the user's. Those that take an open file remain.
    "chmod": (90, None),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "setxattrat": (463, 463),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "removexattrat": (466, 466),
    # And these could starve any process of the user's.
    "setpriority": (141, 140),
    "ioprio_set": (251, 30),
    "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119),
    "sched_setaffinity": (203, 122),
    "sched_setattr": (314, 274),
}
_OTHER_CALLS = {
    "capset": (126, 91),
    "seccomp": (317, 277),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "prlimit64": (302, 261),
    "clone": (56, 220),
    "clone3": (435, 435),
}

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EACCES
_MISSING = 0x00050000 | errno.ENOSYS
_NOTIFY = 0x7FC00000
_SET_MODE_FILTER, _NEW_LISTENER = 1, 8
_RECEIVE_NOTICE, _ANSWER_NOTICE, _NOTICE_BYTES = 0xC0502100, 0xC0182101, 80
_CLONE_THREAD = 0x10000
_X32_CALLS = 0x40000000
_PR_SET_SECCOMP, _MODE_FILTER = 22, 2
_CAPABILITY_VERSION = 0x20080522
_FILE_CAPABILITIES = 0b1011  # CHOWN, DAC_OVERRIDE and FOWNER, which Landlock still bounds.

_INTERNET_FAMILIES = (2, 10, 16)  # IPv4, IPv6, and the netlink that a resolver asks for routes.
_IP_FAMILIES = (2, 10)
_CONNECTED_TYPES = (1, 5)  # Streams and packets. A pair of datagram sockets can address others.
_TYPE_MASK = 0xF


def is_supported() -> bool:
    """Whether filters can be written for this computer."""
    return os.uname().machine in _AUDIT_NUMBERS


class Filter:
    """Refuses every socket but, if `has_network`, those of the internet. Never a local one.

    Without `can_start` the process can make threads but no other process, and it loses the calls
    that only a program would need.
    """

    def __init__(self, *, has_network: bool, can_start: bool = True) -> None:
        audit = _AUDIT_NUMBERS[os.uname().machine]
        column = list(_AUDIT_NUMBERS).index(os.uname().machine)
        self._number = number = {name: numbers[column] for name, numbers in _OTHER_CALLS.items()}
        refused = [*_REFUSED.values(), *(() if can_start else _FOR_PROGRAMS.values())]
        refuse = _op(_RETURN, _REFUSE)
        code = [
            *(_op(_LOAD, _ARCHITECTURE_AT), _op(_IF_EQUAL, audit, 1, 0), refuse),
            *(_op(_LOAD, _NUMBER_AT), _op(_IF_AT_LEAST, _X32_CALLS, 0, 1), refuse),
            *_only_with(number["socketpair"], 1, _CONNECTED_TYPES, _TYPE_MASK),
            *_only_with(number["prlimit64"], 0, (0,)),  # Its own limits, not another process's.
        ]
        for call in filter(None, (numbers[column] for numbers in refused)):
            code += _only_with(call, 0, ())
        if not can_start:
            code += _only_with(number["clone"], 0, (_CLONE_THREAD,), _CLONE_THREAD)
            # A filter cannot read this one's flags. Told that it is missing, libc uses `clone`.
            code += _op(_IF_EQUAL, number["clone3"], 0, 1), _op(_RETURN, _MISSING)
        sockets = _only_with(number["socket"], 0, _INTERNET_FAMILIES if has_network else ())
        reported = _only_with(number["socket"], 0, _IP_FAMILIES, then=_NOTIFY)
        self._program = _Program([*code, *sockets, _op(_RETURN, _ALLOW)])
        self._reporting_program = _Program([*code, *reported, _op(_RETURN, _ALLOW)])

    def enforce(self) -> None:
        """Apply the filter to this thread and all that it starts."""
        forgo_privileges()
        checked(prctl(_PR_SET_SECCOMP, _MODE_FILTER, self._program.header))

    def enforce_and_listen(self) -> int | None:
        """Like `enforce` with no network, and gives the descriptor for `NetworkAttempts`.

        Gives None, with nothing enforced, where the kernel or a container allows no listener.
        """
        forgo_privileges()
        header = self._reporting_program.header
        listener: int = syscall(self._number["seccomp"], _SET_MODE_FILTER, _NEW_LISTENER, header)
        return listener if listener >= 0 else None

    def drop_capabilities(self, *, keep_file_access: bool) -> None:
        """Give up root's capabilities, if this thread has them."""
        kept = _FILE_CAPABILITIES if keep_file_access and os.geteuid() == 0 else 0
        header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION, 0))
        if syscall(self._number["capset"], header, struct.pack("6I", kept, kept, 0, 0, 0, 0)) < 0:
            checked(syscall(self._number["capset"], header, bytes(24)))  # It had none to keep.


class NetworkAttempts:
    """A program's requests for an internet socket. Each waits until `refuse_next` answers it."""

    def __init__(self, listener: int) -> None:
        self.listener = listener
        self.count = 0

    def refuse_next(self) -> None:
        """Call when `listener` is readable."""
        self.count += 1
        notice = bytearray(_NOTICE_BYTES)
        with suppress(OSError):  # The process was interrupted or killed while it waited.
            fcntl.ioctl(self.listener, _RECEIVE_NOTICE, notice)
            answer = struct.pack("8sqiI", bytes(notice[:8]), 0, -errno.EACCES, 0)
            fcntl.ioctl(self.listener, _ANSWER_NOTICE, bytearray(answer))


class _Program:
    """A filter as the kernel takes it: `header` points to the code."""

    def __init__(self, code: list[bytes]) -> None:
        self._code = ctypes.create_string_buffer(b"".join(code))
        self.header = struct.pack("HP", len(code), ctypes.addressof(self._code))


def _op(code: int, value: int, if_so: int = 0, if_not: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_so, if_not, value)


def _only_with(
    call: int, argument: int, values: tuple[int, ...], mask: int = 0, *, then: int = _ALLOW
) -> list[bytes]:
    """BPF instructions that refuse a system call unless an argument has one of `values`."""
    body = [_op(_LOAD, _ARGUMENTS_AT + 8 * argument), *([_op(_AND, mask)] if mask else [])]
    for value in values:
        body += [_op(_IF_EQUAL, value, 0, 1), _op(_RETURN, then)]
    body.append(_op(_RETURN, _REFUSE))
    return [_op(_IF_EQUAL, call, 0, len(body)), *body]
