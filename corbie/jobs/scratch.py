"""Removing a directory that a job had the run of."""

import os
from contextlib import suppress


def remove_tree(path: str) -> None:
    """Remove `path`, whatever the depth and modes inside it, and follow no link.

    `shutil.rmtree` recurses, and a script can nest directories deeper than Python's stack. Here
    each directory is first moved up to the top, so the depth is never more than two.
    """
    with suppress(FileNotFoundError):
        if os.path.islink(path) or not os.path.isdir(path):
            return os.unlink(path)
        os.chmod(path, 0o700)
        pending = _empty(path, path)
        while pending:
            directory = pending.pop()
            pending += _empty(directory, path)
            os.rmdir(directory)
        os.rmdir(path)


def _empty(directory: str, top: str) -> list[str]:
    """Remove the files in `directory`; move its directories into `top`, and list them."""
    moved = []
    for entry in list(os.scandir(directory)):
        if entry.is_dir(follow_symlinks=False):
            os.chmod(entry.path, 0o700)
            moved.append(f"{top}/{os.urandom(8).hex()}")
            os.rename(entry.path, moved[-1])
        else:
            os.unlink(entry.path)
    return moved
