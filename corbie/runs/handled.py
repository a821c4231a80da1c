"""Counts the failures that a run handled, for its summary."""

from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec.structs import replace

from corbie.definitions.model import Agent, Flow, Machine, Statechart
from corbie.machines.view import NodeProgress
from corbie.runs.model import Handled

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


def with_child(known: list[Handled], stage: str, below: Iterable[Handled]) -> list[Handled]:
    """`known` and those of one child of `stage`. Children in which none failed add no total."""
    sums = {(each.stage, each.of): each for each in known}
    for each in below:
        path = f"{stage}/{each.stage}"
        old = sums.get((path, each.of)) or Handled(path, 0, 0, each.of)
        sums[path, each.of] = replace(
            old, failed=old.failed + each.failed, total=old.total + each.total
        )
    return list(sums.values())
