"""Answers one job's requests, and knows which blobs the job may touch."""

import os
import stat
from collections.abc import Callable
from functools import cached_property, partial

from corbie.blobs.store import chunks_of
from corbie.core.encoding import blobs_packed, pack
from corbie.core.values import Blob, Value
from corbie.jobs import protocol
from corbie.jobs.parent.tasks import JobStorage

Handler = Callable[[], tuple[Value, int | None]]
"""Blocks, and gives a reply's value and descriptor. It may raise `CorbieError` or OSError."""


class ReachableBlobs:
    """The blobs that a task was given or has made. Knowing another's hash opens nothing."""

    def __init__(self, given: object) -> None:
        self._given = given

    @cached_property
    def blobs(self) -> dict[str, Blob]:
        return {blob.hash: blob for blob in blobs_packed(pack(self._given))}

    def admit(self, blob: Blob) -> None:
        known = self.blobs.get(blob.hash)
        if known is None or known.size != blob.size:
            raise ValueError("it names a blob that the job neither made nor was given")


def handler_for(
    request: protocol.Request,
    storage: JobStorage,
    reachable: ReachableBlobs,
    descriptors: list[int],
) -> Handler | None:
    """None if the job may not ask this. One of `descriptors` is taken if the request needs it."""
    match request:
        case protocol.OpenBlob(hash=hash) if hash in reachable.blobs:
            return lambda: (None, storage.open_blob(reachable.blobs[hash]))
        case protocol.StoreBlob(contents=None, size=size):
            if descriptors and _is_file_of(descriptors[0], size):
                return partial(_store, storage, reachable.blobs, request, descriptors.pop(0))
        case protocol.StoreBlob():
            return partial(_store, storage, reachable.blobs, request, None)
        case protocol.AddExposure(secret=secret, place=place):
            return lambda: (storage.exposures.add(secret, place), None)  # type: ignore[func-returns-value]
        case protocol.ListExposures(secret=secret):
            return lambda: (storage.exposures.places(secret), None)
    return None


def _is_file_of(descriptor: int, size: int) -> bool:
    file = os.fstat(descriptor)
    return stat.S_ISREG(file.st_mode) and file.st_size >= size


def _store(
    storage: JobStorage, blobs: dict[str, Blob], request: protocol.StoreBlob, descriptor: int | None
) -> tuple[None, None]:
    try:
        digest, size = storage.store_blob(
            [request.contents or b""] if descriptor is None else chunks_of(descriptor, request.size)
        )
        blobs[digest] = Blob(digest, size, "")
        return None, None
    finally:
        if descriptor is not None:
            os.close(descriptor)
