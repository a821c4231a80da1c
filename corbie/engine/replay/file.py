"""A recording as a file, which is made to be shared and so may come from anyone.

It is a zip file: `recording.cbor`, and under `blobs/` those that went in or came out of jobs.
"""

import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import cbor2
import msgspec
from msgspec.structs import replace

from corbie.core.encoding import Stored, pack, tagged, unpack
from corbie.core.errors import CorbieError, Failed, Refusal, UsageError
from corbie.core.limits import GIB, MIB, NESTING_MAX
from corbie.core.units import format_size
from corbie.core.values import Blob, Value
from corbie.engine.model import Source, StartRequest
from corbie.jobs.model import Outcome
from corbie.jobs.tape import CUT, Tape, TapedCall, TapedClock, TapedHandle, TapedObject, TapedWait
from corbie.permissions.layers import Layer
from corbie.plugin.secrets.masking import Masker
from corbie.plugin.secrets.places import is_plain_word

_FORMAT_VERSION = 1
_INDEX = "recording.cbor"
_INDEX_BYTES_MAX = GIB
_RUN_ID = r"[0-9]{8}T[0-9]{6}-[0-9a-f]{10}"


@tagged("RecordedJob")
class RecordedJob(Stored, kw_only=True):
    request: str
    instance: str
    tape: Tape
    layers: list[Layer]
    used: list[str] = []


@tagged("Recording")
class Recording(Stored, kw_only=True):
    version: int = _FORMAT_VERSION
    ids: dict[str, str] = {}
    """Of the runs. The top one's key is empty."""
    order: StartRequest = StartRequest()
    definition: bytes = b""
    """A digest of it, scripts included."""
    has_failed: bool = False
    secret_names: list[str] = []
    jobs: dict[str, RecordedJob] = {}
    expressions: dict[str, Value] = {}
    """The values of those that read the clock or `Math.random`."""


_RECORDS = (
    *(Recording, RecordedJob, StartRequest, Source, Layer, Outcome, Refusal),
    *(Tape, TapedCall, TapedClock, TapedHandle, TapedObject, TapedWait),
)


def check_writable(path: Path) -> None:
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise UsageError(f"cannot write {path}: it must be a file in a directory that exists")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    if path.is_file() and zipfile.is_zipfile(path) and zipfile.Path(path, _INDEX).exists():
        return
    raise UsageError(f"{path} exists and is not a recording, so it will not be replaced")


def write_recording(
    path: Path,
    recording: Recording,
    blobs: Mapping[str, Callable[[], Iterable[bytes]]],
    secrets: Mapping[str, str],
) -> None:
    """Write the file whole, or leave what was there. `blobs` has a reader for each hash."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        # A plain word is already masked where it met the secret. Elsewhere it is the user's text.
        secrets = {name: value for name, value in secrets.items() if not is_plain_word(value)}
        masker = Masker(secrets, lambda _: iter(()))
        index = pack(_masked(recording, masker) if secrets else recording)
        if len(index) > _INDEX_BYTES_MAX:
            raise Failed(
                f"the replies exceed {format_size(_INDEX_BYTES_MAX)}; ask for blobs instead"
            )
        with zipfile.ZipFile(draft, "x", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(_INDEX, index)
            for digest, read in blobs.items():
                if secrets:
                    masker.refuse_in(read())
                with archive.open(f"blobs/{digest}", "w", force_zip64=True) as member:
                    member.writelines(read())
        draft.replace(path)
    except Failed as error:
        raise CorbieError(f"{path} was not written: {error}") from None
    except OSError as error:
        raise CorbieError(f"cannot write {path}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)


def read_recording(path: Path, put_blob: Callable[[Iterator[bytes]], Blob]) -> Recording:
    try:
        file = open(path, "rb")  # noqa: SIM115 - only its own failure is the file system's.
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            _require(archive.getinfo(_INDEX).file_size <= _INDEX_BYTES_MAX)
            recording: Recording = _checked(archive.read(_INDEX), Recording)
            if recording.version != _FORMAT_VERSION:
                raise UsageError(f"{path} was recorded by another version of Corbie")
            ids = recording.ids[""], *recording.ids.values()
            _require(all(re.fullmatch(_RUN_ID, id) for id in ids))
            _require(recording.order.retry_of is None)
            for name in archive.namelist():
                if name.startswith("blobs/"):
                    with archive.open(name) as member:
                        blob = put_blob(iter(partial(member.read, MIB), b""))
                    _require(name == f"blobs/{blob.hash}")
    except CorbieError:
        raise
    except Exception:  # zipfile, its codecs and the CBOR decoder raise many types.
        raise UsageError(f"{path} is not a recording, or is damaged") from None
    return recording


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _checked(data: bytes, expected: Any) -> Any:
    """`unpack`, for bytes that Corbie may not have written."""
    cbor2.loads(data, value_sharing=False, max_depth=4 * NESTING_MAX)
    value = unpack(data)
    _require(isinstance(value, expected))
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, _RECORDS):
            fields = msgspec.structs.asdict(item)
            msgspec.convert(fields, type(item))
            pending += fields.values()
            for entry in item.entries if isinstance(item, Tape) else ():
                _checked(entry, TapedCall | TapedClock | TapedWait)
        elif isinstance(item, Blob):  # Its hash becomes a file's name.
            msgspec.convert((item.size, item.type), tuple[int, str])
            _require(re.fullmatch("[0-9a-f]{64}", item.hash))
        elif isinstance(item, dict):
            _require(all(isinstance(key, str) for key in item))
            pending += item.values()
        elif isinstance(item, list):
            pending += item
        else:
            _require(item is None or isinstance(item, str | int | float | bytes))
    return value


def _masked(value: Any, masker: Masker) -> Any:
    """A recording is shared, so it is masked even where a value did not come from the secret."""
    match value:
        case Recording():  # Keys stay unmasked: a replay looks jobs up by them.
            return replace(
                value,
                order=_masked(value.order, masker),
                jobs={key: _masked(job, masker) for key, job in value.jobs.items()},
                expressions={key: masker.value(each) for key, each in value.expressions.items()},
            )
        case Tape():
            entries = [pack(_masked(unpack(entry), masker)) for entry in value.entries]
            ending = replace(_masked(value.ending, masker), status=value.ending.status)
            return replace(value, entries=entries, ending=ending)
        case Layer():
            return replace(value, allow=masker.value(value.allow), deny=masker.value(value.deny))
        case TapedCall() if value.shown.endswith(CUT):  # The cut may run through a secret.
            name, _, arguments = masker.text(value.shown.removesuffix(CUT)).partition("(")
            safe = arguments[: max(len(arguments) - masker.margin_bytes() // 4, 0)]
            masked = _masked(replace(value, shown=""), masker)
            return replace(masked, shown=f"{name}({safe}{CUT}")
        case Stored():
            fields = msgspec.structs.asdict(value).items()
            return replace(value, **{name: _masked(field, masker) for name, field in fields})
        case list():
            return [_masked(item, masker) for item in value]
        case dict():
            return {masker.text(key): _masked(item, masker) for key, item in value.items()}
    return masker.value(value)
