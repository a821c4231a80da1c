"""A run and its record as text, for the command line and the MCP server."""

from collections.abc import Callable

from corbie.backends.runs import Runs
from corbie.core.escaping import json_text, safe
from corbie.core.units import format_duration, format_size
from corbie.engine.model import Entry, Run, format_time
from corbie.machines import entries
from corbie.modules.script import is_script
from corbie.permissions.layers import Layer

Paint = Callable[[str, str], str]
"""Given a text and a status (or `dim`), it gives the text in that style."""


def _unpainted(text: str, style: str) -> str:
    return text


def header(run: Run, paint: Paint = _unpainted) -> str:
    status = f"{run.status} ({run.failure})" if run.failure else run.status
    return f"{run.id}  {paint(status, run.status)}  {run.type} {safe(run.machine)}"


def run_fields(runs: Runs, run: Run, paint: Paint = _unpainted) -> list[str]:
    """The header, then each field that has a value. A field may have several lines."""
    fields = {
        "title:": run.title,
        "waiting on": ", ".join(run.waiting_on),
        "error:": None if run.refused else run.error,
        "refused:": run.refused,
        "by:": run.layer,
        "fix:": run.fix,
        "or pass:": run.refused and _allow_flag(runs, run.id, run.refused),
        "output:": None if (output := json_text(run.output)) == "null" else output,
        "handled:": "; ".join(map(str, run.handled)),
        "used:": " ".join(run.used),
        "cost:": _cost(run),
    }
    body = (f"  {paint(label, 'dim')} {safe(text)}" for label, text in fields.items() if text)
    return [header(run, paint), *body]


def entry_text(entry: Entry, top: str, paint: Paint = _unpainted) -> str:
    """One line. An entry of a run below `top` carries the end of that run's ID."""
    child = "" if entry.run == top else f" [{entry.run[-6:]}]"
    stamp = f"{format_time(entry.at_ms)[11:-1]}{child} step {entry.step}"
    return f"{paint(stamp, 'dim')}  {safe(_description(entry))}"


def _description(entry: Entry) -> str:
    match entry.details:
        case entries.RunStarted(machine):
            return f"{machine} started"
        case entries.RunEnded(status, error=error):
            return f"run {status}" + (f": {error}" if error else "")
        case entries.JobStarted(job, kept=True):
            return f"{job} kept from the earlier run"
        case entries.JobStarted(job, child=child):
            return f"{job} started" + (f" as {child}" if child else "")
        case entries.JobFinished(job, status=status, time_ms=time_ms, error=error):
            took = "" if time_ms is None else f" in {format_duration(time_ms)}"
            return f"{job} {status}{took}" + (f": {error}" if error else "")
        case entries.JobLog(job, text, level):
            return f"{job} {level or 'log'}: {text}"
        case entries.JobEmit(job, name=name, value=value):
            return f"{job} emit {name}: {json_text(value)}"
        case entries.JobProgress(job, done, total):
            return f"{job} progress: {json_text(done)}" + f"/{json_text(total)}" * (
                total is not None
            )
    pairs = (f"{k}={v if isinstance(v, str) else json_text(v)}" for k, v in entry.fields.items())
    return " ".join((entry.kind.replace("_", " "), *pairs))


def _allow_flag(runs: Runs, id: str, refused: str) -> str | None:
    """For a bare script whose own list lacks the entry, the flag that adds it."""
    import shlex

    from corbie.permissions.hindsight import is_allowed  # It costs every command 2 ms.

    source = runs.request_of(id)[1].source
    if not (source and is_script(source.path)):
        return None
    before, after = (
        is_allowed([Layer(kind="script", name="", allow=allow, deny=source.deny)], refused)
        for allow in (source.allow, [*source.allow, refused])
    )
    return f"--allow {shlex.quote(refused)}" if after and not before else None


def _cost(run: Run) -> str | None:
    cost = run.cost
    if not cost.jobs:
        return None
    parts = [f"{cost.jobs:,} job{'s' * (cost.jobs != 1)}", format_duration(cost.time_ms)]
    if cost.fuel:
        parts += f"{cost.fuel:,} fuel", f"{format_size(cost.memory_bytes)} peak memory"
    return ", ".join(parts)
