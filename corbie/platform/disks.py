"""What kind of disk a directory is on."""

import os
from contextlib import suppress

_MOUNTS = "/proc/self/mountinfo"
_NETWORK_TYPES = frozenset(
    {"nfs", "nfs4", "cifs", "smb3", "afs", "ceph", "lustre", "gpfs", "beegfs"}
    | {f"fuse.{name}" for name in ("sshfs", "glusterfs", "ceph-fuse", "s3fs", "gcsfuse", "rclone")}
)


def network_type_of(directory: str | os.PathLike[str], mounts: str = _MOUNTS) -> str | None:
    """The type of the directory's file system, such as `nfs4`, if that is on another computer."""
    device = os.stat(directory).st_dev
    wanted = f"{os.major(device)}:{os.minor(device)}"
    with suppress(OSError), open(mounts, encoding="utf-8", errors="replace") as lines:
        for line in lines:
            if line.split(maxsplit=3)[2] == wanted:
                type = line.partition(" - ")[2].split()[0]
                return type if type in _NETWORK_TYPES else None
    return None
