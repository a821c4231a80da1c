"""Packs and unpacks gzip data, and zip and tar archives.

```js
const zip = compress.archive({ "notes/a.txt": "high water", "b.json": { tides: 2 } })
return [compress.list(zip), compress.read(zip, { entry: "b.json", as: "json" })]
// output: [[{"name": "b.json", "size": 11}, {"name": "notes/a.txt", "size": 10}], {"tides": 2}]
```

Blobs are streamed, so with `as: "blob"` data of any size passes in little memory. Any other result
stops at 64 MiB, however small its packed form.

Reading needs no `format`: the contents tell zip, tar and tar.gz apart. Links and directories in an
archive are passed over. An absolute name, or `..` in a path, gets the whole archive refused.
So does being cut short, even between two files. The same files always pack to the same bytes.

Text and JSON are decoded by their byte order mark, else by the option `encoding`, else as UTF-8.
Bytes that do not decode throw `bad_input`.
"""

from typing import Annotated, Literal, TypedDict

from corbie.plugin.api import (
    BYTES_TYPE,
    BadInput,
    Contents,
    Context,
    Doc,
    Encoding,
    Form,
    Formed,
    NotFound,
    Plugin,
    check_whole,
    in_form,
    quote,
    type_of_file,
)
from corbie.plugin.gzip import CorruptStream, deflated, inflated

plugin = Plugin("compress", __doc__)

_GZIP_TYPE = "application/gzip"
_BAD_ARCHIVE = "the archive is corrupt or cut short, or an entry's name is not a safe relative path"

As = Annotated[Form, Doc("the form of the result")]


class Entry(TypedDict):
    name: str
    size: Annotated[int, Doc("in bytes, unpacked")]


@plugin.call(errors={BadInput: "the result is too large to hold whole"})
def gzip(job: Context, data: Contents, *, as_: As = "bytes") -> Formed:
    """The data, packed."""
    return in_form(job, deflated(data.chunks()), as_, _GZIP_TYPE)


@plugin.call(errors={BadInput: "the data is corrupt or cut short, or the result is too large"})
def gunzip(job: Context, data: Contents, *, as_: As = "bytes", encoding: Encoding = None) -> Formed:
    """The data, unpacked."""
    if not data.size:
        raise BadInput("the gzip data is empty")
    try:
        return in_form(job, inflated(data.chunks()), as_, encoding=encoding)
    except CorruptStream as error:
        raise BadInput(f"the gzip data {error}") from None


@plugin.call(errors={BadInput: _BAD_ARCHIVE})
def list_(job: Context, archive: Contents) -> list[Entry]:
    """The archive's files, in its own order."""
    from corbie_plugins.compress._archives import index_of

    return [{"name": member.name, "size": member.size} for member in index_of(job, archive).members]


@plugin.call(errors={NotFound: "the archive has no such file", BadInput: _BAD_ARCHIVE})
def read(
    job: Context,
    archive: Contents,
    *,
    entry: Annotated[str, Doc("the file's name, as `list` gives it")],
    as_: As = "bytes",
    encoding: Encoding = None,
) -> Formed:
    """One file of an archive. As a blob, it has the type that its extension gives."""
    from corbie_plugins.compress._archives import check_name, index_of

    check_name(entry)
    member = index_of(job, archive).by_name.get(entry)
    if member is None:
        raise NotFound(f"the archive has no file {quote(entry)}")
    if as_ != "blob":
        check_whole(member.size)
    type = type_of_file(entry) if as_ == "blob" else BYTES_TYPE
    return in_form(job, member.chunks(), as_, type, encoding=encoding)


@plugin.call(errors={BadInput: "a name is not a safe relative path, or the result is too large"})
def archive(
    job: Context,
    files: Annotated[dict[str, Contents], Doc("from each file's name to its contents")],
    *,
    format: Annotated[Literal["zip", "tar", "tar.gz"], Doc("the kind of archive")] = "zip",
    as_: As = "bytes",
) -> Formed:
    """An archive of the files, sorted by name."""
    from corbie_plugins.compress._archives import check_file_name, tar_of, zip_of

    for name in files:
        check_file_name(name)
    ordered = sorted(files.items())
    if format == "zip":
        return in_form(job, zip_of(ordered), as_, "application/zip")
    if format == "tar":
        return in_form(job, tar_of(ordered), as_, "application/x-tar")
    return in_form(job, deflated(tar_of(ordered)), as_, _GZIP_TYPE)
