"""How the stages of a flow bear on each other, read from its definition."""

from corbie.definitions.model import Flow, Machine, Stage, Statechart, Template
from corbie.machines.cells import StageLinks, StageState
from corbie.machines.jobs import job_templates
from corbie.machines.templates import expressions_in

_MACHINES_SEARCHED_MAX = 32


def stages_read(template: Template, *parts: str | None) -> set[str]:
    """The stages of which `template` reads one of `parts`. None stands for the stage as a whole."""
    return {
        path[1]
        for expression in expressions_in(template)
        for path in expression.reads
        if path[0] == "stages" and (path[2] if path[2:] else None) in parts
    }


def failures_handled(template: Template) -> set[str]:
    return stages_read(template, "failed", "error")


def _reading_stages(template: Template) -> list[Template]:
    """Its expressions that read a stage. They are few, so searching them again is cheap."""
    return [e for e in expressions_in(template) if any(path[0] == "stages" for path in e.reads)]


def link_stages(
    flow: Flow, machines: dict[str, Machine]
) -> tuple[dict[str, StageLinks], dict[str, StageState]]:
    """The links of each stage, and its state at the start of a run."""
    links = {name: StageLinks() for name in flow.stages}
    states = {name: StageState() for name in flow.stages}
    output = _reading_stages(flow.output)
    templates = list(output)
    children = {stage.job.machine for stage in flow.stages.values() if stage.each}
    lasting = {key for key in children if key and _may_last(machines, key)}
    for name, stage in flow.stages.items():
        states[name].waits = len(stage.dependencies)
        if stage.each:
            links[name].has_lasting_items = stage.job.machine in lasting
        for needed in stage.needs:
            links[needed].dependents.append(name)
        if source := stage.source:
            links[source].feeds.append(name)
        for handled in failures_handled(stage.when):
            states[handled].handlers += 1
        own_templates = [stage.when, *job_templates(stage.job), *start_templates(stage)]
        own_templates = _reading_stages(own_templates)
        outputs_read = sorted(stages_read(own_templates, None, "output"))
        links[name].handles_items_of = outputs_read
        for needed in outputs_read:
            states[needed].item_handlers += 1
        templates += own_templates
    for name in failures_handled(output):
        states[name].handlers += 1
    for name in stages_read(output, None, "output", "emitted", "failed", "error", "skipped"):
        states[name].item_handlers += 1
    for path in (path for found in expressions_in(templates) for path in found.reads):
        if path[0] == "stages" and path[2:3] in ([], ["output"]):
            is_count = path[3:4] == ["length"] and flow.stages[path[1]].each is not None
            links[path[1]].keeps_output |= not is_count
    for name in stages_read(templates, None, "emitted"):
        links[name].keeps_emitted = True
    return links, states


def _may_last(machines: dict[str, Machine], top: str) -> bool:
    """Whether a machine, or one below it, may wait for an event or restart a job without end."""
    keys = [top]
    for key in keys:
        machine = machines[key]
        if isinstance(machine, Statechart) or len(keys) > _MACHINES_SEARCHED_MAX:
            return True
        parts = machine.stages if isinstance(machine, Flow) else machine.tools
        jobs = [part.job for part in parts.values()]
        if any(job.restart and job.restart.after == "always" for job in jobs):
            return True
        keys += {job.machine for job in jobs if job.machine}.difference(keys)
    return False


def start_templates(stage: Stage) -> list[Template]:
    """What must be evaluated to start `stage`."""
    if stage.each is None:
        return job_templates(stage.job)
    return job_templates(stage.each.reader) if stage.each.reader else [stage.each.items]
