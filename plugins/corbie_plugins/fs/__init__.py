"""Reads and writes files and directories.

A path that does not start with `/` lies in the job's scratch directory, which needs entries like
any other place. Links are followed before a path is judged, so an entry must cover where the path
really leads. `fs.remove` and `fs.move` are the exception: given a link, they act on the link.

A file of up to 64 MiB can be read whole. As a blob, a file of any size is read and written in
constant memory. Text is UTF-8 unless the file has a byte order mark or you give its `encoding`.

- A write without `append` that fails, or is cut off by a kill or a power cut, leaves the old
  contents as they were. If there was no file, a power cut may leave a part of the new one.
- An append that fails is undone. One that is cut off keeps the old contents, but may leave a part
  of the new data after them. To add all or nothing, write the whole file.

All that a job changed outside its scratch directory is flushed to disk before its end is recorded,
unless it is killed. Appends are flushed together at that point, so each costs no wait for the disk.
A job that is cut off runs again from its start, and so repeats its appends.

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
from contextlib import nullcontext
from typing import Annotated, Literal, TypedDict

from corbie.platform.realpaths import is_within
from corbie.plugin.api import (
    BadInput,
    Between,
    Blob,
    CallError,
    Contents,
    Context,
    Destination,
    Doc,
    Encoding,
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
    type_of_file,
    write_json,
)
from corbie_plugins.fs import _disk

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
        BadInput: "the file is over 64 MiB and not read as a blob, is not text in its encoding, "
        "is not JSON, or is a device",
        Failed: "the path is a directory",
    }
)
def read(
    job: Context,
    path: ReadPath,
    *,
    as_: Annotated[Form, Doc("the form of the result")] = "text",
    encoding: Encoding = None,
) -> Formed:
    """The file's contents."""
    if as_ == "blob":
        with path:
            return in_form(job, path.chunks(), as_, type_of_file(path.wrote), encoding=encoding)
    with path:
        status = path.status()
    if modes.S_ISDIR(status.st_mode):
        raise Failed(f"{path} is a directory")
    try:
        check_whole(status.st_size)
        return in_form(job, path.chunks(), as_, encoding=encoding)
    except BadInput as error:
        raise (BadInput(f"{path}: {error}") if modes.S_ISREG(status.st_mode) else error) from None


plugin.calls["read"].has_plain_result = True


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
    appending = job.provenance.exposures.appending if append and job.provenance else nullcontext
    with path, appending(path.real):
        _disk.write(
            job.unsynced,
            path.real,
            contents.chunks(),
            append=append,
            mode=mode,
            force_mode=bool(secret),
        )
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
            real = os.path.join(path.real, name)
            if job.provenance:
                job.provenance.reads_only_names(path.real, name)
            if job.guard.may_read(real):
                job.borrow(_ENTRY_BYTES + len(name))
                entries.append(_entry(job.masker.text(name), status))
    if job.provenance:
        job.provenance.reads_only_names(path.real, "")
    return entries


@plugin.call(errors=_ERRORS)
def stat(job: Context, path: ReadPath) -> Entry:
    """The entry for what the path leads to."""
    if job.provenance:
        job.provenance.reads_only_names(path.real, "")  # The name is the script's own.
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
        _disk.remove(job.unsynced, path.real, status, inside)
    job.keep_scratch(path.real)


@plugin.call(errors={**_REFUSED, Failed: "a file is in the way"})
def mkdir(job: Context, path: WritePath) -> None:
    """Makes a directory and those above it, unless it exists."""
    with path:
        _disk.make_directories(job.unsynced, path.real)


@plugin.call(errors={**_ERRORS, Failed: "a directory is in the way"})
def move(
    job: Context,
    path: WriteName,
    *,
    to: Annotated[WriteName, Doc("the new path; a file that is there is replaced")],
) -> None:
    """Moves a file, a link or a directory. Each entry inside is checked at both its paths.

    Nothing can be moved out from under a `deny` of reading it or running it.
    """
    with path:
        status = _disk.status_of_name(path.real)
        if to.real != path.real and is_within(to.real, path.real):
            raise Failed(f"{path} cannot be moved into itself")
        inside = _checked_inside(job, status, path, to)
    entries = [("", status), *((f"/{name}", found) for name, found in inside)]
    for name, _ in entries:
        job.guard.move(path.real + name, to.real + name)
    _follow_secrets(job, path, to, entries)
    with to:
        _disk.move(job.unsynced, path.real, to.real, status, inside)
    _follow_secrets(job, path, to, entries)  # Another job may have written one meanwhile.
    job.keep_scratch(path.real)


def _follow_secrets(
    job: Context, path: GrantedPath, to: GrantedPath, entries: list[_disk.Found]
) -> None:
    """Have the new paths of what holds a secret masked as the old ones are."""
    if job.provenance:
        job.provenance.exposures.move(path.real, to.real, entries, job.guard.secret_moves)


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
