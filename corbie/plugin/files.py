"""Paths that the guard has allowed, and that open only the location that was checked."""

import errno
import os
import stat
from collections.abc import Iterator
from types import TracebackType
from typing import Annotated

from corbie.blobs.job import CHUNK_BYTES
from corbie.core.errors import BadInput, CallError, Failed, NotFound, NotPermitted
from corbie.core.jsontext import quote
from corbie.core.media import type_of_file
from corbie.core.values import Blob
from corbie.permissions.guard import PathKind
from corbie.platform.realpaths import open_real, status_of
from corbie.plugin.checking import Via
from corbie.plugin.context import Context

_ERRORS: dict[int | None, type[CallError]] = {
    errno.ENOENT: NotFound,
    errno.EACCES: NotPermitted,
    errno.EPERM: NotPermitted,
    errno.EROFS: NotPermitted,
}


class GrantedPath:
    """A path as the script `wrote` it, and its `real` location, which the job may use.

    Inside `with path:`, an OSError becomes the error that a script expects, naming the path.
    """

    __slots__ = ("_job", "real", "wrote")

    def __init__(self, job: Context, wrote: str, real: str) -> None:
        self._job = job
        self.wrote = wrote
        self.real = real

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if isinstance(error, OSError):
            cause = (error.strerror or str(error)).lower()
            raise _ERRORS.get(error.errno, Failed)(f"{self}: {cause}") from None

    def __str__(self) -> str:
        return quote(self._job.masker.text(self.wrote))

    def status(self) -> os.stat_result:
        """What is there. Raises OSError; a file where a directory should be counts as missing."""
        try:
            return status_of(self.real)
        except NotADirectoryError:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT)) from None

    def chunks(self) -> Iterator[bytes]:
        """The contents of a regular file. A pipe or a device is never opened."""
        with self:
            self._check_regular(self.status())
            descriptor = open_real(self.real, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
            try:
                self._check_regular(os.fstat(descriptor))
                while chunk := os.read(descriptor, CHUNK_BYTES):
                    yield chunk
            finally:
                os.close(descriptor)

    def to_blob(self, type: str | None = None) -> Blob:
        """A copy of the file as it is now, typed by its extension unless `type` is given."""
        with self:
            return self._job.blobs.make(self.chunks(), type or type_of_file(self.wrote))

    def _check_regular(self, status: os.stat_result) -> None:
        if not stat.S_ISREG(status.st_mode):
            raise BadInput(f"{self} is not a regular file")


def _granting(kind: PathKind, *, follow_last: bool = True) -> Via:
    def grant(job: Context, path: str) -> GrantedPath:
        real = job.guard.path(kind, path, follow_last=follow_last)
        job.keep_scratch(real)
        return GrantedPath(job, path, real)

    return Via(str, grant, needs=kind + ":{name}")


ReadPath = Annotated[GrantedPath, _granting("fs.read")]
WritePath = Annotated[GrantedPath, _granting("fs.write")]
WriteName = Annotated[GrantedPath, _granting("fs.write", follow_last=False)]
"""If the path is a link, this is the link itself."""
