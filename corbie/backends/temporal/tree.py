"""A tree of runs in a workflow's memory, and what readers are shown of it."""

import heapq

from blake3 import blake3
from msgspec.structs import replace
from temporalio import workflow

from corbie.backends.temporal.messages import (
    OpenTicket,
    Publication,
    RunView,
    SavedBatch,
    SavedRun,
    TreeCheckpoint,
)
from corbie.core.limits import RECORD_CHILD_BYTES, RECORD_ENTRY_BYTES
from corbie.engine import quotas
from corbie.engine.model import Run, Ticket, format_time
from corbie.engine.retry.history import History
from corbie.engine.steps import Steps
from corbie.engine.tree import LiveRun, LiveTree, Setup
from corbie.machines import view
from corbie.machines.entries import Details
from corbie.machines.state import State
from corbie.machines.step import outstanding

_LIVE_USED_MAX = 1000  # A live run's view is written again and again. Its last one has them all.


def now_ms() -> int:
    """The workflow's time, which a replay repeats."""
    return workflow.time_ns() // 1_000_000


class WorkflowRun(LiveRun):
    def __init__(self, tree: "WorkflowTree", parent: LiveRun | None, saved: SavedRun) -> None:
        super().__init__(tree, parent, saved.setup, replace(saved.summary, used=[]))
        self._tree = tree
        self._used = set(saved.summary.used)
        self.step = saved.step
        self.state = State(saved.cells)
        self.requests = {request.id: request for request in outstanding(self.state)}
        for event in saved.events:
            self.receive(event)

    def note(self, details: Details, fingerprint: bytes | None = None) -> None:
        super().note(details, fingerprint)
        self._tree.changed[self.id] = self

    def add_used(self, entry: str) -> None:
        self._tree.changed[self.id] = self
        super().add_used(entry)

    def saved(self) -> SavedRun:
        return SavedRun(
            setup=self.setup,
            summary=replace(self.summary, cost=self.cost, used=sorted(self._used)),
            step=self.step,
            cells=self.state.cells,
            events=self.events,
        )

    def view(self) -> RunView:
        tree, machine = self._tree, self.setup.machine
        self.state.take_changes()  # Nobody saves cells one by one here.
        shown = _LIVE_USED_MAX if self.ended_ms is None else len(self._used)
        return RunView(
            run=replace(self.summary, cost=self.cost, used=heapq.nsmallest(shown, self._used)),
            root=tree.root,
            machine=machine,
            step=self.step,
            nodes=view.progress(tree.definition, machine, self.state),
            entry_count=tree.entry_count,
        )


class WorkflowTree(LiveTree[WorkflowRun]):
    def __init__(self, saved: TreeCheckpoint) -> None:
        history = History(saved.origin or saved.root, saved.past)
        super().__init__(
            saved.root, saved.tenant, saved.definition, saved.entry_count, history, now_ms
        )
        self.charter = saved.charter
        self.values = saved.values
        self.seed = saved.seed
        self._record_use = saved.record_use
        self.child_count = saved.child_count
        self._record_bytes = saved.record_bytes
        self.has_new_tickets = False
        for run in saved.runs:
            self.add(WorkflowRun(self, self.runs.get(run.summary.parent or ""), run))
        self.top = self.changed[self.root] = self.runs[self.root]
        if saved.kept:
            self.fail("an earlier release of Corbie started this retry; retry it again")

    def check_quota(self) -> None:
        most = self.charter.policy.record_bytes_max
        if most is None or self.top.ended_ms is not None:
            return
        if self._record_bytes + self.new_bytes > most:
            use = self._with_new_rows()
            quotas.add_use(
                use, quotas.CHILDREN, self.child_count, self.child_count * RECORD_CHILD_BYTES
            )
            self.fail(str(quotas.over_record(most, use)))

    def _with_new_rows(self) -> quotas.RecordUse:
        use = dict(self._record_use)
        for row in self.rows:
            filler = quotas.filler_of(row.kind, len(row.fields) > quotas.LARGE_ENTRY_BYTES)
            quotas.add_use(use, filler, 1, len(row.fields) + RECORD_ENTRY_BYTES)
        return use

    def take_publication(self, queued_jobs: int) -> Publication:
        top = self.top
        top_view = replace(
            top.view(),
            tickets=[
                OpenTicket(Ticket(run.id, *ticket), _line_above(run))
                for run in self.runs.values()
                for ticket in run.summary.tickets.items()
            ],
            expires_ms=None if top.ended_ms is None else top.ended_ms + top.machine.keep_ms,
            execution_ms=round(workflow.info().workflow_start_time.timestamp() * 1000),
            queued_jobs=queued_jobs,
        )
        children = [run.view() for run in self.changed.values() if run is not top]
        publication = Publication(self.tenant, self.root, self.rows, children, top_view)
        self._record_bytes += self.new_bytes
        if self.charter.policy.record_bytes_max is not None:
            self._record_use = self._with_new_rows()
        self.history.unsaved_claims = []  # A checkpoint holds them with their jobs.
        self.rows, self.new_bytes, self.new_used, self.changed = [], 0, [], {}
        self.has_new_tickets = False
        return publication

    def checkpoint(self, batches: list[SavedBatch]) -> TreeCheckpoint:
        """Once everything has been published."""
        return TreeCheckpoint(
            self.tenant,
            self.root,
            charter=self.charter,
            definition=self.definition,
            values=self.values,
            seed=self.seed,
            runs=[run.saved() for run in self.runs.values()],
            origin=self.history.origin,
            past=self.history.jobs,
            record_use=self._record_use,
            batches=batches,
            entry_count=self.entry_count,
            record_bytes=self._record_bytes,
            child_count=self.child_count,
        )


class WorkflowSteps(Steps[WorkflowRun]):
    """Children's IDs and seeds derive from the tree's seed, so that a replay repeats them."""

    def __init__(self, tree: WorkflowTree) -> None:
        super().__init__(now_ms(), tree.values, tree.charter.policy)
        self._tree = tree

    def take_steps(self, steps_max: int) -> int:
        """Until no run has events; give their number."""
        count = 0
        while self._tree.ready and count < steps_max:
            self.step_run(self._tree.ready.popitem(last=False)[1])
            count += 1
        return count

    def child_id(self, setup: Setup) -> str:
        self._tree.child_count += 1
        second = format_time(self.now_ms)[:19].replace("-", "").replace(":", "")
        number = int.from_bytes(self.child_seed("")[:4]) + self._tree.child_count
        return f"{second}-{self.now_ms % 1000 * 4096 // 1000:03x}{number % 16**7:07x}"

    def child_seed(self, id: str) -> bytes:
        return blake3(f"child {id}".encode(), key=self._tree.seed).digest()

    def add_child(self, parent: LiveRun, setup: Setup, summary: Run) -> WorkflowRun:
        child = WorkflowRun(self._tree, parent, SavedRun(setup=setup, summary=summary))
        self._tree.changed[child.id] = child
        return child

    def set_tickets(self, run: LiveRun, tickets: dict[str, str]) -> None:
        self._tree.has_new_tickets |= bool(tickets.items() - run.summary.tickets.items())


def _line_above(run: LiveRun) -> list[str]:
    return [run.id, *_line_above(run.parent)] if run.parent else [run.id]
