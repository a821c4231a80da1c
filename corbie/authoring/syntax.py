"""Finds scripts' syntax errors with the engine that would run them, in worker processes."""

import asyncio
from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

from corbie.core.errors import Problem
from corbie.jobs.model import CheckSyntax, Computed
from corbie.jobs.parent.forker import Forker
from corbie.jobs.parent.pool import Pool
from corbie.jobs.parent.tasks import ComputeTask
from corbie.jobs.policy import Policy


class ScriptFile(NamedTuple):
    file: str
    source: str
    is_required: bool = False
    """Unlike a job's own script, a file that one requires cannot `await` at its top."""


def syntax_problems(scripts: Iterable[ScriptFile]) -> list[Problem]:
    """The first syntax error of each script that has one."""
    distinct = list(dict.fromkeys(scripts))
    if not distinct:
        return []
    with closing(Forker()) as forker:
        answers = asyncio.run(_compile(forker, distinct))
    return list(filter(None, map(_problem, distinct, answers)))


async def _compile(forker: Forker, scripts: list[ScriptFile]) -> list[Computed]:
    loop = asyncio.get_running_loop()
    answers = [loop.create_future() for _ in scripts]
    with closing(Pool(forker, loop, protected=[], policy=Policy())) as pool:
        for script, answer in zip(scripts, answers, strict=True):
            pool.submit(
                ComputeTask(CheckSyntax(script.source, script.is_required), answer.set_result)
            )
        return [await answer for answer in answers]


def _problem(script: ScriptFile, answer: Computed) -> Problem | None:
    if answer.error:
        return Problem(script.file, 0, "script", f"it cannot be compiled: {answer.error}")
    if not answer.values:
        return None
    line, message = answer.values
    last_line = script.source.rstrip().count("\n") + 1
    return Problem(script.file, min(line, last_line), "script", f"syntax error: {message}")
