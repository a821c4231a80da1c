"""The CBOR form in which Corbie stores its own data and hands it to workers."""

from collections.abc import Callable
from typing import Any, TypeVar, dataclass_transform

import cbor2
import msgspec

from corbie.core.limits import NESTING_MAX
from corbie.core.values import Blob

_STRUCT_TAG = 27  # Registered for "an object with its type's name".
_BLOB_TAG = 40100
_REFERENCE_TAG = 40101
_BIGNUM_TAGS = (2, 3)
# A value may sit inside a definition or a command, whose structs add levels of their own.
_DEPTH_MAX = 4 * NESTING_MAX

STORED_TYPES: dict[str, type["Stored"]] = {}
"""By tag."""
_tags: dict[type, str] = {}
_renamed_fields: dict[str, dict[str, str]] = {}  # By tag: from stored names to Python's.


@dataclass_transform(field_specifiers=(msgspec.field,))
class _StoredType(msgspec.StructMeta):
    """Tells a type checker that each struct may choose to be frozen or not."""


class Stored(msgspec.Struct, metaclass=_StoredType):
    """A struct that `pack` can write, once it is `tagged`.

    Its tag and its fields' names are the store's format. To rename a field, give it its stored
    name with `msgspec.field(name=...)`. A new field needs a default. Sequences come back as
    lists, so fields are declared as lists.
    """


_R = TypeVar("_R", bound=type[Stored])


def tagged(tag: str) -> Callable[[_R], _R]:
    """Gives a struct the name under which it is stored, whatever its class is called."""

    def register(kind: _R) -> _R:
        if tag in STORED_TYPES:
            raise TypeError(f"{STORED_TYPES[tag].__module__} already has the tag {tag}")
        STORED_TYPES[tag], _tags[kind] = kind, tag
        if kind.__struct_encode_fields__ != kind.__struct_fields__:
            names = zip(kind.__struct_encode_fields__, kind.__struct_fields__, strict=True)
            _renamed_fields[tag] = dict(names)
        return kind

    return register


def pack(value: object) -> bytes:
    """Encode values, blobs and structs."""
    return cbor2.dumps(value, default=_encode_ours)


def tag_of(kind: type[Stored]) -> str:
    return _tags[kind]


def reference_to(hash: bytes) -> object:
    """Packs in place of a value that is stored apart."""
    return cbor2.CBORTag(_REFERENCE_TAG, hash)


def unpack(data: bytes, resolve: Callable[[bytes], Any] | None = None) -> Any:
    """The inverse of `pack`, for bytes that Corbie itself wrote. `resolve` follows a reference."""
    decoders = _DECODERS
    if resolve:
        decoders = {**decoders, _REFERENCE_TAG: lambda hash, _: resolve(hash)}
    return cbor2.loads(data, semantic_decoders=decoders, max_depth=_DEPTH_MAX)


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


def _encode_ours(encoder: cbor2.CBOREncoder, value: Any) -> None:
    if tag := _tags.get(type(value)):
        if names := _renamed_fields.get(tag):
            fields = dict(zip(names, msgspec.structs.astuple(value), strict=True))
        else:
            fields = msgspec.structs.asdict(value)
        encoder.encode_semantic(_STRUCT_TAG, [tag, fields])
    elif isinstance(value, Blob):
        encoder.encode_semantic(_BLOB_TAG, [value.hash, value.size, value.type])
    else:
        raise cbor2.CBOREncodeTypeError(f"a {type(value).__name__} is not plain data")


def _decode_struct(parts: Any, _: bool) -> Stored:
    tag, fields = parts
    if names := _renamed_fields.get(tag):
        fields = {names[stored]: field for stored, field in fields.items()}
    return STORED_TYPES[tag](**fields)


_DECODERS: dict[int, Any] = {
    _STRUCT_TAG: _decode_struct,
    _BLOB_TAG: lambda parts, _: Blob(*parts),
}
