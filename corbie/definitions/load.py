"""From files to a checked definition, or to an `InvalidDefinition` with all its problems."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from corbie.core.limits import JOB_TIMEOUT_MS_DEFAULT
from corbie.definitions import fields
from corbie.definitions.agents import read_agent
from corbie.definitions.common import find_cycle, read_common
from corbie.definitions.context import LoadContext
from corbie.definitions.files import DiskFiles, MemoryFiles, Unreadable
from corbie.definitions.flows import output_of, read_flow
from corbie.definitions.jobs import JobReader, MachineQueue
from corbie.definitions.model import Definition, Expression, Flow, JobBlock, Machine, Stage
from corbie.definitions.scripts import bundle, read_for_script
from corbie.definitions.statecharts import read_statechart
from corbie.modules.graph import ModuleGraph
from corbie.modules.script import is_data
from corbie.permissions.rules import check_rules

_READERS: dict[str, Callable[..., Machine]] = {
    "flow": read_flow,
    "statechart": read_statechart,
    "agent": read_agent,
}


class Position(NamedTuple):
    """Where a YAML value starts, counted from 1."""

    file: Path
    line: int
    column: int


def load_definition(path: Path, *, cwd: Path | None = None, root: Path | None = None) -> Definition:
    """Load a definition from the disk. With `root`, no file outside that directory is read."""
    files = DiskFiles(path, cwd or Path(), root, is_script=False)
    return load_from(LoadContext(files), files.main)


def load_files(files: Mapping[str, bytes], main: str, *, is_in_worker: bool = False) -> Definition:
    """Load a definition from what `files_of` gave, without touching the disk."""
    return load_from(LoadContext(MemoryFiles(files), is_in_worker=is_in_worker), main)


def files_of(path: Path, *, cwd: Path | None = None) -> tuple[dict[str, bytes], str]:
    """Every file of a definition by its path in the context, and the definition's own path."""
    files = DiskFiles(path, cwd or Path(), None, is_script=False)
    load_from(context := LoadContext(files), files.main)
    return context.contents, files.main


def locate(path: Path, *, cwd: Path | None = None) -> dict[tuple[str, str], Position]:
    """Where each job is written, by its machine's key and its place.

    Jobs that come from one anchor or one include share a position.
    """
    files = DiskFiles(path, cwd or Path(), None, is_script=False)
    load_from(context := LoadContext(files), files.main)
    return {
        job: Position(files.directory / node.file, node.start_line, node.start_column)
        for job, node in context.jobs.items()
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
    modules: ModuleGraph | None = None,
    is_in_worker: bool = False,
) -> Definition:
    """Wrap a script in a flow whose one stage is `script`. A bad entry is a `UsageError`.

    The script may load `files`, which are paths from its directory, the code that it imports, and
    each file that it requires by a literal path if `may_find` accepts it. `advice` ends the error
    for any other.
    With `contents`, files are taken from there and the disk is not touched.
    `modules` is an empty graph to fill, for a caller that wants to inspect it.
    """
    check_rules([*allow, *deny])
    disk = DiskFiles(path, Path(), root, is_script=True) if contents is None else None
    context = LoadContext(disk or MemoryFiles(contents or {}), modules, is_in_worker=is_in_worker)
    if is_data(main := disk.main if disk else str(path)):
        context.give_up(main, 0, "", "the file is not JavaScript")
    paths = list(dict.fromkeys((main, *files)))
    with closing(context.modules):
        for given in paths:
            try:
                read_for_script(context, given)
            except Unreadable as error:
                context.give_up(given, 0, "", f"the file {error}")
        script = bundle(context, main, paths, advice, may_find)
    context.raise_problems()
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
    return Definition(main, {main: flow}, context.scripts)


def load_from(context: LoadContext, main: str) -> Definition:
    queue, machines = MachineQueue(context), {}
    try:
        top = queue.add_file(main)
    except Unreadable as error:
        context.give_up(main, 0, "", f"the file {error}")
    with closing(context.modules):
        while queue.unchecked:
            key = queue.unchecked.pop()
            if machine := _read_machine(queue, key):
                machines[key] = machine
    if cycle := find_cycle(queue.children):
        text = f"these machines start each other in a cycle: {' -> '.join(cycle)}"
        queue.children[cycle[-2]][cycle[-1]].report(text)
    context.raise_problems()
    return Definition(top, machines, context.scripts)


def _read_machine(queue: MachineQueue, key: str) -> Machine | None:
    cursor = queue.cursors[key]
    entries = cursor.entries(
        "a mapping with flow, statechart or agent (a script's name ends in .js or .ts)"
    )
    types = [name for name in entries if name in fields.TYPES]
    if not types:
        cursor.report_missing('a definition needs one of "flow", "statechart" and "agent"')
        known = {name: f for block in fields.TYPES.values() for name, f in block.fields.items()}
        cursor.fields(fields.Block("a definition", known))
        return None
    if len(types) > 1:
        entries[types[1]].report(f"a definition has one type, and this is {' and '.join(types)}")
        return None
    [kind] = types
    top = cursor.fields(fields.TYPES[kind])
    block = fields.AGENT_LIMITS if kind == "agent" else fields.LIMITS
    common = read_common(top[kind], top, top["limits"].fields(block) if "limits" in top else {})
    return _READERS[kind](top, common, JobReader(queue, key, top))
