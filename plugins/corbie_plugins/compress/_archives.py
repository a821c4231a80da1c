"""Reads and writes zip and tar archives, a chunk at a time.

This alone uses private parts of zipfile and tarfile; test_compress.py fails if they change.
"""

import gzip
import io
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Self

import msgspec

from corbie.plugin.api import KIB, MIB, WHOLE_BYTES_MAX, BadInput, Blob, Contents, Context, quote

_CHUNK_BYTES = 256 * KIB
_ENTRIES_MAX = 500_000
_ENTRY_BYTES = 500  # About what the libraries keep for one, beside its name.
_NAME_BYTES_MAX = 64 * KIB - 1  # All that zip can hold.
_TAR_METADATA_BYTES_MAX = MIB  # tarfile reads a long name or an extended header whole.
_TAR_METADATA_TYPES = (b"x", b"X", b"g", b"L", b"K")
_ZIP_ENCRYPTED_FLAG, _ZIP_UTF8_FLAG = 1, 1 << 11
_ZIP_DIRECTORY_GROWTH = 10
_REREAD_ENTRIES_MAX = 8  # An archive with more is remembered.
_MODE = 0o644
_CORRUPT = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error),
    *(EOFError, OSError, ValueError, OverflowError, NotImplementedError, RecursionError),
)


class Member(msgspec.Struct):
    """A regular file in an archive."""

    name: str
    size: int
    open: Callable[[], IO[bytes] | None]

    def chunks(self) -> Iterator[bytes]:
        with _reading():
            file = self.open()
            while file and (chunk := file.read(_CHUNK_BYTES)):
                yield chunk


class Index:
    """An archive's regular files, in its own order."""

    def __init__(self, members: list[Member]) -> None:
        self.members = members
        # Of two with one name, unpacking would leave the later.
        self.by_name = {member.name: member for member in members}


class _Latest:
    """The last large archive that a job opened, so that reading every entry is one pass."""

    def __init__(self, job: Context) -> None:
        self._job = job
        self._held_bytes = 0
        self.source: object = None
        self.index: Index | None = None

    def keep(self, archive: Contents, index: Index) -> None:
        size = sum(_ENTRY_BYTES + len(member.name) for member in index.members)
        size += 0 if isinstance(archive.value, Blob) else archive.size
        meter = self._job.meter
        if (room := meter.room()) is None or 2 * size < room:  # Never at the script's expense.
            meter.release(self._held_bytes)
            meter.hold(size)
            self.source, self.index, self._held_bytes = archive.value, index, size


def index_of(job: Context, archive: Contents) -> Index:
    latest = job.shared(_Latest)
    if latest.index and latest.source == archive.value:
        return latest.index
    index = Index(_members_of(job, archive))
    if len(index.members) > _REREAD_ENTRIES_MAX:
        latest.keep(archive, index)
    return index


def _members_of(job: Context, archive: Contents) -> list[Member]:
    file = archive.open()
    start = file.read(4)
    file.seek(0)
    with _reading():
        if start in (b"PK\3\4", b"PK\5\6"):
            members = _zip_members(job, file)
        else:
            members = _tar_members(
                job, gzip.GzipFile(fileobj=file) if start.startswith(b"\x1f\x8b") else file
            )
    for member in members:
        check_name(member.name)
    return members


def check_name(name: str) -> None:
    """`BadInput` for a name that could lead out of the directory it is unpacked in."""
    if not name or re.search(r"\A[/\\]|(?:\A|[/\\])\.\.(?:[/\\]|\Z)|\0", name):
        raise BadInput(f'the entry name {quote(name)} must be a relative path with no ".." in it')


def zip_of(files: list[tuple[str, Contents]]) -> Iterator[bytes]:
    written = _Written()
    with zipfile.ZipFile(written, "w") as archive:
        for name, contents in files:
            info = zipfile.ZipInfo(name)
            info.compress_type = zipfile.ZIP_DEFLATED
            info.external_attr = (stat.S_IFREG | _MODE) << 16
            info.file_size = contents.size  # It decides whether the entry needs ZIP64.
            with archive.open(info, "w") as entry:
                for chunk in contents.chunks():
                    entry.write(chunk)
                    yield written.take()
    yield written.take()


