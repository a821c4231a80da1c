"""What a retry inherits, given `--keep` and `--redo`, and when it refuses to start."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial

from corbie.core.errors import UsageError
from corbie.core.jsontext import quote
from corbie.definitions.model import Definition
from corbie.engine.model import StartRequest
from corbie.engine.retry.past import PastJob, block_at, blocks_of, is_item, script_at


def apply_choices(jobs: list[PastJob], definition: Definition, request: StartRequest) -> None:
    """Mark what a retry keeps and redoes. `UsageError` if any effect would be repeated unasked.

    This sees changed scripts. A changed input or permission shows only as the retry runs.
    """
    _check_names(jobs, definition, request)
    for job in jobs:
        if _is_named(job, request.redo):
            if job.status in ("finished", "removed"):
                job.status, job.output, job.used = "discarded", None, []
            job.emits = {}
        elif job.status == "finished" and _is_named(job, request.keep):
            # An item with a new input may be new work, so it takes a second choice to skip it.
            job.keep = "name" if job.is_disputed or not is_item(job.path) else "input"
    _check_renamed(jobs, definition)
    script_now = cache(partial(script_at, definition))
    usable = {
        job.path
        for job in jobs
        if job.status == "finished" and (job.keep or script_now(job.stage) in (None, job.script))
    }
    repeated = {job.path: job for job in jobs if job.had_effect and job.path not in usable}
    counts: Counter[tuple[str, str]] = Counter()
    for job in repeated.values():
        counts[job.stage, job.status] += job.count
    if counts:
        raise UsageError(
            "\n".join(
                would_repeat(stage, count, "its script has changed")
                if status == "finished"
                else would_repeat(stage, count, "gc has removed the results", can_keep=False)
                for (stage, status), count in counts.items()
            )
        )


def would_repeat(stage: str, count: int, why: str, *, can_keep: bool = True) -> str:
    jobs, them = ("job", "it") if count == 1 else ("jobs", "them")
    keep = f"--keep {stage} to count {them} as done, or " * can_keep
    return (
        f"a retry would repeat {count:,} finished {jobs} of {stage} that used a permission, because"
        f" {why}. Pass {keep}--redo {stage} to run {them} again"
    )


def check_secrets(exposed: Sequence[str], available: Sequence[str]) -> None:
    """What an earlier run sent somewhere has to be masked in its retry, so that needs the value."""
    names = {key for key in exposed if not key.startswith("blob:")}  # Those keys name blobs.
    if missing := sorted(names - set(available)):
        raise UsageError(
            f"the earlier run used the secret {missing[0]}, which was erased when it ended;"
            f" pass it again with --secret {missing[0]} or --secret-env {missing[0]}"
        )


def _check_renamed(jobs: list[PastJob], definition: Definition) -> None:
    """Jobs are found by name, so a stage that has a new one would do all its work again."""
    blocks = [pair for each in definition.machines.values() for pair in blocks_of(each).items()]
    counts = Counter((job.stage, job.script) for job in jobs if job.had_effect and job.script)
    for (stage, script), count in counts.items():
        if block_at(definition, stage):
            continue
        stages = {job.stage for job in jobs}
        others = {each.rpartition("/")[2] for each in stages if block_at(definition, each)}
        if any(block.script == script and name not in others for name, block in blocks):
            why = "the stage has been renamed or moved (undo that to keep the results)"
            raise UsageError(would_repeat(stage, count, why, can_keep=False))


def _is_named(job: PastJob, names: list[str]) -> bool:
    """A name stands for a stage at any depth, and for all the jobs below it."""
    return any(f"/{name}/" in f"/{job.stage}/" for name in names)


def _check_names(jobs: list[PastJob], definition: Definition, request: StartRequest) -> None:
    if both := set(request.keep) & set(request.redo):
        raise UsageError(f"{quote(min(both))} cannot be both kept and redone")
    written = {name for machine in definition.machines.values() for name in blocks_of(machine)}
    for name in (*request.keep, *request.redo):
        if name not in written and not any(_is_named(job, [name]) for job in jobs):
            known = ", ".join(sorted(written))
            raise UsageError(f"there is no stage {quote(name)}; the stages are {known}")
