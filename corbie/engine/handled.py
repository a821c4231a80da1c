"""Counts the failures that a run handled, for its summary."""

from collections.abc import Iterable, Mapping
from typing import Literal

from corbie.definitions.model import Agent, Flow, Machine, Statechart
from corbie.engine.model import Handled
from corbie.engine.retry.past import stage_of
from corbie.machines.view import NodeProgress

_COUNTED: dict[type, Literal["items", "calls", "jobs"]] = {
    Flow: "items",
    Agent: "calls",
    Statechart: "jobs",
}


def handled_in(machine: Machine, nodes: Mapping[str, NodeProgress]) -> list[Handled]:
    """Those of a run that is done, without its children's."""
    found = []
    for name, node in nodes.items():
        if node.failed:
            found.append(Handled(name, node.failed, node.total or 0, _COUNTED[type(machine)]))
        elif node.status == "failed":
            found.append(Handled(name, 1, 1, "jobs"))
    return found


def with_child(known: list[Handled], job: str, below: Iterable[Handled]) -> list[Handled]:
    """`known` and those of the child that ran as `job`.

    Children in which nothing failed report nothing, so one of several cannot give a total.
    """
    sums, stage = {(each.stage, each.of): each for each in known}, stage_of(job)
    for each in below:
        key = f"{stage}/{each.stage}", each.of
        earlier = sums[key].failed if key in sums else 0
        total = each.total if job == stage and not earlier else None
        sums[key] = Handled(key[0], earlier + each.failed, total, each.of)
    return list(sums.values())
