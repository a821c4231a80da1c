"""The mounted file systems, and which kind a directory is on."""

import os
from contextlib import suppress
from typing import NamedTuple

_MOUNTS = "/proc/self/mountinfo"
_NETWORK_TYPES = frozenset(
    {"nfs", "nfs4", "cifs", "smb3", "afs", "ceph", "lustre", "gpfs", "beegfs"}
    | {f"fuse.{name}" for name in ("sshfs", "glusterfs", "ceph-fuse", "s3fs", "gcsfuse", "rclone")}
)


class Mount(NamedTuple):
    device: str
    point: str
    type: str
    source: str


def mounts(table: str = _MOUNTS) -> list[Mount]:
    with open(table, encoding="utf-8", errors="surrogateescape") as lines:
        halves = [[half.split(" ") for half in line.split(" - ", 1)] for line in lines]
    return [Mount(a[2], a[4].replace("\\040", " "), b[0], b[1]) for a, b in halves]


def network_type_of(directory: str | os.PathLike[str], table: str = _MOUNTS) -> str | None:
    """The type of the directory's file system, such as `nfs4`, if that is on another computer."""
    number = os.stat(directory).st_dev
    device = f"{os.major(number)}:{os.minor(number)}"
    with suppress(OSError):
        for mount in mounts(table):
            if mount.device == device and mount.type in _NETWORK_TYPES:
                return mount.type
    return None
