"""A shared store's objects in a bucket of S3, over a link that may be slow or lose answers."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cache, partial
from typing import IO, TYPE_CHECKING

import obstore
from obstore.exceptions import AlreadyExistsError, GenericError
from obstore.store import S3Store

from corbie.core.limits import KIB, MIB

if TYPE_CHECKING:
    from obstore import GetOptions

_CONNECT_S = 4
_RETRIES = 4
_CONFLICT_PAUSE_S = 0.05  # The first pause of an exponential backoff.
_WRITER = "corbie-writer"  # User metadata that tells which call of `create` wrote an object.
_PART_BYTES_MIN = 5 * MIB  # S3's limit.
_PARTS_MAX = 10_000  # S3's limit.
_PARTS_AT_ONCE = 4
_SLOWEST_BYTES_PER_S = 16 * KIB


def part_bytes(size: int) -> int:
    """The size of the parts in which an object is uploaded."""
    return max(_PART_BYTES_MIN, (size // (_PARTS_MAX * MIB) + 1) * MIB)


class Bucket:
    """Raises obstore's errors, and `FileNotFoundError` for a key that it lacks.

    A request fails after `timeout_s` seconds of silence. No transfer has a limit on its total time.
    """

    def __init__(self, url: str, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._client_with_timeout = cache(partial(_client, url))
        self._client = self._client_with_timeout(timeout_s)

    def put(self, key: str, file: IO[bytes]) -> None:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        part = part_bytes(size)
        client = self._client_sending(min(size, part * _PARTS_AT_ONCE))
        obstore.put(client, key, file, chunk_size=part, max_concurrency=_PARTS_AT_ONCE)

    def create(self, key: str, data: bytes) -> bool:
        """Whether this call made the object.

        A conditional write's error does not say who won. "Already exists" is also the answer when
        obstore repeats a request that had succeeded, and when S3 answers 409 because another write
        is under way, which may yet fail. A request that timed out may have succeeded too. So the
        object is read back: it names its writer, and if there is none, the write is repeated.
        """
        client, writer = self._client_sending(len(data)), os.urandom(12).hex()
        until_s, pause_s = time.monotonic() + self._timeout_s, _CONFLICT_PAUSE_S
        while True:
            try:
                obstore.put(client, key, data, mode="create", attributes={_WRITER: writer})
                return True
            except (AlreadyExistsError, GenericError) as error:
                with suppress(FileNotFoundError):
                    found = obstore.get(self._client, key)
                    # Where a service drops metadata, the contents alone must tell.
                    return found.attributes.get(_WRITER, writer) == writer and found.bytes() == data
                if isinstance(error, GenericError) or time.monotonic() + pause_s > until_s:
                    raise
            time.sleep(pause_s)
            pause_s *= 2

    def get(self, key: str) -> Iterator[bytes]:
        """A download that breaks off is resumed, for as long as each attempt gets further.

        obstore does that too, but only early in a download and only a few times.
        """
        options: GetOptions = {}
        offset = 0
        while True:
            found, resumed_at = obstore.get(self._client, key, options=options), offset
            size, version = found.meta["size"], found.meta["e_tag"]
            try:
                for chunk in found.stream(64 * KIB):
                    offset += len(chunk)
                    yield bytes(chunk)
            except GenericError:
                if offset == resumed_at:
                    raise
            else:
                return
            if offset == size:
                return
            options = {"range": {"offset": offset}, "if_match": version}

    def names(self, folder: str) -> Iterator[str]:
        for page in obstore.list(self._client, folder, chunk_size=1000):
            yield from (found["path"][len(folder) + 1 :] for found in page)

    def folders(self, folder: str) -> Iterator[str]:
        paths = obstore.list_with_delimiter(self._client, folder)["common_prefixes"]
        return (path[len(folder) + 1 :] for path in paths)

    def sizes(self, folder: str) -> Iterator[int]:
        for page in obstore.list(self._client, folder, chunk_size=1000):
            yield from (found["size"] for found in page)

    def stat(self, key: str) -> tuple[int, int]:
        """The object's size, and when it was written, in milliseconds."""
        found = obstore.head(self._client, key)
        return found["size"], round(found["last_modified"].timestamp() * 1000)

    def remove(self, key: str) -> None:
        obstore.delete(self._client, key)

    def remove_folder(self, folder: str) -> None:
        obstore.delete(self._client, [f"{folder}/{name}" for name in self.names(folder)])

    def _client_sending(self, size: int) -> S3Store:
        """A client for requests that together send this many bytes at once.

        obstore counts the time that a request takes to send as silence, so the wait must cover it.
        Timeouts are doubled to fit, so that a few clients and their connections serve every size.
        """
        wait_s = self._timeout_s
        while wait_s * _SLOWEST_BYTES_PER_S < size:
            wait_s *= 2
        return self._client_with_timeout(wait_s)


def _client(url: str, wait_s: float) -> S3Store:
    wait = timedelta(seconds=wait_s)
    return S3Store.from_url(
        url,
        client_options={
            "allow_http": True,  # Only an endpoint that was written with http:// uses it.
            "connect_timeout": timedelta(seconds=_CONNECT_S),
            "read_timeout": wait,
            "timeout": timedelta(days=365),  # It cannot be turned off.
        },
        retry_config={"max_retries": _RETRIES, "retry_timeout": wait},
    )
