"""Reads and writes files and directories.

A path that does not start with `/` lies in the job's scratch directory, which needs entries like
any other place. Links are followed before a path is judged, so an entry must cover where the path
really leads. `fs.remove` and `fs.move` are the exception: given a link, they act on the link.

A file of up to 64 MiB can be read whole. As a blob, a file of any size is read and written in
constant memory. A write that fails, or is cut off, leaves the old contents as they were.

```js
// allow: fs.read:logs/** fs.write:logs/**
for (const tide of ["ebb", "flood"]) fs.write("logs/today.txt", { text: `${tide};`, append: true })
fs.move("logs/today.txt", { to: "logs/monday.txt" })
const [file] = fs.list("logs")
return [file.name, fs.read(`logs/${file.name}`)]
// output: ["monday.txt","ebb;flood;"]
```

```js
// allow: fs.write:stock.csv fs.read:stock.csv
fs.write("stock.csv", { text: "part,count\\nbolt,40\\n" })
const table = fs.read("stock.csv", { as: "blob" })
return [table.type, table.size]
// output: ["text/csv",19]
```
"""

import builtins
import os
import stat as modes
import time
from typing import Annotated, Literal, TypedDict

from corbie.permissions.realpaths import is_within, open_directory
from corbie.plugin.api import (
    BadInput,
    Between,
    Blob,
    CallError,
    Contents,
    Context,
    Destination,
    Doc,
    Failed,
    Form,
    Formed,
    GrantedPath,
    NotFound,
    NotPermitted,
    Plugin,
    ReadPath,
    Secret,
    Value,
    WriteName,
    WritePath,
    check_whole,
    in_form,
    write_json,
)
from corbie_plugins import _disk

plugin = Plugin("fs", __doc__)

_ENTRY_BYTES = 400  # About what one entry of a listing takes in memory, beyond its name.
_REFUSED: dict[type[CallError], str] = {NotPermitted: "the operating system refuses"}
_ERRORS: dict[type[CallError], str] = {NotFound: "the path does not exist", **_REFUSED}


class Entry(TypedDict):
    """A file, a directory or a link."""

    name: str
    kind: Literal["file", "directory", "link"]
    size: Annotated[int, Doc("in bytes")]
    modified: Annotated[str, Doc('a time in UTC, such as "2031-04-09T08:00:00Z"')]
    mode: Annotated[int, Doc("the permission bits")]


@plugin.call(
    errors={
        **_ERRORS,
        BadInput: "the file is over 64 MiB and not read as a blob, is not JSON, or is a device",
        Failed: "the path is a directory",
    }
)
def read(
    job: Context, path: ReadPath, *, as_: Annotated[Form, Doc("the form of the result")] = "text"
) -> Formed:
    """The file's contents."""
    if as_ == "blob":
        return path.to_blob()
    with path:
        status = path.status()
    if modes.S_ISDIR(status.st_mode):
        raise Failed(f"{path} is a directory")
    try:
        check_whole(status.st_size)
        return in_form(job, path.chunks(), as_)
    except BadInput as error:
        raise (BadInput(f"{path}: {error}") if modes.S_ISREG(status.st_mode) else error) from None


@plugin.call(
    errors={**_REFUSED, BadInput: "there is not exactly one thing to write"},
    needs=["secret:NAME@fs.write:path"],
)
def write(
    job: Context,
    path: WritePath,
    *,
    text: Annotated[str | None, Doc("text to write, as UTF-8")] = None,
    bytes: Annotated[builtins.bytes | None, Doc("bytes to write")] = None,
    json: Annotated[Value, Doc("data to write, as compact JSON")] = None,
    blob: Annotated[Blob | None, Doc("a blob to write, of any size")] = None,
    secret: Annotated[Secret | None, Doc("a handle to write; the mode becomes 0o600")] = None,
    append: Annotated[bool, Doc("adds to the end of the file")] = False,
    mode: Annotated[int, Between(0), Doc("the permission bits of a new file")] = 0o644,
) -> Annotated[int, Doc("the number of bytes written")]:
    """Writes a file, making the directories above it."""
    given = [value for value in (text, bytes, json, blob, secret) if value is not None]
    if len(given) != 1:
        raise BadInput("fs.write takes exactly one of text, bytes, json, blob and secret")
    if secret:
        given, mode = [job.reveal(secret, Destination("fs.write", path.real))], 0o600
    contents = Contents(job, given[0] if json is None else write_json(json))
    with path:
        _disk.write(path.real, contents.chunks(), append=append, mode=mode, force_mode=bool(secret))
    return contents.size


