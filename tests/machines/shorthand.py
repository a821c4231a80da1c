"""Short ways to write a machine, start it in a `World` and see what it did."""

from corbie.machines import messages as m
from tests.machines.world import World, load


def started(machine, input=None, **options):
    return World(load(machine), answers_tickets=False).start(input, **options)


def flow(**stages):
    return {"flow": "f", "stages": stages}


def chart(**states):
    return {"statechart": "c", "initial": next(iter(states)), "states": states}


def starts(world):
    return [(at, job.name) for at, _, job in world.commands if isinstance(job, m.RunScript)]


def send(world, *names):
    for name in names:
        world.tell(world.top, m.Received(name, "client", name))
    return world.run(10)


def sent_up(world):
    return [command.data for command in world.given(m.Send)]
