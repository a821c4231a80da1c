"""The layers of permissions that bind a run and its jobs."""

from corbie.definitions.model import Flow, Machine
from corbie.engine.model import StartRequest
from corbie.machines.entries import written_name
from corbie.machines.messages import RunScript, StartChild
from corbie.permissions.layers import Layer


def start_layers(order: StartRequest) -> list[Layer]:
    if order.allow is None and not order.deny:
        return []
    name = "the list the run was started with"
    return [Layer(kind="start", name=name, allow=order.allow, deny=order.deny)]


def child_layers(machine: Machine, outer: list[Layer], command: StartChild) -> list[Layer]:
    """The layers that bind the child which `command` starts, and all below it."""
    if command.allow is None and not command.deny:
        return outer
    name = _job_layer_name(machine, command.name)
    return [*outer, Layer(kind="ancestor", name=name, allow=command.allow, deny=command.deny)]


def job_layers(
    machine: Machine, outer: list[Layer], command: RunScript, ceiling: Layer | None
) -> list[Layer]:
    own = Layer(
        kind="script" if isinstance(machine, Flow) and machine.is_bare_script else "job",
        name=_job_layer_name(machine, command.name),
        allow=command.allow,
        deny=command.deny,
    )
    return [own, *outer, ceiling] if ceiling else [own, *outer]


def _job_layer_name(machine: Machine, job: str) -> str:
    # Without its suffixes, since the fix is made where the definition writes the name.
    return f'the job "{written_name(job)}" in the definition of "{machine.name}"'
