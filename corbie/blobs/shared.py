"""A store that many computers share: a directory, or a bucket of S3.

It holds blobs under their hash, and small objects under a name. Every read is checked.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import obstore
from blake3 import blake3
from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from corbie.base.errors import StoreError, UnknownName, UsageError
from corbie.base.limits import MIB
from corbie.blobs.store import sync_directory

DRAFTS = "drafts"
"""The folder in which a writer that was killed may have left a file."""

_DIGEST_BYTES = 32
_FIRST_ANSWER_S = 4
_ANSWER_S = 30


class Unreachable(StoreError):
    """The store did not do as it was asked. It may, later."""


class Stat(NamedTuple):
    size: int
    modified_ms: int


class SharedStore:
    """Keys are paths with `/`. An object appears whole or not at all, and durably."""

    def __init__(self, location: str) -> None:
        self.location = location
        self.directory = None if "://" in location else Path(os.path.realpath(location))
        self._objects: _Directory | _Bucket
        if self.directory:
            self._objects = _Directory(self.directory)
            self.id = self._identify()
        elif re.fullmatch(r"s3://[\w.-]+(/.*)?", location):
            with self._reaching():
                self._objects = _Bucket(location, _FIRST_ANSWER_S, retries=0)
                self.id = self._identify()
                self._objects = _Bucket(location, _ANSWER_S, retries=4)
        else:
            raise UsageError(f"--blobs {location}: give a directory, or s3://BUCKET/PATH")

    def _identify(self) -> str:
        """The same for all who reach this store, by whatever path."""
        while (id := self.read("id")) is None:
            self.create("id", os.urandom(8))
        return id.hex()

    # Named objects

    def write(self, key: str, data: bytes) -> None:
        with self._reaching():
            self._objects.put(key, BytesIO(_digest(key, data) + data), replace=True)

    def create(self, key: str, data: bytes) -> bool:
        """Write unless the key is taken. Of several who race, one gets True."""
        with self._reaching():
            try:
                self._objects.put(key, BytesIO(_digest(key, data) + data), replace=False)
            except (FileExistsError, AlreadyExistsError):
                return False
        return True

    def read(self, key: str) -> bytes | None:
        with self._reaching():
            try:
                stored = b"".join(self._objects.get(key))
            except FileNotFoundError:
                return None
        data = stored[_DIGEST_BYTES:]
        if stored[:_DIGEST_BYTES] != _digest(key, data):
            raise StoreError(f"{key} in {self.location} is damaged: it does not match its hash")
        return data

    # Blobs

    def put_blob(
        self, folder: str, chunks: Iterable[bytes], hold: Callable[[str], None]
    ) -> tuple[str, int]:
        """Store contents; give their hash and size. `hold(hash)` is called before they appear."""
        with TemporaryFile() as file:
            digest, size = _copy(chunks, file), file.tell()
            hold(digest)
            file.seek(0)
            with self._reaching():
                self._objects.put(blob_key(folder, digest), file, replace=True)
        return digest, size

    def open_blob(self, folder: str, digest: str) -> int:
        """A read-only descriptor of a private copy that has been checked. The caller closes it."""
        with self._reaching(), TemporaryFile() as file:
            try:
                found = _copy(self._objects.get(blob_key(folder, digest)), file)
            except FileNotFoundError:
                raise UnknownName(f"there is no blob {digest}") from None
            if found != digest:
                raise StoreError(f"the blob {digest} is damaged: it does not match its hash")
            return os.open(f"/proc/self/fd/{file.fileno()}", os.O_RDONLY)

    # Both

    def names(self, folder: str) -> list[str]:
        """The keys below a folder, without the folder, sorted."""
        with self._reaching():
            return sorted(self._objects.names(folder))

    def size(self, folder: str) -> int:
        """The bytes in all the objects below a folder."""
        with self._reaching():
            return sum(self._objects.sizes(folder))

    def stat(self, key: str) -> Stat | None:
        with self._reaching(), suppress(FileNotFoundError):
            return self._objects.stat(key)
        return None

    def remove(self, key: str) -> None:
        with self._reaching(), suppress(FileNotFoundError):
            self._objects.remove(key)

    def remove_folder(self, folder: str) -> None:
        with self._reaching(), suppress(FileNotFoundError):
            self._objects.remove_folder(folder)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (OSError, BaseError) as error:
            cause = getattr(error, "strerror", None) or str(error).partition("\n\nDebug source")[0]
            advice = "" if self.directory else "; check the bucket's name and the AWS_* variables"
            raise Unreachable(
                f"cannot use the shared blobs at {self.location}: {' '.join(cause.split())}{advice}"
            ) from None


def blob_key(folder: str, digest: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise UnknownName(f"there is no blob {digest[:64]}")
    return f"{folder}/{digest[:2]}/{digest}"


def _digest(key: str, data: bytes) -> bytes:
    return blake3(key.encode() + b"\0").update(data).digest()


def _copy(chunks: Iterable[bytes], file: IO[bytes]) -> str:
    hasher = blake3()
    for chunk in chunks:
        hasher.update(chunk)
        file.write(chunk)
    file.flush()
    return hasher.hexdigest()


class _Directory:
    """Not obstore's own, which does not wait for the disk."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, key: str, file: IO[bytes], *, replace: bool) -> None:
        path, draft = self._root / key, self._root / DRAFTS / os.urandom(12).hex()
        self._make(draft.parent)
        self._make(path.parent)
        try:
            with open(draft, "xb") as copy:
                shutil.copyfileobj(file, copy, MIB)
                copy.flush()
                os.fsync(copy.fileno())
            (os.replace if replace else os.link)(draft, path)
        finally:
            draft.unlink(missing_ok=True)
        sync_directory(path.parent)

    def get(self, key: str) -> Iterator[bytes]:
        with open(self._root / key, "rb") as file:
            while chunk := file.read(MIB):
                yield chunk

    def names(self, folder: str) -> Iterator[str]:
        top = f"{self._root}/{folder}/"
        for directory, _, files in os.walk(top):
            yield from (os.path.join(directory[len(top) :], name) for name in files)

    def sizes(self, folder: str) -> Iterator[int]:
        for name in self.names(folder):
            with suppress(FileNotFoundError):
                yield self.stat(f"{folder}/{name}").size

    def stat(self, key: str) -> Stat:
        found = (self._root / key).stat()
        return Stat(found.st_size, found.st_mtime_ns // 1_000_000)

    def remove(self, key: str) -> None:
        (self._root / key).unlink()

    def remove_folder(self, folder: str) -> None:
        shutil.rmtree(self._root / folder)

    def _make(self, folder: Path) -> None:
        if not folder.exists():
            self._make(folder.parent)
            is_inside = self._root in folder.parents
            folder.mkdir(mode=0o777 if is_inside else 0o700, exist_ok=True)
            sync_directory(folder.parent)


class _Bucket:
    def __init__(self, url: str, answer_s: int, *, retries: int) -> None:
        wait = timedelta(seconds=answer_s)
        self._store = S3Store.from_url(
            url,
            client_options={
                "allow_http": True,  # Only an endpoint that was written with http:// uses it.
                "connect_timeout": timedelta(seconds=_FIRST_ANSWER_S),
                "read_timeout": wait,
                "timeout": timedelta(days=1),  # A blob may have any size.
            },
            retry_config={"max_retries": retries, "retry_timeout": wait},
        )

    def put(self, key: str, file: IO[bytes], *, replace: bool) -> None:
        obstore.put(self._store, key, file, mode="overwrite" if replace else "create")

    def get(self, key: str) -> Iterator[bytes]:
        return map(bytes, obstore.get(self._store, key).stream(MIB))

    def names(self, folder: str) -> Iterator[str]:
        for page in obstore.list(self._store, folder, chunk_size=1000):
            yield from (found["path"][len(folder) + 1 :] for found in page)

    def sizes(self, folder: str) -> Iterator[int]:
        for page in obstore.list(self._store, folder, chunk_size=1000):
            yield from (found["size"] for found in page)

    def stat(self, key: str) -> Stat:
        found = obstore.head(self._store, key)
        return Stat(found["size"], round(found["last_modified"].timestamp() * 1000))

    def remove(self, key: str) -> None:
        obstore.delete(self._store, key)

    def remove_folder(self, folder: str) -> None:
        obstore.delete(self._store, [f"{folder}/{name}" for name in self.names(folder)])
