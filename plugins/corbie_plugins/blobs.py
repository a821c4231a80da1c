"""Makes and reads blobs: contents of any size, which stay outside the script's memory.

A script sees only a blob's `type` and `size`. A job reaches the blobs that it made or was given,
and one that it made is stored only if the job returns or emits it.

`blobs.items` and `blobs.count` divide a blob by its type:

| Type | Items |
|---|---|
| `text/csv`, `text/tab-separated-values` | Each row below the header, as a map of texts |
| `application/json` | Each entry of a list; any other value is one item |
| `application/jsonl` | The value on each line that is not blank |
| any other `text/...` | Each line, without its ending |

A table may be saved as a spreadsheet saves it, with semicolons, CRLF, a byte order mark or empty
rows. Spaces around a column's name are dropped, as are those after each separator if the header has
them too. Where a file could be read in two ways, the error names the line and the deciding option.
A row of totals is a row like any other.

```js
const table = blobs.make("part;count\\nbolt;40\\nnut;2\\n", { type: "text/csv" })
let total = 0
for (const row of blobs.items(table)) total += Number(row.count)
return [total, blobs.count(table), blobs.read(table, { from: 11, length: 4 })]
// output: [42,2,"bolt"]
```
"""

from typing import Annotated

from corbie.base.limits import GIB
from corbie.plugin.api import (
    BadInput,
    Between,
    Blob,
    Contents,
    Context,
    Doc,
    Formed,
    NotFound,
    NotPermitted,
    Plugin,
    ReadPath,
    WholeForm,
    check_whole,
    decode,
)
from corbie_plugins._items import Items, items_of
from corbie_plugins._tables import Layout

plugin = Plugin("blobs", __doc__)

_TYPE_CHARACTERS_MAX = 255
_MALFORMED = {
    BadInput: "the type has no items, the contents are malformed, or an item is over 64 MiB"
}

Count = Annotated[int, Between(0)]
Separator = Annotated[str | None, Doc("what divides a table's fields, if the header leaves doubt")]
Skip = Annotated[int, Between(0, GIB), Doc("how many lines stand above a table's header")]
Encoding = Annotated[str, Doc('the encoding of the text, such as "utf-16" or "windows-1252"')]


@plugin.call()
def make(
    job: Context,
    contents: Contents,
    *,
    type: Annotated[str | None, Doc("the media type; by default, that of the contents")] = None,
) -> Blob:
    """A blob of text, bytes or data (as JSON), or another blob under a new type."""
    type = _checked_type(type) or contents.type
    if isinstance(contents.value, Blob):
        return Blob(contents.value.hash, contents.size, type)
    return job.blobs.make(contents.chunks(), type)


@plugin.call(
    errors={
        NotFound: "the file does not exist",
        NotPermitted: "the operating system refuses",
        BadInput: "the path is not a regular file",
    }
)
def file(
    path: ReadPath,
    *,
    type: Annotated[str | None, Doc("the media type; by default, that of the extension")] = None,
) -> Blob:
    """A blob of a file as it is now."""
    return path.to_blob(_checked_type(type))


@plugin.call(errors={BadInput: "the part is over 64 MiB, or is not JSON"})
def read(
    job: Context,
    blob: Blob,
    *,
    as_: Annotated[WholeForm, Doc("the form of the result")] = "text",
    from_: Annotated[Count, Doc("the first byte to read")] = 0,
    length: Annotated[Count | None, Doc("how many bytes to read; by default, the rest")] = None,
) -> Formed:
    """A blob's contents, or a part of them. A part is clipped to the blob's end."""
    start = min(from_, blob.size)
    size = blob.size - start if length is None else min(length, blob.size - start)
    if size == blob.size:
        return decode(job, Contents(job, blob).read(), as_)
    check_whole(size)
    job.borrow(size)
    margin = job.masker.margin_bytes() if size else 0
    before = min(margin, start)
    around = job.blobs.read_range(blob, start - before, before + size + margin)
    part = job.masker.window(around, before, before + size, as_text=as_ != "bytes")
    return decode(job, part, as_)


@plugin.call(errors=_MALFORMED)
def items(
    job: Context,
    blob: Blob,
    *,
    from_: Annotated[Count, Doc("how many items to pass over")] = 0,
    count: Annotated[Count | None, Doc("the most items to give; by default, all")] = None,
    separator: Separator = None,
    skip: Skip = 0,
    encoding: Encoding = "UTF-8",
) -> Items:
    """The blob's items, read as they are asked for, for `for...of`, `Array.from` or `next()`."""
    return items_of(job, blob, Layout(separator, skip), encoding, start=from_, count=count)


@plugin.call(errors=_MALFORMED)
def count(
    job: Context,
    blob: Blob,
    *,
    separator: Separator = None,
    skip: Skip = 0,
    encoding: Encoding = "UTF-8",
) -> int:
    """The number of items. This reads the whole blob."""
    found = items_of(job, blob, Layout(separator, skip), encoding)
    return sum(map(len, iter(found.batch, [])))


def _checked_type(type: str | None) -> str | None:
    if type and len(type) > _TYPE_CHARACTERS_MAX:
        raise BadInput(f"a blob's type is at most {_TYPE_CHARACTERS_MAX} characters")
    return type
