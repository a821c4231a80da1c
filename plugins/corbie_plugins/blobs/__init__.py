"""Makes and reads blobs: contents of any size, which stay outside the script's memory.

A script sees only a blob's `type` and `size`. A job reaches the blobs that it made or was given,
and one that it made is stored only if the job returns or emits it.

`blobs.items` and `blobs.count` divide a blob by its type:

| Type | Items |
|---|---|
| `text/csv`, `text/tab-separated-values` | Each row below the header, as a map of texts |
| `application/json`, `application/...+json` | Each entry of a list; any other value is one item |
| `application/jsonl`, `application/x-ndjson` and the like | The value on each non-blank line |
| any other `text/...` | Each line, without its ending |

A table may be saved as a spreadsheet saves it, with semicolons, CRLF, empty rows or a separator at
the end of each row. Spaces around a column's name are dropped, as are those after each separator if
the header has them too. A repeated name is numbered: `Sprint`, `Sprint_2`. With `header: false`
every row is a list of texts, of any length. A row of totals is a row like any other.

A malformed row or line spoils only itself: `next()` throws `bad_input`, which names the line, and
the following `next()` goes on. It counts as one item for `from`, `count` and `blobs.count`. An
error that spoils the rest of the blob is thrown by every later `next()`: a wrong encoding, broken
syntax in a JSON list, or a table that could be read in two ways, for which it names the option.

Text is decoded by its byte order mark, else by the option `encoding`, else by the `charset` in the
blob's type or an HTML or XML document's own declaration, else as UTF-8. Bytes that do not decode
are an error. A part read as text has the characters whose last byte lies in it, so adjacent parts
join up to the whole.

```js
const table = blobs.make("part;count\\nbolt;40\\nnut;2\\n", { type: "text/csv" })
let total = 0
for (const row of blobs.items(table)) total += Number(row.count)
return [total, blobs.count(table), blobs.read(table, { from: 11, length: 4 })]
// output: [42,2,"bolt"]
```
"""

from typing import Annotated

from corbie.core.limits import GIB
from corbie.plugin.api import (
    BadInput,
    Between,
    Blob,
    Contents,
    Context,
    Doc,
    Encoding,
    Formed,
    NotFound,
    NotPermitted,
    Plugin,
    ReadPath,
    WholeForm,
    charset_in,
    check_whole,
    decode,
    with_charset,
)
from corbie.plugin.charsets import HEAD_BYTES, UTF8, charset_of
from corbie_plugins.blobs._items import Items, items_of
from corbie_plugins.blobs._layouts import Layout
from corbie_plugins.blobs._text import text_in_range

plugin = Plugin("blobs", __doc__)

_TYPE_CHARACTERS_MAX = 255
_MALFORMED = {
    BadInput: "the type has no items, the contents are malformed, or an item is over 64 MiB"
}

Count = Annotated[int, Between(0)]
Separator = Annotated[str | None, Doc("what divides a table's fields, if the header leaves doubt")]
Skip = Annotated[int, Between(0, GIB), Doc("how many lines stand above a table's header")]
Header = Annotated[bool, Doc("whether a table's first row names its columns")]


@plugin.call()
def make(
    job: Context,
    contents: Contents,
    *,
    type: Annotated[str | None, Doc("the media type; by default, that of the contents")] = None,
) -> Blob:
    """A blob of text, bytes or data (as JSON), or another blob under a new type, in its charset."""
    type = _checked_type(type) or contents.type
    if isinstance(contents.value, Blob):
        if (charset := charset_in(contents.type)) and not charset_in(type):
            type = _checked_type(f"{type}; charset={charset}") or type
        return Blob(contents.value.hash, contents.size, type)
    if isinstance(contents.value, str):  # It is stored as UTF-8, whatever it or `type` declares.
        head = contents.value[:HEAD_BYTES].encode(errors="ignore")
        # `html.parse` and `xml.parse` heed a document's declaration under any type.
        if charset_of(head, with_charset("text/html", charset_in(type))) is not UTF8:
            type = with_charset(type, "utf-8")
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


@plugin.call(errors={BadInput: "the part is over 64 MiB, does not decode, or is not JSON"})
def read(
    job: Context,
    blob: Blob,
    *,
    as_: Annotated[WholeForm, Doc("the form of the result")] = "text",
    from_: Annotated[Count, Doc("the first byte to read")] = 0,
    length: Annotated[Count | None, Doc("how many bytes to read; by default, the rest")] = None,
    encoding: Encoding = None,
) -> Formed:
    """A blob's contents, or a part of them. A part is clipped to the blob's end."""
    start = min(from_, blob.size)
    size = blob.size - start if length is None else min(length, blob.size - start)
    if size == blob.size:
        return decode(job, Contents(job, blob).read(), as_, type=blob.type, encoding=encoding)
    check_whole(size)
    job.borrow(size)
    if as_ != "bytes":
        text = text_in_range(job, blob, start, start + size, encoding)
        return text if as_ == "text" else decode(job, text.encode(), "json")
    margin = job.masker.margin_bytes() if size else 0
    before = min(margin, start)
    around = job.blobs.read_range(blob, start - before, before + size + margin)
    return job.masker.window(around, before, before + size, as_text=False)


@plugin.call(errors=_MALFORMED)
def items(
    job: Context,
    blob: Blob,
    *,
    from_: Annotated[Count, Doc("how many items to pass over")] = 0,
    count: Annotated[Count | None, Doc("the most items to give; by default, all")] = None,
    separator: Separator = None,
    skip: Skip = 0,
    header: Header = True,
    encoding: Encoding = None,
) -> Items:
    """The blob's items, read as they are asked for, for `for...of`, `Array.from` or `next()`."""
    return items_of(job, blob, Layout(separator, skip, header), encoding, start=from_, count=count)


@plugin.call(errors=_MALFORMED)
def count(
    job: Context,
    blob: Blob,
    *,
    separator: Separator = None,
    skip: Skip = 0,
    header: Header = True,
    encoding: Encoding = None,
) -> int:
    """The number of items, malformed ones included. This reads the whole blob."""
    return items_of(job, blob, Layout(separator, skip, header), encoding).pass_over()


def _checked_type(type: str | None) -> str | None:
    if type and len(type) > _TYPE_CHARACTERS_MAX:
        raise BadInput(f"a blob's type is at most {_TYPE_CHARACTERS_MAX} characters")
    return type
