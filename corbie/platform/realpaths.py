"""Finds a path's real location, and opens that location without following any link."""

import ctypes
import errno
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import islice

from corbie.platform.libc import syscall

_OPENAT2 = 437  # The same on every architecture.
_AT_FDCWD = -100
_RESOLVE_NO_SYMLINKS = 0x04
_LINKS_MAX = 40  # As in the kernel.
_SEARCHED_ENTRIES_MAX = 5000  # About 20 ms of work.


def normalise(path: str, base: str) -> str:
    """The absolute path with `.`, `..` and `//` removed as text."""
    normal = os.path.normpath(path if path.startswith("/") else f"{base}/{path}")
    return normal[1:] if normal.startswith("//") else normal


def is_within(path: str, directory: str) -> bool:
    """Whether `path` is `directory` or lies below it. Both are normal."""
    return path.startswith(directory) and (
        path[len(directory) : len(directory) + 1] in ("", "/") or directory == "/"
    )


def resolve(path: str, *, follow_last: bool = True) -> str:
    """Where a normal path leads, whether or not anything is there. A loop raises ELOOP."""
    if not follow_last:
        parent, name = os.path.split(path)
        return os.path.join(resolve(parent), name)
    descriptor = _openat2(path, os.O_PATH)
    if descriptor >= 0:
        os.close(descriptor)
        return path
    return path if ctypes.get_errno() == errno.ENOENT else _follow_links(path, [])


def links_in(path: str) -> list[str]:
    """The real locations of the links that `resolve` follows in a normal path."""
    links: list[str] = []
    with suppress(OSError):
        _follow_links(path, links)
    return links


def entries_in(roots: Iterable[str]) -> list[tuple[str, os.stat_result]] | None:
    """All that is at and below real paths, or None if that is too much to look through."""
    pending, found = list(roots), []
    if "/" in pending:
        return None
    while pending:
        with suppress(OSError):
            real = pending.pop()
            found.append((real, os.lstat(real)))
            if stat.S_ISDIR(found[-1][1].st_mode):
                with os.scandir(real) as entries:
                    pending += (entry.path for entry in islice(entries, _SEARCHED_ENTRIES_MAX))
        if len(found) + len(pending) > _SEARCHED_ENTRIES_MAX:
            return None
    return found


def open_real(path: str, flags: int) -> int:
    """Open an existing path that `resolve` gave. If a link has since appeared in it, this fails."""
    descriptor = _openat2(path, flags)
    if descriptor >= 0:
        return descriptor
    code = ctypes.get_errno()
    if code in (errno.ENOSYS, errno.EPERM):  # Some containers withhold openat2.
        return _open_by_steps(path, flags)
    raise OSError(code, os.strerror(code))


def status_of(path: str) -> os.stat_result:
    """`os.stat` of a path that `resolve` gave, without opening the file itself."""
    descriptor = open_real(path, os.O_PATH)
    try:
        return os.fstat(descriptor)
    finally:
        os.close(descriptor)


def open_directory(path: str, *, make: bool = False) -> int:
    """A real directory as a `dir_fd`, made with those above it if asked."""
    flags = os.O_PATH | os.O_DIRECTORY
    try:
        return open_real(path, flags)
    except FileNotFoundError:
        if not make:
            raise
    return _open_by_steps(path, flags, make=True)


def ignores_case(path: str) -> bool:
    """Whether some part of `path` is found under another spelling too."""
    while path != "/":
        parent, name = os.path.split(path)
        try:
            for sample in [name] if os.path.lexists(path) else os.listdir(parent):
                other = os.path.join(parent, sample.swapcase())
                if sample.swapcase() != sample:
                    if os.path.samestat(os.lstat(other), os.lstat(os.path.join(parent, sample))):
                        return True
                    break
        except OSError:
            pass
        path = parent
    return False


@cache
def _open_how(flags: int) -> "ctypes.Array[ctypes.c_uint64]":
    return (ctypes.c_uint64 * 3)(flags | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)


_HOW_BYTES = ctypes.c_size_t(24)


def _openat2(path: str, flags: int) -> int:
    name = path.encode(errors="surrogateescape")
    result: int = syscall(_OPENAT2, _AT_FDCWD, name, _open_how(flags), _HOW_BYTES)
    return result


def _open_by_steps(path: str, flags: int, *, make: bool = False) -> int:
    names = [name for name in path.split("/") if name] or ["."]
    current = os.open("/", os.O_PATH)
    for position, name in enumerate(names, 1):
        step = flags if position == len(names) else os.O_PATH | os.O_DIRECTORY
        parent = current
        try:
            if make and not os.access(name, os.F_OK, dir_fd=parent, follow_symlinks=False):
                with suppress(FileExistsError):  # Another job was quicker.
                    os.mkdir(name, 0o755, dir_fd=parent)
            current = os.open(name, step | os.O_NOFOLLOW, dir_fd=parent)
        finally:
            os.close(parent)
    return current


def _follow_links(path: str, links: list[str]) -> str:
    # Not os.path.realpath, which hides a loop behind a path that still holds links.
    pending = path.split("/")[::-1]
    real = ""
    while pending:
        name = pending.pop()
        if name == "..":
            real = real.rpartition("/")[0]
        elif name not in ("", "."):
            try:
                target = os.readlink(f"{real}/{name}")
            except OSError:
                real += f"/{name}"
                continue
            links.append(f"{real}/{name}")
            if len(links) > _LINKS_MAX:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            pending.extend(target.split("/")[::-1])
            if target.startswith("/"):
                real = ""
    return real or "/"
