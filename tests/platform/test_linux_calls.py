"""What is particular to Linux stays in corbie/platform/, so that a port has one place to change."""

import ast
import re
from pathlib import Path

import pytest

TOP = Path(__file__).parents[2]
NAMES = re.compile(
    r"prctl|syscall|libc|openat2|pipe2|syncfs|fdatasync|splice|copy_file_range|waitid|ioctl"
    r"|(sched|SCHED|pidfd|memfd|eventfd|timerfd|inotify|MADV|CLONE)_\w+|eventfd|epoll|\w+xattr"
    r"|O_(PATH|TMPFILE|NOATIME|DIRECT)|SOCK_(SEQPACKET|CLOEXEC|NONBLOCK)|SO_PEERCRED"
    r"|F_(SETSIG|[GS]ETPIPE_SZ|OFD_\w+)|TCP_(USER_TIMEOUT|CORK|QUICKACK|KEEPIDLE)"
    r"|RLIMIT_(AS|DATA|RTTIME|NICE)|prlimit|getrusage|clock_gettime(_ns)?|posix_f(advise|allocate)"
)
PATHS = re.compile(r"/(proc|sys|dev/shm)(/|$)")


def linux_uses(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(attr=name) | ast.Name(id=name) | ast.alias(name=name):
                if NAMES.fullmatch(name):
                    yield node.lineno, name
            case ast.Constant(value=str(text)) if PATHS.match(text):
                yield node.lineno, text
            case ast.Call(args=[ast.Constant(value=None), *_]) if "CDLL" in ast.unparse(node.func):
                yield node.lineno, "CDLL(None)"


def test_no_other_package_calls_linux():
    paths = [*TOP.glob("corbie/**/*.py"), *TOP.glob("plugins/**/*.py")]
    assert len(paths) > 100
    assert [
        f"{path.relative_to(TOP)}:{line}: {use}"
        for path in paths
        if not path.is_relative_to(TOP / "corbie/platform")
        for line, use in linux_uses(path.read_bytes())
    ] == []


@pytest.mark.parametrize(
    "source",
    [
        "os.open(path, os.O_PATH)",
        "from os import sched_getaffinity",
        "open(f'/proc/{pid}/stat')",
        "ctypes.CDLL(None).getpid()",
        "from corbie.platform.libc import syscall",
    ],
)
def test_a_use_is_noticed(source):
    assert list(linux_uses(source))
