"""A store that many computers share: a directory, or a bucket of S3.

It holds blobs under their hash, and small objects under a name. Every read is checked.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from blake3 import blake3
from obstore.exceptions import BaseError

from corbie.blobs.bucket import Bucket
from corbie.blobs.directory import Directory
from corbie.core.errors import StoreError, UnknownName, UsageError
from corbie.platform.files import reopen_read_only

_ID_KEY = "id"
_DIGEST_BYTES = 32
_FIRST_TIMEOUT_S = 4
_TIMEOUT_S = 30


class Unreachable(StoreError):
    """A request to the store failed, and may succeed if it is retried."""


class Stat(NamedTuple):
    size: int
    modified_ms: int


class SharedStore:
    """Keys are paths with `/`. An object appears whole or not at all, and durably.

    None and an empty list mean that the store has no such objects. A failure to find out raises.
    """

    def __init__(self, location: str) -> None:
        self.location = location
        self.directory = None if "://" in location else Path(os.path.realpath(location))
        self.id = ""
        """The same for all who reach this store, by whatever path."""
        self._objects: Directory | Bucket
        if self.directory:
            self._objects = Directory(self.directory)
            self._identify()
        elif re.fullmatch(r"s3://[\w.-]+(/.*)?", location):
            with self._translating_errors():
                self._objects = Bucket(location, _FIRST_TIMEOUT_S)
                self._identify()
                self._objects = Bucket(location, _TIMEOUT_S)
        else:
            raise UsageError(f"--blobs {location}: give a directory, or s3://BUCKET/PATH")

    def _identify(self) -> None:
        while (id := self.read(_ID_KEY)) is None:
            self.create(_ID_KEY, os.urandom(8))
        self.id = id.hex()

    # Named objects

    def write(self, key: str, data: bytes) -> None:
        with self._writing():
            self._objects.put(key, BytesIO(_digest(key, data) + data))

    def create(self, key: str, data: bytes) -> bool:
        """Write unless the key is taken. Of several who race, exactly one gets True."""
        with self._writing():
            return self._objects.create(key, _digest(key, data) + data)

    def read(self, key: str) -> bytes | None:
        with self._unless_missing():
            stored = b"".join(self._objects.get(key))
            data = stored[_DIGEST_BYTES:]
            if stored[:_DIGEST_BYTES] != _digest(key, data):
                raise StoreError(f"{key} in {self.location} is damaged: it does not match its hash")
            return data
        return None

    # Blobs

    def put_blob(
        self, folder: str, chunks: Iterable[bytes], hold: Callable[[str], None]
    ) -> tuple[str, int]:
        """Store contents; give their hash and size. `hold(hash)` is called before they appear."""
        with TemporaryFile() as file:
            digest, size = _copy(chunks, file), file.tell()
            hold(digest)
            file.seek(0)
            with self._writing():
                self._objects.put(blob_key(folder, digest), file)
        return digest, size

    def open_blob(self, folder: str, digest: str) -> int:
        """A read-only descriptor of a private copy that has been checked. The caller closes it."""
        with self._translating_errors(), TemporaryFile() as file:
            found = None
            with self._unless_missing():
                found = _copy(self._objects.get(blob_key(folder, digest)), file)
            if found is None:
                raise UnknownName(f"there is no blob {digest}")
            if found != digest:
                raise StoreError(f"the blob {digest} is damaged: it does not match its hash")
            return reopen_read_only(file.fileno())

    # Both

    def names(self, folder: str) -> list[str]:
        """The keys below a folder, without the folder, sorted."""
        with self._listing():
            return sorted(self._objects.names(folder))

    def folders(self, folder: str) -> list[str]:
        """The names of the folders directly below a folder, sorted."""
        with self._listing():
            return sorted(self._objects.folders(folder))

    def size(self, folder: str) -> int:
        """The bytes in all the objects below a folder."""
        with self._listing():
            return sum(self._objects.sizes(folder))

    def stat(self, key: str) -> Stat | None:
        with self._unless_missing():
            return Stat(*self._objects.stat(key))
        return None

    def remove(self, key: str) -> None:
        with self._unless_missing():
            self._objects.remove(key)

    def remove_folder(self, folder: str) -> None:
        with self._listing():
            self._objects.remove_folder(folder)

    # Telling "absent" from "unreachable"

    @contextmanager
    def _unless_missing(self) -> Iterator[None]:
        """Leaves the block if its object does not exist."""
        with self._translating_errors():
            try:
                yield
            except FileNotFoundError as error:
                if self.directory or "<Code>NoSuchKey</Code>" not in str(error):
                    self._check_present()

    @contextmanager
    def _listing(self) -> Iterator[None]:
        """A bucket that is gone fails a listing by itself. A directory would look empty."""
        with self._translating_errors():
            yield
            if self.directory:
                self._check_present()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A write below an empty mount point would succeed, and be hidden by the next mount."""
        with self._translating_errors():
            if self.directory:
                self._check_present()
            yield

    def _check_present(self) -> None:
        """An unmounted disk, a deleted bucket and a wrongly routed gateway lack every key."""
        if self.id:
            with suppress(FileNotFoundError):
                self._objects.stat(_ID_KEY)
                return
            raise OSError(f'the store is gone: its object "{_ID_KEY}" is missing')

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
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
