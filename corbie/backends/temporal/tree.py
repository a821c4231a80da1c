"""A tree of runs in a workflow's memory, and what readers are shown of it."""

import heapq

from blake3 import blake3
from msgspec.structs import asdict, replace
from temporalio import workflow

from corbie.backends.temporal.messages import (
    OpenTicket,
    Publication,
    RunView,
    SavedBatch,
    SavedRun,
    TreeChanges,
    TreeCheckpoint,
)
from corbie.core.limits import RECORD_CHILD_BYTES, RECORD_ENTRY_BYTES
from corbie.engine import quotas
from corbie.engine.model import Row, Run, Ticket, format_time
from corbie.engine.retry.history import History
from corbie.engine.retry.past import PastJob
from corbie.engine.steps import Steps
from corbie.engine.tree import LiveRun, LiveTree, Setup
from corbie.machines import view
from corbie.machines.entries import Details
from corbie.machines.state import State
from corbie.machines.step import outstanding

_LIVE_USED_MAX = 1000  # A live run's view is rewritten often. Its final view has all of `used`.


def now_ms() -> int:
    """The workflow's time, which a replay repeats."""
    return workflow.time_ns() // 1_000_000


class WorkflowRun(LiveRun):
    def __init__(self, tree: "WorkflowTree", parent: LiveRun | None, saved: SavedRun) -> None:
        super().__init__(tree, parent, saved.setup, replace(saved.summary, used=[]))
        self._tree = tree
        self._used = set(saved.summary.used)
        self._unsaved_used: list[str] = []
        self.step, self.ended_ms = saved.step, saved.ended_ms
        self.state = State(saved.cells)
        self.requests = {request.id: request for request in outstanding(self.state)}
        for event in saved.events:
            self.receive(event)

    def note(self, details: Details, fingerprint: bytes | None = None) -> None:
        super().note(details, fingerprint)
        self._tree.changed[self.id] = self

    def add_used(self, entry: str) -> None:
        self._tree.changed[self.id] = self
        if entry not in self._used:
            self._unsaved_used.append(entry)
        super().add_used(entry)

    def saved(self, *, is_whole: bool) -> SavedRun:
        """All of it, or what has changed since the last call."""
        cells, used, self._unsaved_used = self.state.take_changes(), self._unsaved_used, []
        if is_whole:
            cells, used = self.state.cells, sorted(self._used)
        summary = replace(self.summary, cost=self.cost, used=used)
        return SavedRun(
            setup=self.setup,
            summary=summary,
            step=self.step,
            cells=cells,
            events=self.events,
            ended_ms=self.ended_ms,
        )

    def view(self) -> RunView:
        tree, machine = self._tree, self.setup.machine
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
        self.fixed = replace(saved, runs=[], past=[], batches=[], publication=None, unpublished=[])
        """For what never changes, such as the tree's context and seed."""
        self.policy = saved.context.policy
        self.child_count = saved.child_count
        self.mail_count = 0
        self._record_use = saved.record_use
        self._record_bytes = saved.record_bytes
        loaded: dict[str, WorkflowRun] = {}
        for each in saved.runs:
            run = WorkflowRun(self, loaded.get(each.summary.parent or ""), each)
            loaded[run.id] = run
            if run.ended_ms is None:
                self.add(run)
        self.top = loaded[self.root]
        # What has been saved, but not published yet:
        self.unpublished = {id: loaded[id] for id in (self.root, *saved.unpublished)}
        self._unpublished_rows: list[Row] = saved.rows
        self.unpublished_bytes = 0
        self.has_new_tickets = any(loaded[id].summary.tickets for id in saved.unpublished)

    def check_quota(self) -> None:
        most = self.policy.record_bytes_max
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

    def take_changes(self, *, with_rows: bool) -> TreeChanges:
        """Since the last call. New rows can be left to a publication in the same workflow task."""
        if self.policy.record_bytes_max is not None:
            self._record_use = self._with_new_rows()
        self._record_bytes += self.new_bytes
        self.unpublished_bytes += self.new_bytes
        self._unpublished_rows += self.rows
        self.unpublished |= self.changed
        runs = [run.saved(is_whole=False) for run in (self.changed | self.ready).values()]
        changes = self._saved(runs, self.history.unsaved_claims, self.rows if with_rows else [])
        self.rows, self.new_bytes, self.new_used, self.changed = [], 0, [], {}
        self.history.unsaved_claims = []
        return changes

    def take_publication(self, queued_jobs: int) -> Publication:
        """Of all that has been saved."""
        top = self.top
        top_view = replace(
            top.view(),
            tickets=[
                OpenTicket(Ticket(run.id, *ticket), _with_ancestors(run))
                for run in self.runs.values()
                for ticket in run.summary.tickets.items()
            ],
            expires_ms=None if top.ended_ms is None else top.ended_ms + top.machine.keep_ms,
            execution_ms=round(workflow.info().workflow_start_time.timestamp() * 1000),
            queued_jobs=queued_jobs,
        )
        children = [run.view() for run in self.unpublished.values() if run is not top]
        rows, self._unpublished_rows = self._unpublished_rows, []
        self.unpublished, self.unpublished_bytes, self.has_new_tickets = {}, 0, False
        return Publication(self.tenant, self.root, rows, children, top_view)

    def checkpoint(self, batches: list[SavedBatch]) -> TreeCheckpoint:
        """Once everything has been published."""
        runs = [run.saved(is_whole=True) for run in self.runs.values()]
        whole = replace(self._saved(runs, self.history.jobs, []), mail_count=0)
        return replace(self.fixed, **asdict(whole), batches=batches)

    def _saved(self, runs: list[SavedRun], past: list[PastJob], rows: list[Row]) -> TreeChanges:
        return TreeChanges(
            self.tenant,
            self.root,
            runs=runs,
            past=past,
            rows=rows,
            entry_count=self.entry_count,
            record_bytes=self._record_bytes,
            record_use=self._record_use,
            child_count=self.child_count,
            mail_count=self.mail_count,
        )


class WorkflowSteps(Steps[WorkflowRun]):
    """Children's IDs and seeds derive from the tree's seed, so that a replay repeats them."""

    def __init__(self, tree: WorkflowTree) -> None:
        super().__init__(now_ms(), tree.fixed.values, tree.policy)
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
        return blake3(f"child {id}".encode(), key=self._tree.fixed.seed).digest()

    def add_child(self, parent: LiveRun, setup: Setup, summary: Run) -> WorkflowRun:
        child = WorkflowRun(self._tree, parent, SavedRun(setup=setup, summary=summary))
        self._tree.changed[child.id] = child
        return child

    def set_tickets(self, run: LiveRun, tickets: dict[str, str]) -> None:
        self._tree.has_new_tickets |= bool(tickets.items() - run.summary.tickets.items())


def _with_ancestors(run: LiveRun) -> list[str]:
    return [run.id, *_with_ancestors(run.parent)] if run.parent else [run.id]