def tar_of(files: list[tuple[str, Contents]]) -> Iterator[bytes]:
    for name, contents in files:
        info = tarfile.TarInfo(name)
        info.size, info.mode = contents.size, _MODE
        yield info.tobuf(tarfile.PAX_FORMAT, "utf-8")
        yield from contents.chunks()
        yield bytes(-contents.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def check_file_name(name: str) -> None:
    """`BadInput` for a name that cannot be written."""
    check_name(name)
    if name.endswith("/") or len(name.encode()) > _NAME_BYTES_MAX:
        raise BadInput(f"the entry name {quote(name)} ends with / or is too long")


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except _CORRUPT as error:
        raise BadInput(f"not a sound zip, tar or gzipped tar archive: {error}") from None


def _zip_members(job: Context, file: IO[bytes]) -> list[Member]:
    # The directory is read whole, and zipfile has no public way to ask its size beforehand.
    if end := zipfile._EndRecData(file):  # type: ignore[attr-defined]
        size = end[zipfile._ECD_SIZE]  # type: ignore[attr-defined]
        if size > WHOLE_BYTES_MAX:
            raise BadInput(f"the archive's list of entries is over {WHOLE_BYTES_MAX // MIB} MiB")
        job.borrow(_ZIP_DIRECTORY_GROWTH * size)
    archive = zipfile.ZipFile(file) if end else None
    # With its own directory cut off, a zip would be listed by that of a zip stored inside it.
    if not archive or archive.start_dir != end[zipfile._ECD_OFFSET]:  # type: ignore[attr-defined]
        raise zipfile.BadZipFile("it is cut short, or its list of entries is damaged")
    return [
        Member(_name_of(info), info.file_size, partial(_open_zipped, archive, info))
        for info in archive.infolist()
        if not info.filename.endswith("/")
        and stat.S_IFMT(info.external_attr >> 16) in (0, stat.S_IFREG)
    ]


def _name_of(info: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without saying so, which zipfile then reads as code page 437."""
    if not info.flag_bits & _ZIP_UTF8_FLAG:
        with suppress(UnicodeError):
            return info.orig_filename.encode("cp437").decode()
    return info.orig_filename


def _open_zipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    if info.flag_bits & _ZIP_ENCRYPTED_FLAG:
        raise BadInput(f"the entry {quote(info.filename)} is encrypted")
    # zipfile puts no bound on what the other methods unpack at a time.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise BadInput(f"the entry {quote(info.filename)} is packed by another method than deflate")
    return archive.open(info)


def _tar_members(job: Context, file: IO[bytes] | gzip.GzipFile) -> list[Member]:
    archive = tarfile.TarFile(fileobj=file, tarinfo=_StrictHeader, encoding="utf-8")
    members = []
    for count, info in enumerate(archive, 1):
        if count > _ENTRIES_MAX:
            raise BadInput(f"the archive has more than {_ENTRIES_MAX:,} entries")
        job.borrow(_ENTRY_BYTES + len(info.name))
        if info.isreg():
            name = _tar_name_of(info)
            members.append(Member(name, info.size, partial(archive.extractfile, info)))
    # tarfile stops at one block of zeros. The end mark is two, so anything else there is damage.
    if any(file.read(tarfile.BLOCKSIZE)):
        raise tarfile.ReadError("a header is blank")
    file.seek(0, io.SEEK_END)  # gzip checks its sum only at the end.
    return members


def _tar_name_of(info: tarfile.TarInfo) -> str:
    """A tar does not declare its names' encoding. Latin-1 keeps apart those that are not UTF-8."""
    name = info.name.encode(errors="surrogateescape")
    try:
        return name.decode()
    except UnicodeError:
        return name.decode("latin-1")


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the archive's end, and lists a part."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            kind = type(error).__name__
            if kind == "EOFHeaderError":
                raise
            is_cut = archive.offset and kind in ("EmptyHeaderError", "TruncatedHeaderError")
            raise tarfile.ReadError("it is cut short" if is_cut else str(error)) from None

    def _proc_member(self, archive: tarfile.TarFile) -> Self:
        """tarfile's hook for subclasses, between a header and what follows it."""
        if self.size < 0 or (
            self.type in _TAR_METADATA_TYPES and self.size > _TAR_METADATA_BYTES_MAX
        ):
            raise tarfile.ReadError("a header has an impossible size")
        return super()._proc_member(archive)  # type: ignore[misc, no-any-return]


class _Written(io.BytesIO):
    """A buffer that is emptied as it fills. It has no position, so zipfile never seeks back."""

    def tell(self) -> int:
        raise io.UnsupportedOperation

    def take(self) -> bytes:
        taken = self.getvalue()
        self.truncate(self.seek(0))
        return taken
