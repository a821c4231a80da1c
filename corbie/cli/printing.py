"""How a run and its record read."""

from corbie.cli.terminal import STATUS_COLOURS, json_text, paint, safe
from corbie.core.units import format_duration, format_size
from corbie.engine.model import Entry, Run, format_time


def header(run: Run) -> str:
    status = f"{run.status} ({run.failure})" if run.failure else run.status
    return f"{run.id}  {paint(status, STATUS_COLOURS[run.status])}  {run.type} {safe(run.machine)}"


def run_text(run: Run, *, is_script: bool = False) -> str:
    lines = {
        "title:": run.title,
        "waiting on": ", ".join(run.waiting_on),
        "error:": None if run.refused else run.error,
        "refused:": run.refused,
        "by:": run.layer,
        "fix:": run.fix,
        "or pass:": _allow_flag(run) if is_script else None,
        "output:": None if (output := json_text(run.output)) == "null" else output,
        "handled:": "; ".join(map(str, run.handled)),
        "used:": " ".join(run.used),
        "cost:": _cost(run),
    }
    body = (f"  {paint(label, dim=True)} {safe(text)}" for label, text in lines.items() if text)
    return "\n".join((header(run), *body))


def entry_text(entry: Entry, top: str) -> str:
    """One line. An entry of a run below `top` carries the end of that run's ID."""
    fields = entry.fields
    job = fields.get("job", "")
    match entry.kind:
        case "run_started":
            text = f"{fields['machine']} started"
        case "run_ended":
            text = ": ".join(filter(None, (f"run {fields['status']}", fields.get("error"))))
        case "job_started":
            child = f" as {fields['child']}" if "child" in fields else ""
            text = (
                f"{job} kept from the earlier run" if "kept" in fields else f"{job} started{child}"
            )
        case "job_ended":
            took = f" in {format_duration(fields['time_ms'])}" if "time_ms" in fields else ""
            text = ": ".join(filter(None, (f"{job} {fields['status']}{took}", fields.get("error"))))
        case "log":
            text = f"{job} log: {fields['text']}"
        case "emit":
            text = f"{job} emit {fields['name']}: {json_text(fields['value'])}"
        case "progress":
            parts = (fields["done"], fields["total"])
            text = f"{job} progress: {'/'.join(json_text(n) for n in parts if n is not None)}"
        case _:
            shown = (
                f"{name}={value if isinstance(value, str) else json_text(value)}"
                for name, value in fields.items()
            )
            text = " ".join((entry.kind.replace("_", " "), *shown))
    child = "" if entry.run == top else f" [{entry.run[-6:]}]"
    stamp = f"{format_time(entry.at_ms)[11:-1]}{child} step {entry.step}"
    return f"{paint(stamp, dim=True)}  {safe(text)}"


def _allow_flag(run: Run) -> str | None:
    if not (run.fix or "").startswith(f"add the line {run.refused} "):
        return None
    import shlex

    return f"--allow {shlex.quote(run.refused or '')}"


def _cost(run: Run) -> str | None:
    cost = run.cost
    if not cost.jobs:
        return None
    parts = [f"{cost.jobs:,} job{'s' * (cost.jobs != 1)}", format_duration(cost.time_ms)]
    if cost.fuel:
        parts += f"{cost.fuel:,} fuel", f"{format_size(cost.memory_bytes)} peak memory"
    return ", ".join(parts)
