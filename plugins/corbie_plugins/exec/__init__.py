"""Runs a program and waits for it. No shell reads the arguments.

A program is a name, which is looked for on Corbie's `PATH`, or a path that holds a `/`. An entry
for a name does not cover a path, nor the reverse. A status other than 0 is a result, not an error.
All that a program starts is killed at its timeout, and when the job ends.

On Linux a program is confined. It can use the scratch directory, read the system's directories,
and use each literal path and `/**` tree that the job's `fs` entries allow, less what is denied. It
has the network only if the job has all of it (`network`, with no host denied), and never under a
ceiling. A `net:HOST` entry does not give it that host. If it asks for a network that it lacks, the
last line of `err` says that Corbie withheld it, and which line would give it. It cannot open a
local socket or signal a process that it did not start.

- A path must exist before the program starts. For a new file, let the program write in the scratch
  directory and then `fs.move` the file, or make it empty with `fs.write`, or allow the whole tree.
- `/tmp` is closed to it. For a program that needs temporary files, give `env: { TMPDIR: "." }`.
- It can list a directory that is allowed without `/**` only if no directory is inside.
- It cannot make a file in a directory that leads to a denied path or to Corbie's own store.
- It cannot rename or link a path that is denied for reading, nor a directory above one. So in the
  directories above such a path it cannot remove a directory, nor make a file if the path is a file.
- A program installed outside the system's directories needs `fs.read` for its own files.
- The kernel does not hide whether a file exists, nor guard a file's mode and times.
- On a kernel without Landlock, a program is refused. With `--without landlock` it runs there with
  all your rights, but never under a ceiling.

What a program wrote is flushed to disk before the job's end is recorded. If the job may write more
than 5,000 existing files, their whole file systems are flushed, but only if a program wrote data.

```js
// allow: exec:sort
const { status, out } = exec.run("sort", { args: ["-n"], input: "10\\n9\\n" })
return [status, out]
// output: [0,"9\\n10\\n"]
```
"""

import os
import re
from contextlib import closing
from typing import Annotated, TypedDict

from corbie.platform.realpaths import open_directory
from corbie.plugin.api import (
    BadInput,
    Contents,
    Context,
    Destination,
    Doc,
    Encoding,
    Form,
    Formed,
    Mismatch,
    NotFound,
    NotPermitted,
    Plugin,
    ReadPath,
    Seconds,
    Secret,
    Timeout,
    Via,
    decode,
    in_form,
    number_text,
    quote,
)
from corbie_plugins.exec._confining import Confinement
from corbie_plugins.exec._programs import Program

plugin = Plugin("exec", __doc__)


def _checked_names(_: Context, variables: dict[str, str | Secret]) -> dict[str, str | Secret]:
    for name in variables:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise Mismatch(f"has the name {quote(name)}; use letters, digits and _, no digit first")
    return variables


def _granted(job: Context, program: str) -> tuple[str, str]:
    return program, job.guard.program(program)


Variables = Annotated[dict[str, str | Secret], Via(dict[str, str | Secret], _checked_names)]
GrantedProgram = Annotated[tuple[str, str], Via(str, _granted, needs="exec:{name}")]
"""A program as the script wrote it, and as the guard resolved it."""


class Ended(TypedDict):
    """How a program ended."""

    status: Annotated[int, Doc("its exit status, or -1 if a signal ended it")]
    out: Annotated[Formed, Doc("its standard output")]
    err: Annotated[str, Doc("its standard error, and Corbie's line if it was refused the network")]


@plugin.call(
    errors={
        NotFound: "the program is missing or cannot start",
        Timeout: "the program did not end in time, and was killed",
        BadInput: 'its errors, or its output in a form other than "blob", are over 64 MiB; '
        "or its output is not text in its encoding",
        NotPermitted: "the kernel cannot confine a program",
    },
    needs=["secret:NAME@exec:program"],
)
def run(
    job: Context,
    program: GrantedProgram,
    *,
    args: Annotated[list[str | float | Secret] | None, Doc("its arguments")] = None,
    input: Annotated[Secret | Contents | None, Doc("its standard input")] = None,
    env: Annotated[Variables | None, Doc("its only variables, besides PATH")] = None,
    dir: Annotated[ReadPath | None, Doc("where it runs; by default, in scratch")] = None,
    timeout: Annotated[Seconds, Doc("how long it may run")] = 60,
    as_: Annotated[Form, Doc("the form of out")] = "text",
    encoding: Encoding = None,
) -> Ended:
    """Runs a program to its end."""
    wrote, resolved = program
    to = Destination("exec", resolved)
    words = [
        job.reveal(a, to) if isinstance(a, str | Secret) else number_text(a) for a in args or ()
    ]
    variables = {name: job.reveal(value, to) for name, value in (env or {}).items()}
    feed = input if isinstance(input, Contents) else Contents(job, job.reveal(input or "", to))
    if any("\0" in text for text in (*words, *variables.values())):
        raise BadInput("a program's arguments and variables cannot hold a NUL character")
    if encoding is not None:
        decode(job, b"", "text", encoding=encoding)  # An unknown one is refused before it runs.
    executable = resolved if "/" in resolved else _find(resolved, job.program_path)
    real = os.path.realpath(executable)
    job.guard.executable(resolved, [real, *map(os.path.basename, (wrote, real))])
    with closing(Confinement(job, real)) as confinement:
        variables = {"PATH": job.program_path, **variables}
        try:
            working = open_directory(dir.real if dir else job.scratch())
            try:
                running = Program(job, executable, [wrote, *words], variables, working, confinement)
            finally:
                os.close(working)
        except OSError as error:
            where = f" in {dir}" if dir else ""
            raise NotFound(f"{quote(wrote)} cannot start{where}: {error.strerror}") from None
        try:
            chunks = running.output(feed.chunks(), timeout)
            out = in_form(job, chunks, as_, "text/plain", encoding=encoding)
        except (BadInput, Timeout) as error:
            # Output that is not JSON, or a wait, may come of the missing network.
            notice = confinement.network_notice(has_failed=True)
            raise type(error)(f"{error}; {notice}" if notice else str(error)) from None
        finally:
            status = running.close()
    err = decode(job, bytes(running.err), "text", encoding=encoding, lossy=True)
    if notice := confinement.network_notice(has_failed=status != 0):
        err += f"{notice}\n" if err.endswith("\n") or not err else f"\n{notice}\n"
    return {"status": status, "out": out, "err": err}


def _find(name: str, program_path: str) -> str:
    for directory in program_path.split(os.pathsep):
        path = os.path.join(directory, name)
        if os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    raise NotFound(f"there is no program {quote(name)} on the PATH")
