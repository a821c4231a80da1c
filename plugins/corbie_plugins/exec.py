"""Runs a program and waits for it. No shell reads the arguments.

A program is a name, which is looked for on Corbie's `PATH`, or a path that holds a `/`. An entry
for a name does not cover a path, nor the reverse. A status other than 0 is a result, not an error.
All that a program starts is killed at its timeout, and when the job ends.

On Linux a program is confined. It can use the scratch directory, read the system's directories,
and use each literal path and `/**` tree that the job's `fs` entries allow, less what is denied. It
has the network only if the job has all of it (`network`, with no host denied), and never under a
ceiling. It cannot open a local socket or signal a process that it did not start.

- A path must exist before the program starts. For a new file, let the program write in the scratch
  directory and then `fs.move` the file, or make it empty with `fs.write`, or allow the whole tree.
- `/tmp` is closed to it. For a program that needs temporary files, give `env: { TMPDIR: "." }`.
- It can list a directory that is allowed without `/**` only if no directory is inside.
- It cannot make a file in a directory that leads to a denied path or to Corbie's own store.
- A program installed outside the system's directories needs `fs.read` for its own files.
- The kernel does not hide whether a file exists, nor guard a file's mode and times.
- On a kernel without Landlock, a program runs with all your rights; under a ceiling it is refused.

```js
// allow: exec:sort
const { status, out } = exec.run("sort", { args: ["-n"], input: "10\\n9\\n" })
return [status, out]
// output: [0,"9\\n10\\n"]
```
"""

import os
import re
from typing import Annotated, TypedDict

from corbie.permissions.realpaths import open_directory
from corbie.plugin.api import (
    BadInput,
    Contents,
    Context,
    Destination,
    Doc,
    Form,
    Formed,
    Mismatch,
    NotFound,
    Plugin,
    ReadPath,
    Seconds,
    Secret,
    Timeout,
    Via,
    in_form,
    number_text,
    quote,
)
from corbie_plugins._programs import Program, confinement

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
"""A program as the script wrote it, and as it was judged."""


class Ended(TypedDict):
    """How a program ended."""

    status: Annotated[int, Doc("its exit status, or -1 if a signal ended it")]
    out: Annotated[Formed, Doc("its standard output")]
    err: Annotated[str, Doc("its standard error")]


@plugin.call(
    errors={
        NotFound: "the program is missing or cannot start",
        Timeout: "the program did not end in time, and was killed",
        BadInput: 'its errors, or its output in a form other than "blob", are over 64 MiB',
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
) -> Ended:
    """Runs a program to its end."""
    wrote, judged = program
    to = Destination("exec", judged)
    words = [
        job.reveal(a, to) if isinstance(a, str | Secret) else number_text(a) for a in args or ()
    ]
    variables = {name: job.reveal(value, to) for name, value in (env or {}).items()}
    feed = input if isinstance(input, Contents) else Contents(job, job.reveal(input or "", to))
    if any("\0" in text for text in (*words, *variables.values())):
        raise BadInput("a program's arguments and variables cannot hold a NUL character")
    try:
        running = _start(
            job,
            judged if "/" in judged else _find(judged, job.program_path),
            [wrote, *words],
            {"PATH": job.program_path, **variables},
            dir.real if dir else job.scratch(),
        )
    except OSError as error:
        where = f" in {dir}" if dir else ""
        raise NotFound(f"{quote(wrote)} cannot start{where}: {error.strerror}") from None
    try:
        out = in_form(job, running.output(feed.chunks(), timeout), as_, "text/plain")
    finally:
        status = running.close()
    return {"status": status, "out": out, "err": running.err.decode(errors="replace")}


def _find(name: str, program_path: str) -> str:
    for directory in program_path.split(os.pathsep):
        path = os.path.join(directory, name)
        if os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    raise NotFound(f"there is no program {quote(name)} on the PATH")


def _start(
    job: Context, executable: str, arguments: list[str], variables: dict[str, str], directory: str
) -> Program:
    working = open_directory(directory)
    try:
        with confinement(job, os.path.realpath(executable)) as confine:

            def prepare() -> None:
                os.fchdir(working)
                confine()

            return Program(job, executable, arguments, variables, prepare)
    finally:
        os.close(working)
