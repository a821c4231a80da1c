"""The CBOR form in which Corbie stores its own data and hands it to workers."""

from collections.abc import Callable
from typing import Any, dataclass_transform

import cbor2
import msgspec

from corbie.base.limits import NESTING_MAX
from corbie.base.values import Blob

_RECORD_TAG = 27  # Registered for "an object with its type's name".
_BLOB_TAG = 40100
_BIGNUM_TAGS = (2, 3)
# A value may sit inside a definition or a command, whose records add levels of their own.
_DEPTH_MAX = 4 * NESTING_MAX

_record_types: dict[str, type["Record"]] = {}


@dataclass_transform(field_specifiers=(msgspec.field,))
class _RecordType(msgspec.StructMeta):
    """Tells a type checker that each record may choose to be frozen or not."""


class Record(msgspec.Struct, metaclass=_RecordType):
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


def blobs_packed(data: bytes) -> list[Blob]:
    """Every blob in bytes that `pack` wrote."""
    found: list[Blob] = []
    decoders = {**_DECODERS, _BLOB_TAG: lambda parts, _: found.append(Blob(*parts))}
    cbor2.loads(data, semantic_decoders=decoders, max_depth=_DEPTH_MAX)
    return found


def unpack_untrusted(data: bytes, admit: Callable[[Blob], None]) -> Any:
    """Decode plain data and blobs, and nothing else. `admit` raises for a blob that it refuses.

    Raises `cbor2.CBORDecodeError`.
    """

    def decode_blob(parts: Any, _: bool) -> Blob:
        blob = Blob(*msgspec.convert(parts, tuple[str, int, str]))
        admit(blob)
        return blob

    return cbor2.loads(
        data,
        semantic_decoders=_OnlyTags({_BLOB_TAG: decode_blob}),
        max_depth=_DEPTH_MAX,
        strict_hashable_types=True,
        value_sharing=False,
    )


class _OnlyTags(dict[int, Any]):
    def __missing__(self, tag: int) -> Any:
        # A KeyError leaves the tag to cbor2, which would build dates, sets and patterns too.
        raise KeyError(tag) if tag in _BIGNUM_TAGS else ValueError(f"tag {tag} is not plain data")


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
