"""A statechart's deferred events: a queue for each name, so that no step looks through them.

queued:<i>:<name>   an event, after its number among all that the chart has deferred
deferred:<n>        an event that format 1 deferred; `ChartWork.deferred` lists these
"""

from collections.abc import Callable

from corbie.core.values import Value
from corbie.machines.cells import ChartWork, Queue
from corbie.machines.state import State


def defer(state: State, chart: ChartWork, event: dict[str, Value]) -> None:
    queue = chart.queues.setdefault(event["name"], Queue())
    chart.deferrals += 1
    state.put(f"queued:{queue.end}:{event['name']}", [chart.deferrals, event])
    queue.end += 1


def take_deferred(state: State, chart: ChartWork, is_deferred: Callable[[str], bool]) -> Value:
    """The oldest event whose name is no longer deferred, or None."""
    for key in chart.deferred:
        if not is_deferred(state.get(key)["name"]):
            chart.deferred.remove(key)
            return state.pop(key)
    heads = [
        f"queued:{q.first}:{name}" for name, q in chart.queues.items() if not is_deferred(name)
    ]
    if not heads:
        return None
    _, event = state.pop(min(heads, key=lambda key: state.get(key)[0]))
    queue = chart.queues[event["name"]]
    queue.first += 1
    if queue.first == queue.end:
        del chart.queues[event["name"]]
    return event
