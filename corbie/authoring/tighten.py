"""`corbie test --tighten`: each job's least allow list, from what a run used."""

from collections import defaultdict
from collections.abc import Iterator

from corbie.authoring.review import jobs_of, written
from corbie.base.records import Record
from corbie.definitions.model import Agent, Definition, JobBlock, Machine, Text
from corbie.jobs.model import Outcome
from corbie.machines.messages import RunScript
from corbie.permissions.entries import Entry, parse_entry
from corbie.permissions.layers import covers_variable
from corbie.permissions.paths import path_scope
from corbie.permissions.realpaths import normalise
from corbie.runs.live import LiveRun
from corbie.runs.local.observer import Observer
from corbie.runs.local.runs import LocalRuns

_SCRATCH = "/dev/null/scratch"  # Any place will do that no absolute scope reaches by chance.


class Tightened(Record, frozen=True):
    machine: str
    """Its key in the definition."""
    place: str
    allow: list[str]
    has_run: bool
    """If not, `allow` is what the job had."""


class Tightener(Observer):
    """Attach it before the run starts.

    An entry with an expression in it is kept if it was needed, so that the machine still takes
    other inputs. Everything else that a job used is listed exactly.
    """

    def __init__(self, runs: LocalRuns) -> None:
        self._needed: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._blocks: dict[str, dict[str, JobBlock]] = {}
        runs.observe(self)

    def ended(self, run: LiveRun, command: RunScript, outcome: Outcome, used: list[str]) -> None:
        key = run.setup.machine
        if key not in self._blocks:
            self._blocks[key] = {block.place: block for block in script_jobs(run.machine)}
        if not (block := self._blocks[key].get(command.place)):
            return
        entries = [
            (entry, parse_entry(filled))
            for entry, filled in zip(block.allow or (), command.allow, strict=True)
        ]
        needed = self._needed[key, command.place]
        for use in used:
            parsed = parse_entry(use)
            covering = (
                e for e, filled in entries if isinstance(e, Text) and _covers(filled, parsed)
            )
            needed.add(written(next(covering, use)))
        # A script cannot even get a handle to a secret that its list does not name.
        sent = {parse_entry(use).secret for use in needed if _is_literal_secret(use)}
        script = run.tree.definition.scripts.get(str(command.script))
        for entry, filled in entries:
            name = filled.secret
            is_unsent = "*" not in name and name not in sent
            if is_unsent and (not script or any(name in js for js in script.sources.values())):
                needed.add(written(entry))

    def result(self, definition: Definition) -> list[Tightened]:
        """Every script job of the definition, whether it ran or not."""
        return [
            Tightened(key, block.place, sorted(self._needed[key, block.place]), True)
            if (key, block.place) in self._needed
            else Tightened(key, block.place, list(map(written, block.allow or ())), False)
            for key, machine in definition.machines.items()
            for block in script_jobs(machine)
        ]


def script_jobs(machine: Machine) -> Iterator[JobBlock]:
    """The script jobs that the machine's author wrote."""
    turn = machine.turn if isinstance(machine, Agent) else None
    return (job for _, job in jobs_of(machine) if job.script is not None and job is not turn)


def _is_literal_secret(entry: str) -> bool:
    return entry.startswith("secret:") and "${" not in entry


def _covers(entry: Entry, use: Entry) -> bool:
    if (entry.kinds, entry.secret, entry.destination) != (use.kinds, use.secret, use.destination):
        return False
    if entry.scope is None or use.scope is None or entry.scope == use.scope:
        return entry.scope == use.scope
    if entry.host:
        host, _, port = use.scope.rpartition(":")
        return entry.host.covers(host.strip("[]"), int(port))
    if entry.kinds == ("env",):
        return covers_variable(entry, use.scope)
    is_program = "exec" in (*entry.kinds, entry.destination)
    if is_program and not ("/" in entry.scope and "/" in use.scope):
        return False
    return path_scope(entry.scope, _SCRATCH).covers(normalise(use.scope, _SCRATCH))
