"""Listing directories without hiding errors.

`os.walk` and `Path.glob` skip a directory that they cannot read, so it looks empty. Here only a
directory that does not exist is empty, and any other failure raises `OSError`.
"""

import os
from collections.abc import Iterator
from pathlib import Path


def entries_in(directory: Path | str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            return list(entries)
    except FileNotFoundError:
        if os.path.islink(directory):  # Its target may be a disk that is not mounted.
            raise
        return []


def files_below(directory: Path | str) -> Iterator[str]:
    """The path of every file at any depth, relative to `directory`."""
    for entry in entries_in(directory):
        if entry.is_dir() or (entry.is_symlink() and not os.path.exists(entry)):
            yield from (f"{entry.name}/{name}" for name in files_below(entry.path))
        else:
            yield entry.name
