"""Flushing files to disk, one by one or a whole file system at once."""

import errno
import os
from collections.abc import Collection, Iterable
from contextlib import suppress

from corbie.platform.disks import mounts
from corbie.platform.libc import checked, syncfs
from corbie.platform.realpaths import is_within, open_real

_SEPARATE_SYNCS_MAX = 256  # For more paths than this, one flush of their file system is quicker.
_NOT_SYNCABLE = (errno.EINVAL, errno.EROFS, errno.ENOTSUP)


def sync_paths(paths: Collection[str]) -> None:
    """Flush files and directories. Raises OSError."""
    if len(paths) > _SEPARATE_SYNCS_MAX:
        return _sync_file_systems(paths)
    unopened = []
    for real in sorted(paths, reverse=True):  # Each file before its directory.
        if (descriptor := _open_to_sync(real, os.O_RDONLY, os.O_WRONLY)) is None:
            unopened.append(real)  # It has been moved, or this process may not read it.
            continue
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in _NOT_SYNCABLE:
                raise OSError(error.errno, error.strerror, real) from None
        finally:
            os.close(descriptor)
    _sync_file_systems(unopened)


def sync_trees(roots: set[str]) -> None:
    """Flush the file systems that hold `roots`, and the disks that are mounted below them."""
    disks = [mount.point for mount in mounts() if mount.source.startswith("/dev/")]
    _sync_file_systems(roots | {disk for disk in disks for root in roots if is_within(disk, root)})


def _sync_file_systems(paths: Iterable[str]) -> None:
    synced = set()
    for real in paths:
        while not os.path.lexists(real):
            real = os.path.dirname(real)
        with suppress(FileNotFoundError):
            if (device := os.lstat(real).st_dev) in synced:
                continue
            ways = (os.O_RDONLY, os.O_WRONLY, os.O_WRONLY | os.O_TMPFILE)
            if (descriptor := _open_to_sync(real, *ways)) is not None:
                try:
                    checked(syncfs(descriptor))
                finally:
                    os.close(descriptor)
                synced.add(device)


def _open_to_sync(real: str, *ways: int) -> int | None:
    for flags in ways:
        with suppress(OSError):
            return open_real(real, flags | os.O_NONBLOCK | os.O_NOCTTY)
    return None
