"""The private directory that holds the workers' own, in a /tmp that is shared and gets cleaned.

Once a cleaner has removed it, any user can put a directory or a link under its name. So its name
is trusted only while `is_private` holds. This module is imported before the template starts, and
imports nothing slow.
"""

import os
import stat


def make_root() -> str:
    """A new directory in `TMPDIR`."""
    parent = os.path.realpath(os.environ.get("TMPDIR") or "/tmp")
    root = os.path.join(parent, f"corbie-{os.urandom(8).hex()}")
    os.mkdir(root, 0o700)
    return root


def is_private(path: str) -> bool:
    """Whether it is a directory of this user's, not a link to one, where no other can write."""
    try:
        found = os.lstat(path)
    except OSError:
        return False
    is_ours = stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid()
    return is_ours and not found.st_mode & 0o022


def remake_root(root: str, parent_owner: int) -> bool:
    """Make it again, with `TMPDIR` if that went too. False if someone else has taken its name.

    Raises OSError if `TMPDIR` has become a link, or belongs neither to us nor to its first owner.
    """
    parent = os.path.dirname(root)
    if not os.path.lexists(parent):
        os.mkdir(parent, 0o700)
    is_trusted = os.lstat(parent).st_uid in (parent_owner, os.geteuid())
    if not is_trusted or os.path.realpath(parent) != parent:
        raise PermissionError(0, "it was replaced by a link or by another user's directory", parent)
    try:
        os.mkdir(root, 0o700)
    except FileExistsError:
        return is_private(root)
    return True
