"""Unnamed files, private directories, and removing a tree."""

import errno
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_DESCRIPTORS = "/proc/self/fd"
_CLOCK_REALTIME_COARSE = 5
_RECURSION_MAX = 16


def open_unnamed(directory: str, dir_fd: int | None = None) -> int | None:
    """A new file that vanishes when it is closed, or None if the file system has no such files."""
    try:
        return os.open(directory, os.O_TMPFILE | os.O_RDWR, 0o600, dir_fd=dir_fd)
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
        return None


def link_unnamed(descriptor: int, name: str, dir_fd: int) -> None:
    """Give a name to a file from `open_unnamed`."""
    os.link(f"{_DESCRIPTORS}/{descriptor}", name, dst_dir_fd=dir_fd)


def reopen_read_only(descriptor: int) -> int:
    return os.open(f"{_DESCRIPTORS}/{descriptor}", os.O_RDONLY)


def open_descriptors() -> list[int]:
    """This process's. One of them served to list the others, and is closed already."""
    return list(map(int, os.listdir(_DESCRIPTORS)))


def unnamed_files(directory: str) -> list[os.stat_result]:
    """The files below `directory` that this process holds open, and that have no name."""
    found = {}
    for descriptor in open_descriptors():
        with suppress(OSError):
            file, link = os.fstat(descriptor), f"{_DESCRIPTORS}/{descriptor}"
            if not file.st_nlink and os.readlink(link).startswith(directory):
                found[file.st_ino] = file
    return list(found.values())


def file_clock_ns() -> int:
    """The clock by which the kernel stamps files. It moves only every few milliseconds."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)


def is_private(path: str) -> bool:
    """Whether it is a directory of this user's, not a link to one, where no other can write."""
    try:
        found = os.lstat(path)
    except OSError:
        return False
    is_ours = stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid()
    return is_ours and not found.st_mode & 0o022


def remove_tree(path: str | os.PathLike[str]) -> None:
    """Remove a directory, whatever the depth and modes inside it, and follow no link.

    It may be missing, and another process may be removing it too. Any other failure raises.
    """
    with suppress(FileNotFoundError), _unlocked(path, None) as top:
        while _empty(top, top, 0):
            pass
        os.rmdir(path)


def _empty(directory: int, top: int, depth: int) -> bool:
    """A script can nest directories deeper than Python's stack, which `shutil.rmtree` overflows.

    So those that lie too deep are moved into `top` instead. Gives whether any was.
    """
    has_moved = False
    for entry in list(os.scandir(directory)):
        with suppress(FileNotFoundError):
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry.name, dir_fd=directory)
                continue
            with _unlocked(entry.name, directory) as inner:
                if depth < _RECURSION_MAX:
                    has_moved |= _empty(inner, top, depth + 1)
                    os.rmdir(entry.name, dir_fd=directory)
                else:
                    os.rename(entry.name, os.urandom(8).hex(), src_dir_fd=directory, dst_dir_fd=top)
                    has_moved = True
    return has_moved


@contextmanager
def _unlocked(name: str | os.PathLike[str], parent: int | None) -> Iterator[int]:
    """Opens a directory, and gives its owner all rights to it."""
    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
    try:
        descriptor = os.open(name, flags, dir_fd=parent)
    except PermissionError:  # By name only now, because a confined worker may not do that.
        os.chmod(name, stat.S_IRWXU, dir_fd=parent)
        descriptor = os.open(name, flags, dir_fd=parent)
    try:
        if ~os.fstat(descriptor).st_mode & stat.S_IRWXU:
            os.fchmod(descriptor, stat.S_IRWXU)
        yield descriptor
    finally:
        os.close(descriptor)
