"""From files to a checked definition, or to an `InvalidDefinition` with all its problems."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from corbie.core.limits import JOB_TIMEOUT_MS_DEFAULT
from corbie.definitions import fields
from corbie.definitions.common import find_cycle, read_common
from corbie.definitions.context import LoadContext
from corbie.definitions.cursor import YamlCursor
from corbie.definitions.files import DiskFiles, Files, MemoryFiles, Unreadable
from corbie.definitions.flows import output_of, read_flow
from corbie.definitions.jobs import JobReader, add_machine_file
from corbie.definitions.model import Definition, Expression, Flow, JobBlock, Machine, Stage
from corbie.definitions.scripts import (
    bundle,
    is_data,
    read_for_script,
    read_required,
    script_key,
)
from corbie.permissions.rules import check_rules

__all__ = [
    "Position",
    "files_of",
    "load_definition",
    "load_files",
    "load_script",
    "locate",
    "script_key",
]


class Position(NamedTuple):
    """Where a YAML value starts, counted from 1."""

    file: Path
    line: int
    column: int


def load_definition(path: Path, *, cwd: Path | None = None, root: Path | None = None) -> Definition:
    """Load a definition from the disk. With `root`, no file outside that directory is read."""
    files = DiskFiles(path, cwd or Path(), root, is_script=False)
    return load_from(files, files.main)[0]


def load_files(files: Mapping[str, bytes], main: str) -> Definition:
    """Load a definition from what `files_of` gave, without touching the disk."""
    return load_from(MemoryFiles(files), main)[0]


def files_of(path: Path, *, cwd: Path | None = None) -> tuple[dict[str, bytes], str]:
    """Every file of a definition by its path in the context, and the definition's own path."""
    files = DiskFiles(path, cwd or Path(), None, is_script=False)
    return load_from(files, files.main)[1].contents, files.main


def locate(path: Path, *, cwd: Path | None = None) -> dict[tuple[str, str], Position]:
    """Where each job is written, by its machine's key and its place.

    Jobs that come from one anchor or one include share a position.
    """
    files = DiskFiles(path, cwd or Path(), None, is_script=False)
    return {
        job: Position(files.context / node.file, node.start_line, node.start_column)
        for job, node in load_from(files, files.main)[1].jobs.items()
    }


def load_script(
    path: Path,
    *,
    allow: Sequence[str] = (),
    deny: Sequence[str] = (),
    timeout_ms: int | None = None,
    memory: int | None = None,
    fuel: int | None = None,
    files: Sequence[str] = (),
    may_find: Callable[[str], bool] | None = None,
    advice: str | None = None,
    root: Path | None = None,
    contents: Mapping[str, bytes] | None = None,
) -> Definition:
    """Wrap a script in a flow whose one stage is `script`. A bad entry is a `UsageError`.

    The script may require `files`, which are paths from its directory, and each file that it
    requires by a literal path if `may_find` accepts it. `advice` ends the error for any other.
    With `contents`, files are taken from there and the disk is not touched.
    """
    check_rules([*allow, *deny])
    target: Callable[[str], str]
    if contents is None:
        disk = DiskFiles(path, Path(), root, is_script=True)
        loading, main, target = LoadContext(disk), disk.main, disk.target
    else:
        loading, main, target = LoadContext(MemoryFiles(contents)), str(path), str
    paths = _read_given(loading, main, files)
    if may_find:  # A link with a script's name may lead to a data file.
        paths = read_required(loading, paths, lambda p: may_find(p) and may_find(target(p)))
    script = bundle(loading, main, paths, advice)
    loading.raise_problems()
    job = JobBlock(
        place="stages.script.job",
        script=script,
        input=Expression("input", "stages.script.job.input", [["input"]], True),
        allow=list(allow),
        deny=list(deny),
        timeout=JOB_TIMEOUT_MS_DEFAULT if timeout_ms is None else timeout_ms,
        memory=memory,
        fuel=fuel,
    )
    flow = Flow(
        name=re.sub(r"^(?=[0-9-]|$)|[^A-Za-z0-9_-]", "_", path.stem),
        stages={"script": Stage(job=job)},
        output=output_of("script"),
        is_bare_script=True,
    )
    return Definition(main, {main: flow}, loading.scripts)


def _read_given(loading: LoadContext, main: str, files: Sequence[str]) -> list[str]:
    if is_data(main):
        loading.give_up(main, 0, "", "the file is not JavaScript")
    paths = list(dict.fromkeys((main, *files)))
    for path in paths:
        try:
            read_for_script(loading, path)
        except Unreadable as error:
            loading.give_up(path, 0, "", f"the file {error}")
    return paths


def load_from(files: Files, main: str) -> tuple[Definition, LoadContext]:
    loading = LoadContext(files)
    try:
        top = add_machine_file(loading, main)
    except Unreadable as error:
        loading.give_up(main, 0, "", f"the file {error}")
    machines = {}
    while loading.unchecked:
        key = loading.unchecked.pop()
        if machine := _read_machine(key, loading.machines[key]):
            machines[key] = machine
    if cycle := find_cycle(loading.children):
        text = f"these machines start each other in a cycle: {' -> '.join(cycle)}"
        loading.children[cycle[-2]][cycle[-1]].report(text)
    loading.raise_problems()
    return Definition(top, machines, loading.scripts), loading


def _read_machine(key: str, spot: YamlCursor) -> Machine | None:
    entries = spot.entries("a mapping with flow, statechart or agent (a script's name ends in .js)")
    types = [name for name in entries if name in fields.TYPES]
    if not types:
        spot.report_missing('a definition needs one of "flow", "statechart" and "agent"')
        known = {name: f for block in fields.TYPES.values() for name, f in block.fields.items()}
        spot.fields(fields.Block("a definition", known))
        return None
    if len(types) > 1:
        entries[types[1]].report(f"a definition has one type, and this is {' and '.join(types)}")
        return None
    [kind] = types
    top = spot.fields(fields.TYPES[kind])
    block = fields.AGENT_LIMITS if kind == "agent" else fields.LIMITS
    common = read_common(top[kind], top, top["limits"].fields(block) if "limits" in top else {})
    jobs = JobReader(spot.loading, key, top)
    if kind == "statechart":
        from corbie.definitions.statecharts import read_statechart

        return read_statechart(top, common, jobs)
    if kind == "agent":
        from corbie.definitions.agents import read_agent

        return read_agent(top, common, jobs)
    return read_flow(top, common, jobs)
