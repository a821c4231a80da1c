"""A shared store's objects as files. obstore's own local store does not wait for the disk."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import IO

from corbie.blobs.store import sync_directory
from corbie.core.directories import entries_in, files_below
from corbie.core.limits import MIB
from corbie.platform.files import remove_tree

DRAFTS = "drafts"
"""The folder in which a writer that was killed may have left a file."""


class Directory:
    """Raises `OSError`, and `FileNotFoundError` for a key that it lacks."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, key: str, file: IO[bytes]) -> None:
        with self._drafting(key, file) as (draft, path):
            os.replace(draft, path)

    def create(self, key: str, data: bytes) -> bool:
        with self._drafting(key, BytesIO(data)) as (draft, path):
            try:
                os.link(draft, path)
            except FileExistsError:
                # NFS repeats a request whose answer was lost, and then reports our own link.
                return draft.stat().st_nlink > 1
            return True

    def get(self, key: str) -> Iterator[bytes]:
        with open(self._root / key, "rb") as file:
            while chunk := file.read(MIB):
                yield chunk

    def names(self, folder: str) -> Iterator[str]:
        return files_below(self._root / folder)

    def folders(self, folder: str) -> Iterator[str]:
        return (entry.name for entry in entries_in(self._root / folder) if entry.is_dir())

    def sizes(self, folder: str) -> Iterator[int]:
        for name in self.names(folder):
            with suppress(FileNotFoundError):
                yield self.stat(f"{folder}/{name}")[0]

    def stat(self, key: str) -> tuple[int, int]:
        """The object's size, and when it was written, in milliseconds."""
        found = os.stat(f"{self._root}/{key}")
        return found.st_size, found.st_mtime_ns // 1_000_000

    def remove(self, key: str) -> None:
        (self._root / key).unlink()

    def remove_folder(self, folder: str) -> None:
        remove_tree(self._root / folder)

    @contextmanager
    def _drafting(self, key: str, file: IO[bytes]) -> Iterator[tuple[Path, Path]]:
        """Gives a synced copy of the file, and the path at which the block is to put it."""
        path, draft = self._root / key, self._root / DRAFTS / os.urandom(12).hex()
        self._make(draft.parent)
        self._make(path.parent)
        try:
            with open(draft, "xb") as copy:
                shutil.copyfileobj(file, copy, MIB)
                copy.flush()
                os.fsync(copy.fileno())
            yield draft, path
        finally:
            draft.unlink(missing_ok=True)
        sync_directory(path.parent)

    def _make(self, folder: Path) -> None:
        if not folder.exists():
            self._make(folder.parent)
            is_inside = self._root in folder.parents
            folder.mkdir(mode=0o777 if is_inside else 0o700, exist_ok=True)
            sync_directory(folder.parent)
