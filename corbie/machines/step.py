"""One step of a run of any type. It does no I/O, reads no clock and runs no JavaScript."""

from collections.abc import Iterator
from typing import Any

from corbie.core.values import Value
from corbie.definitions.model import Agent, Definition, Flow, Statechart
from corbie.machines.agent.stepper import AgentStepper
from corbie.machines.building import Builder
from corbie.machines.flow.items import Items
from corbie.machines.flow.stepper import FlowStepper
from corbie.machines.messages import Command, Event, Request
from corbie.machines.requests import open_requests
from corbie.machines.state import State
from corbie.machines.statechart.stepper import ChartStepper
from corbie.machines.stepper import Stepper

_STEPPERS: dict[type, type[Stepper[Any]]] = {
    Flow: FlowStepper,
    Statechart: ChartStepper,
    Agent: AgentStepper,
}


def step(
    definition: Definition,
    machine: str,
    state: State,
    events: list[Event],
    now_ms: int,
    *,
    bytes_max: int | None = None,
) -> list[Command]:
    """Decide what follows from `events`, and change `state` in place. `StartRun` comes first.

    `bytes_max` is a tenant's quota on the values that one step builds, which bounds its time too.
    """
    if state.get("ended"):
        return []
    model = definition.machines[machine]
    stepper = _STEPPERS[type(model)]
    return stepper(model, definition.machines, state, now_ms, Builder(bytes_max)).step(events)


def outstanding(state: State) -> list[Request]:
    """What a driver must issue again after a crash, oldest first."""
    return [opened.request for opened in open_requests(state)]


def coming_inputs(flow: Flow, state: State, stage: str, first: int) -> Iterator[tuple[int, Value]]:
    """Between steps, `Items.coming_inputs` of a stage with `each`."""
    return Items(FlowStepper(flow, {}, state, 0, Builder(None)), stage).coming_inputs(first)
