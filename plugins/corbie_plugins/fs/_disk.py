"""Changes to real paths, made through directory descriptors so that no link is followed."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator

from corbie.blobs.job import CHUNK_BYTES, write_all
from corbie.platform.files import link_unnamed, open_unnamed
from corbie.platform.flushing import sync_paths
from corbie.platform.realpaths import open_directory, open_real
from corbie.plugin.syncing import Unsynced

Found = tuple[str, os.stat_result]
"""An entry below a directory: its relative name, and what it is."""


@contextlib.contextmanager
def parent_of(real: str, *, make: Unsynced | None = None) -> Iterator[tuple[int, str]]:
    """The directory that holds a path, and the path's name in it. With `make`, it is made."""
    parent, name = os.path.split(real)
    directory = _open_or_make(make, parent) if make else open_directory(parent)
    try:
        yield directory, name or "."
    finally:
        os.close(directory)


def make_directories(unsynced: Unsynced, real: str) -> None:
    os.close(_open_or_make(unsynced, real))


def _open_or_make(unsynced: Unsynced, real: str) -> int:
    with contextlib.suppress(FileNotFoundError):
        return open_directory(real)
    changed = [real]
    while not os.path.lexists(changed[-1]):
        changed.append(os.path.dirname(changed[-1]))
    directory = open_directory(real, make=True)
    for path in changed:
        unsynced.add(path)
    return directory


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


def write(
    unsynced: Unsynced,
    real: str,
    chunks: Iterable[bytes],
    *,
    append: bool,
    mode: int,
    force_mode: bool,
) -> None:
    """Write a regular file, so that a failure leaves its old contents whole."""
    with parent_of(real, make=unsynced) as (directory, name):
        try:
            old = os.lstat(name, dir_fd=directory)
        except FileNotFoundError:
            old = None
        if old:
            _check_regular(old)
        if append:
            _append(directory, name, chunks, mode if force_mode or not old else None)
        elif old and not os.access(name, os.W_OK, dir_fd=directory, follow_symlinks=False):
            raise _error(errno.EACCES)  # A rename would ignore the file's own mode.
        else:
            mode = old.st_mode if old and not force_mode else mode
            # A rename can reach the disk before the new contents do, and then both are lost.
            sync_first = bool(old) and unsynced.has_contents_to_lose(real)
            _replace(directory, name, chunks, mode, old, sync_first=sync_first)
    if not old:
        unsynced.add_new(real)
        return
    unsynced.add(real)
    if not append:
        unsynced.add(os.path.dirname(real))


def remove(unsynced: Unsynced, real: str, status: os.stat_result, inside: list[Found]) -> None:
    """Remove a path, after the entries that `walk` found in it."""
    for name, found in reversed(inside):
        remove(unsynced, os.path.join(real, name), found, [])
    with parent_of(real) as (directory, name):
        (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(name, dir_fd=directory)
    unsynced.remove(real)


def move(
    unsynced: Unsynced, source: str, target: str, status: os.stat_result, inside: list[Found]
) -> None:
    """Rename a path or, across file systems, copy it whole and only then remove it."""
    entries = [("", status), *inside]
    if unsynced.is_lasting(target):
        unsynced.sync_before_move((_joined(source, name), found) for name, found in entries)
    try:
        _rename(unsynced, source, target)
        return
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
    draft = os.path.join(os.path.dirname(target), _draft_name())
    try:
        _copy_tree(source, draft, entries)
        if unsynced.is_lasting(target):
            sync_paths([_joined(draft, name) for name, s in entries if not stat.S_ISLNK(s.st_mode)])
        _rename(unsynced, draft, target)
    except OSError:
        with contextlib.suppress(OSError):
            remove(
                unsynced, draft, status, list(walk(draft)) if stat.S_ISDIR(status.st_mode) else []
            )
        raise
    if unsynced.is_lasting(target):
        sync_paths([os.path.dirname(target)])
    remove(unsynced, source, status, inside)


def _joined(top: str, name: str) -> str:
    return f"{top}/{name}" if name else top


def _rename(unsynced: Unsynced, source: str, target: str) -> None:
    with parent_of(source) as (old, old_name), parent_of(target, make=unsynced) as (new, new_name):
        os.rename(old_name, new_name, src_dir_fd=old, dst_dir_fd=new)
    unsynced.remove(source)
    unsynced.remove(target)  # What was there has gone, and what is there now has been flushed.


def _copy_tree(source: str, target: str, entries: list[Found]) -> None:
    for name, status in entries:
        _copy(_joined(source, name), _joined(target, name), status)
    for name, status in reversed(entries):  # Last, since filling a directory needs and changes it.
        if not stat.S_ISLNK(status.st_mode):
            descriptor = open_real(_joined(target, name), os.O_RDONLY | os.O_NONBLOCK)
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
        size = before.st_size
        try:
            for chunk in chunks:
                unwritten = memoryview(chunk)
                while unwritten:
                    written = os.write(descriptor, unwritten)
                    size, unwritten = size + written, unwritten[written:]
        except BaseException:
            if os.fstat(descriptor).st_size == size:  # Else this would cut another writer's data.
                os.ftruncate(descriptor, before.st_size)
            raise
    finally:
        os.close(descriptor)


def _replace(
    directory: int,
    name: str,
    chunks: Iterable[bytes],
    mode: int,
    old: os.stat_result | None,
    *,
    sync_first: bool = False,
) -> None:
    draft = _draft_name()
    # Unnamed where the file system allows, so that a killed job leaves nothing behind.
    descriptor = unnamed = open_unnamed(".", directory)
    if descriptor is None:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)
    try:
        for chunk in chunks:
            write_all(descriptor, chunk)
        if old:
            with contextlib.suppress(OSError):  # Only root may give a file away.
                os.fchown(descriptor, old.st_uid, old.st_gid)
        os.fchmod(descriptor, mode & 0o777)
        if sync_first:
            os.fsync(descriptor)
        if unnamed is not None:
            link_unnamed(descriptor, draft, directory)
        os.rename(draft, name, src_dir_fd=directory, dst_dir_fd=directory)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft, dir_fd=directory)
        raise
    finally:
        os.close(descriptor)


def _draft_name() -> str:
    return f".corbie-{os.urandom(8).hex()}"


def _check_regular(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise _error(errno.EISDIR)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file")


def _error(code: int) -> OSError:
    return OSError(code, os.strerror(code))
