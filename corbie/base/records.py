"""The CBOR form in which Corbie stores its own data and hands it to workers."""

from typing import Any

import cbor2
import msgspec

from corbie.base.limits import NESTING_MAX
from corbie.base.values import Blob

_RECORD_TAG = 27  # Registered for "an object with its type's name".
_BLOB_TAG = 40100
# A value may sit inside a definition or a command, whose records add levels of their own.
_DEPTH_MAX = 4 * NESTING_MAX

_record_types: dict[str, type["Record"]] = {}


class Record(msgspec.Struct, frozen=True):
    """A struct that `pack` can write. Its class and field names are part of the store's format.

    Sequences come back as lists, so fields are declared as lists.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        known = _record_types.setdefault(cls.__name__, cls)
        if known is not cls:
            raise TypeError(f"{known.__module__} already has a record named {cls.__name__}")


def pack(value: object) -> bytes:
    """Encode values, blobs and records."""
    return cbor2.dumps(value, default=_encode_ours)


def unpack(data: bytes) -> Any:
    """The inverse of `pack`, for bytes that Corbie itself wrote."""
    return cbor2.loads(data, semantic_decoders=_DECODERS, max_depth=_DEPTH_MAX)


def _encode_ours(encoder: cbor2.CBOREncoder, value: object) -> None:
    if isinstance(value, Record):
        encoder.encode_semantic(_RECORD_TAG, [type(value).__name__, msgspec.structs.asdict(value)])
    elif isinstance(value, Blob):
        encoder.encode_semantic(_BLOB_TAG, [value.hash, value.size, value.type])
    else:
        raise cbor2.CBOREncodeTypeError(f"a {type(value).__name__} is not plain data")


_DECODERS: dict[int, Any] = {
    _RECORD_TAG: lambda parts, _: _record_types[parts[0]](**parts[1]),
    _BLOB_TAG: lambda parts, _: Blob(*parts),
}
