"""What each job of a machine may touch, laid out for a person to review."""

import json
import shlex
from collections.abc import Callable, Iterator, Sequence

import msgspec

from corbie.core.limits import DEPTH_DEFAULT
from corbie.definitions.model import (
    Definition,
    Expression,
    Flow,
    JobBlock,
    Machine,
    Statechart,
    Text,
    jobs_of,
)
from corbie.definitions.scripts import TURN_SCRIPT
from corbie.modules.resolving import Modules

_GROUPS = {
    "all": "any file, host, program and variable",
    "disk": "reads and writes any file",
    "network": "any host",
    "exec": "any program",
    "env": "any variable",
}
_SUBJECTS = {
    "fs.read": "file",
    "fs.write": "file",
    "net": "host",
    "net.unencrypted": "host",
    "exec": "program",
    "env": "variable",
}
_HOSTS = ("net:", "net.unencrypted:")
_COMPUTED = "\0"  # Stands for an expression; no entry can hold it.


class JobReview(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A script's job, or one that `starts` a machine, whose jobs then follow one level deeper."""

    job: str
    machine: str
    depth: int
    script: str | None = None
    files: list[str] = []
    """What its script may require."""
    starts: str | None = None
    is_repeat: bool = False
    """The jobs of the machine that it starts were listed earlier."""
    allow: list[str] | None
    """For a job that starts a machine, this limits every job below it. None is no limit."""
    deny: list[str]
    broad: dict[str, str] = {}
    """The allow entries that deserve a second look, and why."""
    warnings: list[str] = []


class Review(msgspec.Struct, omit_defaults=True):
    file: str
    type: str
    machine: str
    jobs: list[JobReview]
    files: list[str] = []
    """What a bare script is given."""
    needs: list[str] = []
    """The data files that a bare script requires but is not given."""


def ticket_names(definition: Definition) -> set[str]:
    charts = (each for each in definition.machines.values() if isinstance(each, Statechart))
    return {state.ticket for chart in charts for state in chart.states.values() if state.ticket}


def review_of(
    file: str, definition: Definition, shown: Callable[[str], str], needs: Sequence[str]
) -> Review:
    """`shown` turns a path in the definition's context into one from the working directory."""
    top = definition.machines[definition.top]
    if isinstance(top, Flow) and top.is_bare_script:
        given = _files_of(top.stages["script"].job, definition)
        return Review(file, "script", top.name, [], [*map(shown, given)], [*map(shown, needs)])
    jobs, seen = [], {definition.top}
    path = [(top, jobs_of(top))]
    while path:
        machine, rest = path[-1]
        if (found := next(rest, None)) is None:
            path.pop()
            continue
        name, job = found
        review = JobReview(
            job=name,
            machine=machine.name,
            depth=len(path) - 1,
            allow=None if job.allow is None else list(map(written, job.allow)),
            deny=job.deny,
        )
        jobs.append(review)
        if job.machine is None:
            review.script = _script_of(job, definition)
            review.files = _files_of(job, definition)
            review.warnings = list(_warnings(review.allow or [], job.deny))
            review.broad = {written(e): why for e in job.allow or () if (why := _breadth(e))}
            continue
        child = definition.machines[job.machine]
        review.starts = f"{_type_of(child)} {child.name}"
        review.is_repeat = job.machine in seen
        if not review.is_repeat:
            seen.add(job.machine)
            path.append((child, jobs_of(child)))
    return Review(file, _type_of(top), top.name, jobs)


def review_lines(review: Review, warn: Callable[[str], str] = str) -> Iterator[str]:
    """Lines in which no text of the machine's can pose as another. `warn` marks the broad ones."""
    yield f"{_plain(review.file)}: {review.type} {review.machine}"
    if review.type == "script":
        yield "  touches only what --allow grants it"
        yield from (f"  is given {_plain(path)}" for path in review.files)
        yield from (f"  needs --file {_plain(shlex.quote(path))}" for path in review.needs)
    elif not review.jobs:
        yield "  starts no job"
    for job in review.jobs:
        indent = "  " * (1 + min(job.depth, DEPTH_DEFAULT))
        if job.starts:
            yield f"{indent}{job.job} starts {job.starts}{', listed above' * job.is_repeat}"
        else:
            yield f"{indent}{job.job} runs {_plain(job.script or '')}"
        yield from (f"{indent}  is given {_plain(path)}" for path in job.files)
        if job.allow == []:
            yield f"{indent}  {'limited to' if job.starts else 'touches'} nothing"
        for entry in dict.fromkeys(job.allow or ()):
            line = f"{'limited to' if job.starts else 'allow'} {_plain(entry)}"
            why = job.broad.get(entry)
            yield f"{indent}  {warn(f'{line}  <-- BROAD: {why}') if why else line}"
        for entry in dict.fromkeys(job.deny):
            yield f"{indent}  deny {_plain(entry)}"
        yield from (f"{indent}  {warn(f'warning: {_plain(text)}')}" for text in job.warnings)


def _type_of(machine: Machine) -> str:
    return type(machine).__name__.lower()


def _script_of(job: JobBlock, definition: Definition) -> str:
    if isinstance(job.script, Expression):
        return f"the script in ${{{job.script.source}}}, which is not known until then"
    main = definition.scripts[job.script or ""].main
    return f"the model {job.input['model']}" if main == TURN_SCRIPT.main else main


def _files_of(job: JobBlock, definition: Definition) -> list[str]:
    key = job.files if isinstance(job.script, Expression) else job.script
    return Modules(definition.scripts[key]).paths() if key else []


def _warnings(allow: list[str], deny: list[str]) -> Iterator[str]:
    """The kernel can give a program all of the network or none, and not just some hosts."""
    if not any(entry.partition(":")[0] in ("exec", "all") for entry in allow):
        return
    allowed, denied = ([e for e in entries if e.startswith(_HOSTS)] for entries in (allow, deny))
    if not {"all", "network", "net:*", "net:*:*"} & set(allow):
        if allowed:
            yield (
                f"a program gets no network from {allowed[0]}, which only the script's own calls"
                " can use; a program needs the entry network"
            )
    elif denied:
        yield f"a program gets no network at all, because {denied[0]} is denied"


def written(entry: str | Text) -> str:
    if isinstance(entry, str):
        return entry
    return "".join(p if isinstance(p, str) else f"${{{p.source}}}" for p in entry.pieces)


def _breadth(entry: str | Text) -> str | None:
    pieces = [entry] if isinstance(entry, str) else entry.pieces
    text = "".join(piece if isinstance(piece, str) else _COMPUTED for piece in pieces)
    if text in _GROUPS:
        return _GROUPS[text]
    is_secret = text.startswith("secret:")
    kind, _, scope = (text.partition("@")[2] if is_secret else text).partition(":")
    lead = "the secret may go to " * is_secret
    if kind == "*":
        return f"{lead}any place that the job may reach"
    subject = _SUBJECTS.get(kind, "place")
    fixed = scope.rsplit(":", 1)[0] if subject == "host" else scope
    if not (fixed := fixed.strip("/.")).strip(f"*/.{_COMPUTED}") and _COMPUTED in fixed:
        return f"{lead}whichever {subject} the run is given"
    if subject == "file":
        if scope.startswith("/") and "**" in scope and not fixed.strip("*/."):
            return f"{lead}any file"
        if ".." in scope.split("/"):
            return f"{lead}a path with .. in it"
        if scope.startswith("/") and scope.endswith("/**") and fixed.count("/") == 1:
            return f"{lead}a whole top-level directory"
    elif ("*" in fixed and not fixed.strip("*/.")) or (subject == "host" and fixed.endswith("/0")):
        return f"{lead}any {subject}"
    return None


def _plain(text: str) -> str:
    return text if text.isprintable() else json.dumps(text)
