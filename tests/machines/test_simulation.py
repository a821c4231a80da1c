"""Random machines end the same way whatever is done to their runs. A test's ID holds its seed.

SIMULATION_SEEDS=5000 tries more of them.
"""

import os

import pytest

from corbie.machines.messages import RunScript
from corbie.machines.view import graph, progress
from tests.machines.random_machines import Maker
from tests.machines.world import World, load

SEEDS = range(int(os.environ.get("SIMULATION_SEEDS", "30")))
pytestmark = [
    pytest.mark.parametrize("kind", ["flow", "statechart", "agent"]),
    pytest.mark.parametrize("seed", SEEDS, ids="seed{}".format),
]


def test_crashes_and_repeats_change_no_command(kind, seed):
    definition = load(Maker(seed, racy=True).machine(kind))
    calm = World(definition, order=seed).start().run()
    rough = World(definition, order=seed, faults=seed).start().run()
    assert calm.top.end
    assert rough.commands == calm.commands


def test_the_order_of_events_does_not_change_the_result(kind, seed):
    definition = load(Maker(seed, racy=False).machine(kind))
    calm = World(definition).start().run()
    rough = World(definition, order=seed, faults=seed).start().run()
    assert (rough.top.end.status, rough.top.end.output) == (
        calm.top.end.status,
        calm.top.end.output,
    )
    jobs = [(run, job.name) for _, run, job in rough.commands if isinstance(job, RunScript)]
    assert len(jobs) == len(set(jobs))
    for run in rough.runs:
        nodes = progress(definition, run.machine, run.state)
        assert list(nodes) == [node.name for node in graph(definition, run.machine)]
        assert not {node.status for node in nodes.values()} & {"running", "active"}
