"""A directory of blobs, each stored once under its BLAKE3 hash."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from blake3 import blake3

from corbie.core.directories import entries_in
from corbie.core.errors import StoreError, UnknownName
from corbie.core.limits import MIB
from corbie.core.values import Blob
from corbie.platform.files import remove_tree

_CHUNK_BYTES = MIB
_PARTIAL = "partial"
_DIGEST = re.compile("[0-9a-f]{64}")


def chunks_of(descriptor: int, size: int) -> Iterator[bytes]:
    """The first `size` bytes of a regular file, whatever its descriptor's position."""
    for offset in range(0, size, _CHUNK_BYTES):
        yield os.pread(descriptor, min(_CHUNK_BYTES, size - offset), offset)


def checked(chunks: Iterable[bytes], digest: str) -> Iterator[bytes]:
    """The same chunks. The last is held back until they are known to match the hash."""
    hasher, held = blake3(), b""
    for chunk in chunks:
        if held:
            yield held
        hasher.update(held := chunk)
    if hasher.hexdigest() != digest:
        raise StoreError(f"the blob {digest} is damaged: it does not match its hash")
    yield held


class BlobStore:
    """A file appears whole or not at all. With `durable`, it is on the disk once `put` returns."""

    def __init__(self, directory: Path, *, durable: bool) -> None:
        self.directory = directory
        self._durable = durable

    def put(self, chunks: Iterable[bytes], hold: Callable[[str, int], None]) -> tuple[str, int]:
        """Store contents; give their hash and size.

        `hold(hash, size)` is called before the file gets its name, so that a collector which
        honours holds never removes a blob that is being stored again.
        """
        partial = self.directory / _PARTIAL / os.urandom(12).hex()
        hasher = blake3()
        try:
            partial.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(partial, "xb") as file:
                for chunk in chunks:
                    hasher.update(chunk)
                    file.write(chunk)
                size = file.tell()
                if self._durable:
                    file.flush()
                    os.fsync(file.fileno())
            digest = hasher.hexdigest()
            hold(digest, size)
            self._publish(partial, self._path(digest))
        except OSError as error:
            raise StoreError(f"cannot store a blob in {self.directory}: {error.strerror}") from None
        finally:
            with suppress(OSError):
                partial.unlink()
        return digest, size

    def open(self, digest: str) -> int:
        """A read-only descriptor, which the caller closes."""
        with self._failing_to("read"), suppress(FileNotFoundError):
            return os.open(self._path(digest), os.O_RDONLY)
        raise _unknown(digest)

    def size_of(self, digest: str) -> int:
        with self._failing_to("read"), suppress(FileNotFoundError):
            return self._path(digest).stat().st_size
        raise _unknown(digest)

    def read(self, blob: Blob) -> Iterator[bytes]:
        """The contents, in chunks, checked against their hash."""
        descriptor = self.open(blob.hash)
        try:
            with self._failing_to("read"):
                yield from checked(chunks_of(descriptor, blob.size), blob.hash)
        finally:
            os.close(descriptor)

    def hashes(self) -> Iterator[str]:
        with self._failing_to("list"):
            for folder in entries_in(self.directory):
                if len(folder.name) == 2:
                    names = (entry.name for entry in entries_in(folder.path))
                    yield from filter(_DIGEST.fullmatch, names)

    def remove(self, digest: str) -> int:
        """Remove a blob if it is there; give the bytes freed."""
        with self._failing_to("remove"), suppress(UnknownName, FileNotFoundError):
            size = self.size_of(digest)
            self._path(digest).unlink()
            return size
        return 0

    def remove_partial(self, untouched_since_ms: int) -> None:
        """Remove what writers that were killed left behind."""
        with self._failing_to("remove"):
            for entry in entries_in(self.directory / _PARTIAL):
                with suppress(FileNotFoundError):
                    if entry.stat().st_mtime * 1000 < untouched_since_ms:
                        os.unlink(entry)

    def remove_all(self) -> None:
        with self._failing_to("remove"):
            remove_tree(self.directory)

    @contextmanager
    def _failing_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = error.strerror or error
            raise StoreError(f"cannot {verb} the blobs in {self.directory}: {cause}") from None

    def _path(self, digest: str) -> Path:
        if not _DIGEST.fullmatch(digest):
            raise _unknown(digest)
        return self.directory / digest[:2] / digest

    def _publish(self, partial: Path, path: Path) -> None:
        is_new_folder = not path.parent.exists()
        path.parent.mkdir(exist_ok=True)
        partial.replace(path)
        if self._durable:
            for folder in path.parents[: 4 if is_new_folder else 1]:
                sync_directory(folder)


def sync_directory(path: Path) -> None:
    """Put a directory's entries on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _unknown(digest: str) -> UnknownName:
    return UnknownName(f"there is no blob {digest[:64]}")