@plugin.call(errors={**_ERRORS, Failed: "the path is not a directory"})
def list_(
    job: Context,
    path: ReadPath,
    *,
    deep: Annotated[bool, Doc("lists the directories below too")] = False,
) -> list[Entry]:
    """The entries that the job may read, by name, each directory before its contents."""

    def entries_below(real: str) -> list[_disk.Found]:
        try:
            return _disk.entries_of(real) if deep else []
        except FileNotFoundError:
            return []
        except OSError:
            if job.guard.may_read(real):
                raise
            return []

    entries = []
    with path:
        path.status()
        for name, status in _disk.walk(path.real, entries_below):
            if job.guard.may_read(os.path.join(path.real, name)):
                job.borrow(_ENTRY_BYTES + len(name))
                entries.append(_entry(name, status))
    return entries


@plugin.call(errors=_ERRORS)
def stat(path: ReadPath) -> Entry:
    """The entry for what the path leads to."""
    with path:
        return _entry(os.path.basename(path.wrote.rstrip("/")) or "/", path.status())


@plugin.call(errors=_REFUSED)
def exists(path: ReadPath) -> bool:
    """Whether the path leads to anything."""
    with path:
        try:
            path.status()
        except FileNotFoundError:
            return False
    return True


@plugin.call(errors={**_ERRORS, Failed: "the directory is not empty"})
def remove(
    job: Context,
    path: WriteName,
    *,
    deep: Annotated[bool, Doc("removes a directory with its contents")] = False,
) -> None:
    """Deletes a path. A full directory needs `deep`, and stays whole if any part is refused."""
    with path:
        status = _disk.status_of_name(path.real)
        inside = _checked_inside(job, status, path) if deep else []
        _disk.remove(path.real, status, inside)
    job.keep_scratch(path.real)


@plugin.call(errors={**_REFUSED, Failed: "a file is in the way"})
def mkdir(path: WritePath) -> None:
    """Makes a directory and those above it, unless it exists."""
    with path:
        os.close(open_directory(path.real, make=True))


@plugin.call(errors={**_ERRORS, Failed: "a directory is in the way"})
def move(
    job: Context,
    path: WriteName,
    *,
    to: Annotated[WriteName, Doc("the new path; a file that is there is replaced")],
) -> None:
    """Moves a file, a link or a directory. Each entry inside is checked at both its paths."""
    with path:
        status = _disk.status_of_name(path.real)
        if to.real != path.real and is_within(to.real, path.real):
            raise Failed(f"{path} cannot be moved into itself")
        inside = _checked_inside(job, status, path, to)
    with to:
        _disk.move(path.real, to.real, status, inside)
    job.keep_scratch(path.real)


def _checked_inside(
    job: Context, status: os.stat_result, *places: GrantedPath
) -> list[_disk.Found]:
    """What is inside the first of `places`, every entry of which may be written in them all."""
    if not modes.S_ISDIR(status.st_mode):
        return []
    inside = []
    for name, found in _disk.walk(places[0].real):
        for place in places:
            job.guard.real_path("fs.write", os.path.join(place.real, name), is_replaced=True)
        job.borrow(_ENTRY_BYTES + len(name))
        inside.append((name, found))
    return inside


def _entry(name: str, status: os.stat_result) -> Entry:
    mode = status.st_mode
    return {
        "name": os.fsencode(name).decode(errors="replace"),
        "kind": "directory" if modes.S_ISDIR(mode) else "link" if modes.S_ISLNK(mode) else "file",
        "size": status.st_size,
        "modified": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(status.st_mtime)),
        "mode": mode & 0o777,
    }
