"""Blobs in the JSON of the HTTP API.

A blob is written `{"$blob": hash, "size": n, "type": text}`, and ordinary data may look the same.
So each value travels with its *places*: `true` if it is a blob, a map from its keys or indexes to
the places below them if it holds any, and otherwise null.
"""

from typing import Annotated

import msgspec
from msgspec import Meta

from corbie.core.errors import UsageError
from corbie.core.jsontext import quote
from corbie.core.values import Blob, Value

Hash = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$(?!\n)")]
MediaType = Annotated[str, Meta(max_length=1000)]


class BlobForm(msgspec.Struct):
    """A blob as JSON."""

    hash: Hash = msgspec.field(name="$blob")
    size: Annotated[int, Meta(ge=0)]
    type: MediaType


def places_of(value: Value) -> Value:
    """Where the blobs in `value` are."""
    if type(value) is dict:
        items = value.items()
    elif type(value) is list:
        items = enumerate(value)  # type: ignore[assignment]
    else:
        return isinstance(value, Blob) or None
    return {str(key): places for key, item in items if (places := places_of(item))} or None


def with_blobs(value: Value, places: Value, where: str) -> Value:
    """`value`, changed in place to hold a blob at each of `places`. `where` is for messages."""
    if places is None:
        return value
    if places is True:
        try:
            form = msgspec.convert(value, BlobForm)
        except msgspec.ValidationError as error:
            raise UsageError(f"{where} is named in blobs, but is not a blob: {error}") from None
        return Blob(form.hash, form.size, form.type)
    if not isinstance(places, dict):
        raise UsageError(f"what blobs says of {where} must be true, null or a map")
    keys = range(len(value)) if isinstance(value, list) else value if type(value) is dict else ()
    by_name = {str(key): key for key in keys}
    for name, below in places.items():
        if (key := by_name.get(name)) is None:
            raise UsageError(f"blobs names {quote(name)}, which {where} does not have")
        value[key] = with_blobs(value[key], below, f"{where[-200:]}.{name[:80]}")
    return value
