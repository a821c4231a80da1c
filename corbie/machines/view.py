"""A machine as a graph, and how far a run has come in it, for displays."""

from typing import Literal

from msgspec.structs import replace

from corbie.core.encoding import Stored, tagged
from corbie.definitions.model import Agent, ChartState, Definition, Flow, Statechart
from corbie.machines.cells import NodeProgress
from corbie.machines.state import State

__all__ = ["Edge", "Node", "NodeProgress", "graph", "progress"]


@tagged("Edge")
class Edge(Stored, frozen=True):
    """Points the way that work moves: to a dependent stage, a next state, a tool."""

    to: str
    label: str | None = None


@tagged("Node")
class Node(Stored, frozen=True, kw_only=True):
    """A `job` is one of a state's named `jobs`. Its parent is that state."""

    name: str
    kind: Literal["stage", "each", "state", "final", "job", "turn", "tool"]
    parent: str | None = None
    edges: list[Edge] = []
    machine: str | None = None
    """If its job is a child machine, that one's key in the definition."""
    is_initial: bool = False


def graph(definition: Definition, machine: str) -> list[Node]:
    """The machine's nodes, in written order."""
    model = definition.machines[machine]
    if isinstance(model, Flow):
        return _flow_graph(model)
    return _chart_graph(model) if isinstance(model, Statechart) else _agent_graph(model)


def progress(definition: Definition, machine: str, state: State) -> dict[str, NodeProgress]:
    """Where each node of `graph` stands. One that the run never reached stays `waiting`."""
    nodes = {}
    for name in (each.name for each in graph(definition, machine)):
        node = replace(state.get(f"node:{name}") or NodeProgress())
        if state.get("ended") and node.status in ("running", "active"):
            has_failed = node.status == "active" and state.get("ended") == "failed"
            node.status = "failed" if has_failed else "cancelled"
        nodes[name] = node
    return nodes


def _flow_graph(flow: Flow) -> list[Node]:
    nodes = {
        name: Node(name=name, kind="each" if stage.each else "stage", machine=stage.job.machine)
        for name, stage in flow.stages.items()
    }
    for name, stage in flow.stages.items():
        for needed in stage.dependencies:
            nodes[needed].edges.append(Edge(name, "emits" if needed == stage.source else None))
    return list(nodes.values())


def _chart_graph(chart: Statechart) -> list[Node]:
    nodes = []
    for name, state in chart.states.items():
        holder = chart.states[state.parent] if state.parent else chart
        nodes.append(
            Node(
                name=name,
                kind="final" if state.end else "state",
                parent=state.parent,
                edges=_transitions(state),
                machine=state.job.machine if state.job else None,
                is_initial=holder.initial == name,
            )
        )
        for job, block in state.jobs.items():
            nodes.append(Node(name=job, kind="job", parent=name, machine=block.machine))
    return nodes


def _transitions(state: ChartState) -> list[Edge]:
    edges = (Edge(move.go, event) for event, rule in state.on.items() for move in rule if move.go)
    return list(dict.fromkeys(edges))


def _agent_graph(agent: Agent) -> list[Node]:
    turn = Node(name="turn", kind="turn", edges=list(map(Edge, agent.tools)), is_initial=True)
    tools = agent.tools.items()
    return [turn, *(Node(name=name, kind="tool", machine=tool.job.machine) for name, tool in tools)]
