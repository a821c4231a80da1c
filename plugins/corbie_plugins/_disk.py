"""Changes to real paths, made through directory descriptors so that no link is followed."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator

from corbie.blobs.job import CHUNK_BYTES, write_all
from corbie.permissions.realpaths import open_directory, open_real

Found = tuple[str, os.stat_result]
"""An entry below a directory: its relative name, and what it is."""


@contextlib.contextmanager
def parent_of(real: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
    """The directory that holds a path, and the path's name in it."""
    parent, name = os.path.split(real)
    directory = open_directory(parent, make=make)
    try:
        yield directory, name or "."
    finally:
        os.close(directory)


def status_of_name(real: str) -> os.stat_result:
    """What is at a path, be it a link."""
    try:
        with parent_of(real) as (directory, name):
            return os.lstat(name, dir_fd=directory)
    except NotADirectoryError:
        raise _error(errno.ENOENT) from None


def entries_of(real: str) -> list[Found]:
    """A directory's own entries, sorted by name."""
    directory = open_real(real, os.O_RDONLY | os.O_DIRECTORY)
    try:
        found = []
        for name in sorted(os.listdir(directory)):
            with contextlib.suppress(FileNotFoundError):
                found.append((name, os.lstat(name, dir_fd=directory)))
        return found
    finally:
        os.close(directory)


def walk(root: str, entries: Callable[[str], list[Found]] = entries_of) -> Iterator[Found]:
    """Everything below a directory, each directory before its contents. Links are not entered."""
    pending = entries_of(root)[::-1]
    while pending:
        name, status = pending.pop()
        yield name, status
        if stat.S_ISDIR(status.st_mode):
            inside = entries(os.path.join(root, name))
            pending += [(f"{name}/{child}", found) for child, found in reversed(inside)]


def write(real: str, chunks: Iterable[bytes], *, append: bool, mode: int, force_mode: bool) -> None:
    """Write a regular file, so that a failure leaves its old contents whole."""
    with parent_of(real, make=True) as (directory, name):
        try:
            old = os.lstat(name, dir_fd=directory)
        except FileNotFoundError:
            old = None
        if old:
            _check_regular(old)
        if append:
            _append(directory, name, chunks, mode if force_mode or not old else None)
        elif old and not os.access(name, os.W_OK, dir_fd=directory, follow_symlinks=False):
            raise _error(errno.EACCES)  # A rename would not ask the file.
        else:
            _replace(directory, name, chunks, old.st_mode if old and not force_mode else mode, old)


def remove(real: str, status: os.stat_result, inside: list[Found]) -> None:
    """Remove a path, after the entries that `walk` found in it."""
    for name, found in reversed(inside):
        remove(os.path.join(real, name), found, [])
    with parent_of(real) as (directory, name):
        (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(name, dir_fd=directory)


def move(source: str, target: str, status: os.stat_result, inside: list[Found]) -> None:
    """Rename a path or, across file systems, copy it whole and only then remove it."""
    try:
        _rename(source, target)
        return
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
    draft = os.path.join(os.path.dirname(target), _draft_name())
    try:
        _copy_tree(source, draft, [("", status), *inside])
        _rename(draft, target)
    except OSError:
        with contextlib.suppress(OSError):
            remove(draft, status, list(walk(draft)) if stat.S_ISDIR(status.st_mode) else [])
        raise
    remove(source, status, inside)


def _rename(source: str, target: str) -> None:
    with parent_of(source) as (old, old_name), parent_of(target, make=True) as (new, new_name):
        os.rename(old_name, new_name, src_dir_fd=old, dst_dir_fd=new)


def _copy_tree(source: str, target: str, entries: list[Found]) -> None:
    for name, status in entries:
        _copy(f"{source}/{name}".rstrip("/"), f"{target}/{name}".rstrip("/"), status)
    for name, status in reversed(entries):  # Last, since filling a directory needs and changes it.
        if not stat.S_ISLNK(status.st_mode):
            descriptor = open_real(f"{target}/{name}".rstrip("/"), os.O_RDONLY | os.O_NONBLOCK)
            try:
                os.utime(descriptor, ns=(status.st_atime_ns, status.st_mtime_ns))
                os.fchmod(descriptor, status.st_mode & 0o777)
            finally:
                os.close(descriptor)


def _copy(source: str, target: str, status: os.stat_result) -> None:
    with parent_of(source) as (old, old_name), parent_of(target) as (new, new_name):
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(new_name, 0o700, dir_fd=new)
        elif stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(old_name, dir_fd=old), new_name, dir_fd=new)
        else:
            _check_regular(status)
            with open(open_real(source, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
                _check_regular(os.fstat(file.fileno()))
                _replace(new, new_name, iter(lambda: file.read(CHUNK_BYTES), b""), 0o600, None)


def _append(directory: int, name: str, chunks: Iterable[bytes], mode: int | None) -> None:
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    descriptor = os.open(name, flags, 0o600, dir_fd=directory)
    try:
        before = os.fstat(descriptor)
        _check_regular(before)
        if mode is not None:
            os.fchmod(descriptor, mode & 0o777)
        try:
            for chunk in chunks:
                write_all(descriptor, chunk)
        except BaseException:
            os.ftruncate(descriptor, before.st_size)
            raise
    finally:
        os.close(descriptor)


def _replace(
    directory: int, name: str, chunks: Iterable[bytes], mode: int, old: os.stat_result | None
) -> None:
    draft = _draft_name()
    descriptor, is_named = _open_draft(directory, draft)
    try:
        for chunk in chunks:
            write_all(descriptor, chunk)
        if old:
            with contextlib.suppress(OSError):  # Only root may give a file away.
                os.fchown(descriptor, old.st_uid, old.st_gid)
        os.fchmod(descriptor, mode & 0o777)
        if not is_named:
            os.link(f"/proc/self/fd/{descriptor}", draft, dst_dir_fd=directory)
        os.rename(draft, name, src_dir_fd=directory, dst_dir_fd=directory)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft, dir_fd=directory)
        raise
    finally:
        os.close(descriptor)


def _open_draft(directory: int, name: str) -> tuple[int, bool]:
    """A new file, unnamed where the file system can, so that a killed job leaves nothing behind."""
    try:
        return os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o600, dir_fd=directory), False
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
    return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory), True


def _draft_name() -> str:
    return f".corbie-{os.urandom(8).hex()}"


def _check_regular(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise _error(errno.EISDIR)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file")


def _error(code: int) -> OSError:
    return OSError(code, os.strerror(code))
