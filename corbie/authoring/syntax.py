"""Finds scripts' faults with the engine that would run them, in worker processes."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import NamedTuple

from corbie.core.errors import Problem
from corbie.core.values import Value
from corbie.jobs.model import CheckImports, CheckSyntax, Computation, Computed
from corbie.jobs.parent.forker import Forker
from corbie.jobs.parent.pool import Pool
from corbie.jobs.parent.tasks import ComputeTask
from corbie.jobs.policy import Policy
from corbie.modules.script import Script


class ScriptFile(NamedTuple):
    file: str
    source: str
    """JavaScript, even if the file is TypeScript."""
    is_required: bool = False
    """It is not a job's own script, so it can `await` at its top only if `is_imported`."""
    is_imported: bool = False


class Importer(NamedTuple):
    """A script whose imports are to be checked. For `names`, see `CheckImports`."""

    script: Script
    names: list[Value]
    shown: Callable[[str], str]


def engine_problems(
    scripts: Iterable[ScriptFile], groups: list[list[Importer]]
) -> tuple[list[Problem], list[list[Problem]]]:
    """The first syntax error of each script, and by group the first fault of each importer."""
    distinct = list(dict.fromkeys(scripts))
    tasks: list[Computation] = [CheckSyntax(*script[1:]) for script in distinct]
    tasks += (CheckImports(each.script, each.names) for group in groups for each in group)
    answers: Iterable[Computed] = ()
    if tasks:
        with closing(Forker()) as forker:
            answers = iter(asyncio.run(_compute(forker, tasks)))
    in_syntax = list(filter(None, map(_problem, distinct, answers)))
    return in_syntax, [list(filter(None, map(_import_problem, each, answers))) for each in groups]


async def _compute(forker: Forker, tasks: list[Computation]) -> list[Computed]:
    loop = asyncio.get_running_loop()
    answers = [loop.create_future() for _ in tasks]
    with closing(Pool(forker, loop, protected=[], policy=Policy())) as pool:
        for task, answer in zip(tasks, answers, strict=True):
            pool.submit(ComputeTask(task, answer.set_result))
        return [await answer for answer in answers]


def _import_problem(importer: Importer, answer: Computed) -> Problem | None:
    if not answer.error and not answer.values:
        return None
    path, line, text = answer.values or (importer.script.main, 0, answer.error)
    return Problem(importer.shown(path), line, "script", str(text))


def _problem(script: ScriptFile, answer: Computed) -> Problem | None:
    if answer.error:
        return Problem(script.file, 0, "script", f"it cannot be compiled: {answer.error}")
    if not answer.values:
        return None
    line, message = answer.values
    last_line = script.source.rstrip().count("\n") + 1
    return Problem(script.file, min(line, last_line), "script", f"syntax error: {message}")
