"""The blobs of one job: those it makes, and those it was given."""

import errno
import io
import os
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from blake3 import blake3

from corbie.core.errors import Failed
from corbie.core.limits import KIB, MIB
from corbie.core.values import Blob
from corbie.platform.files import open_unnamed

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

CHUNK_BYTES = 256 * KIB
_SMALL_BYTES_MAX = 256 * KIB  # A larger blob is never kept in memory.
_MEMORY_BYTES_MAX = 8 * MIB  # All the small ones together.
_FILES_MAX = 32  # Beyond this many files of their own, blobs share one.
_FETCHED_MAX = 32  # Descriptors of given blobs that stay open.


class JobBlobs:
    """Makes and reads blobs. `fetch` gives a read-only descriptor of one made elsewhere."""

    __slots__ = ("_directory", "_fetch", "_fetched", "_files", "_made", "_memory_bytes", "_shared")

    def __init__(self, directory: str, fetch: Callable[[Blob], int]) -> None:
        self._directory = directory
        self._fetch = fetch
        self._made: dict[str, bytes | tuple[int, int]] = {}  # Contents, or a file and an offset.
        self._memory_bytes = 0
        self._files: list[int] = []
        self._shared: int | None = None
        self._fetched: dict[str, int] = {}

    def make_bytes(self, data: bytes, type: str) -> Blob:
        return self.make((data,), type)

    def make(self, chunks: Iterable[bytes], type: str) -> Blob:
        """A blob of a stream, in constant memory."""
        with self.writer() as writer:
            for chunk in chunks:
                writer.write(chunk)
            return writer.finish(type)

    def writer(self) -> "BlobWriter":
        """A file to write, whose `finish(type)` gives the blob. Closing it sooner discards it."""
        return BlobWriter(self)

    def read_range(self, blob: Blob, start: int, length: int) -> bytes:
        """Part of a blob, clipped to its end."""
        length = min(length, blob.size - start)
        if length <= 0:
            return b""
        location = self._made.get(blob.hash)
        if isinstance(location, bytes):
            return location[start : start + length]
        descriptor, offset = location or (self._given(blob), 0)
        data = os.pread(descriptor, length, offset + start)
        if len(data) < length:
            raise _damaged(blob)
        return data

    def read(self, blob: Blob) -> bytes:
        """A whole blob, checked against its hash. The caller bounds the size."""
        data = self.read_range(blob, 0, blob.size)
        if blob.hash not in self._made and blake3(data).hexdigest() != blob.hash:
            raise _damaged(blob)
        return data

    def chunks(self, blob: Blob) -> Iterator[bytes]:
        """A whole blob in pieces. The last is withheld if the hash does not match."""
        hasher = None if blob.hash in self._made else blake3()
        for start in range(0, blob.size, CHUNK_BYTES):
            chunk = self.read_range(blob, start, CHUNK_BYTES)
            if hasher:
                hasher.update(chunk)
                if start + len(chunk) == blob.size and hasher.hexdigest() != blob.hash:
                    raise _damaged(blob)
            yield chunk

    def open(self, blob: Blob) -> io.BufferedReader:
        """A blob as a seekable file, which holds no descriptor. Read in order, it is checked."""
        return io.BufferedReader(_BlobReader(self, blob), 64 * KIB)

    def export(self, blob: Blob) -> bytes | int | None:
        """A blob made here: its contents, or a new descriptor that the caller closes."""
        location = self._made.get(blob.hash)
        if not isinstance(location, tuple):
            return location
        if location[0] != self._shared:
            descriptor = os.dup(location[0])
        elif blob.size <= _SMALL_BYTES_MAX:
            return self.read(blob)
        else:
            descriptor = self._new_file()
            for chunk in self.chunks(blob):
                write_all(descriptor, chunk)
        os.lseek(descriptor, 0, os.SEEK_SET)
        return descriptor

    def close(self) -> None:
        for descriptor in (*self._files, *self._fetched.values()):
            os.close(descriptor)
        self._made, self._files, self._fetched, self._shared = {}, [], {}, None

    def _given(self, blob: Blob) -> int:
        if blob.hash not in self._fetched:
            if len(self._fetched) == _FETCHED_MAX:
                os.close(self._fetched.pop(next(iter(self._fetched))))
            self._fetched[blob.hash] = self._fetch(blob)
        return self._fetched[blob.hash]

    def _new_file(self) -> int:
        if (descriptor := open_unnamed(self._directory)) is not None:
            return descriptor
        import tempfile

        with tempfile.TemporaryFile(dir=self._directory) as file:
            return os.dup(file.fileno())

    def _keep_bytes(self, hash: str, data: bytes) -> None:
        if hash in self._made:
            return
        if self._memory_bytes + len(data) > _MEMORY_BYTES_MAX:
            self._share(hash, (data,))
        else:
            self._memory_bytes += len(data)
            self._made[hash] = data

    def _keep_file(self, hash: str, descriptor: int, size: int) -> None:
        if hash in self._made:
            return
        if len(self._files) >= _FILES_MAX:
            starts = range(0, size, CHUNK_BYTES)
            self._share(hash, (os.pread(descriptor, CHUNK_BYTES, start) for start in starts))
        else:
            self._files.append(os.dup(descriptor))
            self._made[hash] = (self._files[-1], 0)

    def _share(self, hash: str, chunks: Iterable[bytes]) -> None:
        if self._shared is None:
            self._shared = self._new_file()
            self._files.append(self._shared)
        offset = os.lseek(self._shared, 0, os.SEEK_END)
        for chunk in chunks:
            write_all(self._shared, chunk)
        self._made[hash] = (self._shared, offset)


class BlobWriter(io.RawIOBase):
    """A blob being written."""

    def __init__(self, blobs: JobBlobs) -> None:
        self._blobs = blobs
        self._hasher = blake3()
        self._start = bytearray()
        self._descriptor: int | None = None
        self._size = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: "ReadableBuffer", /) -> int:
        chunk = bytes(data)
        self._hasher.update(chunk)
        self._size += len(chunk)
        if self._size <= _SMALL_BYTES_MAX:
            self._start += chunk
            return len(chunk)
        if self._descriptor is None:
            self._descriptor = self._blobs._new_file()
            write_all(self._descriptor, bytes(self._start))
        write_all(self._descriptor, chunk)
        return len(chunk)

    def finish(self, type: str) -> Blob:
        hash = self._hasher.hexdigest()
        if self._descriptor is None:
            self._blobs._keep_bytes(hash, bytes(self._start))
        else:
            self._blobs._keep_file(hash, self._descriptor, self._size)
        self.close()
        return Blob(hash, self._size, type)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
        super().close()


class _BlobReader(io.RawIOBase):
    def __init__(self, blobs: JobBlobs, blob: Blob) -> None:
        self._blobs = blobs
        self._blob = blob
        self._position = 0
        self._hasher = blake3()
        self._hashed_bytes = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self._blob.size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        view = memoryview(buffer)
        data = self._blobs.read_range(self._blob, self._position, len(view))
        if self._position == self._hashed_bytes:
            self._hasher.update(data)
            self._hashed_bytes += len(data)
            is_whole = self._hashed_bytes == self._blob.size
            if is_whole and self._hasher.hexdigest() != self._blob.hash:
                raise _damaged(self._blob)
        view[: len(data)] = data
        self._position += len(data)
        return len(data)


def write_all(descriptor: int, data: bytes) -> None:
    """`os.write`, to the last byte."""
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def _damaged(blob: Blob) -> Failed:
    return Failed(f"the stored blob {blob.hash[:12]} is damaged: it does not match its hash")
