"""One tenant's runs on a Temporal cluster. Reading them takes only the shared store."""

import copy
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from corbie.backends.runs import PAGE_ENTRIES, Runs
from corbie.backends.sqlite.store import OWN_TENANT
from corbie.backends.temporal.client import ClusterClient
from corbie.backends.temporal.cluster import shared_store
from corbie.backends.temporal.collect import collect
from corbie.backends.temporal.exposures import SharedExposures, exposures_in
from corbie.backends.temporal.messages import (
    JobContext,
    Publication,
    RunView,
    SavedRun,
    StoredStart,
    TreeCheckpoint,
    TreeMail,
)
from corbie.backends.temporal.tenant_store import TenantStore, at_once, check_id, key_of
from corbie.backends.vault import Vault, key_file_in
from corbie.core.encoding import pack, unpack
from corbie.core.errors import StoreError, UnknownName, UsageError
from corbie.core.values import Blob, Value
from corbie.definitions.model import Definition
from corbie.engine import starting
from corbie.engine.errors import check_event_name, has_ended, is_being_retried, no_such_ticket
from corbie.engine.layers import start_layers
from corbie.engine.model import (
    LIVE,
    Collected,
    Entry,
    Row,
    Run,
    RunStatus,
    StartRequest,
    Ticket,
    now_ms,
)
from corbie.engine.retry import plan
from corbie.engine.retry.past import PastJob, past_jobs
from corbie.engine.summaries import SEED_BYTES, ended_run, new_run, start_event
from corbie.engine.tree import Setup
from corbie.jobs.policy import Policy
from corbie.machines.entries import RunEnded
from corbie.machines.messages import CancelRun, End, Event, Received, Replied
from corbie.machines.view import Node, NodeProgress, graph

_POLL_S_MIN, _POLL_S_MAX = 0.02, 0.5
_CHECK_S = 3  # Between two looks, while waiting, at whether the workflow can still go on.
_OUTAGE_S_MAX = 60  # That a wait sits out.
_LISTED_AT_ONCE = 64


class TemporalRuns(Runs):
    """`store` has the key for secrets, and the shared blobs unless `blobs` names another place."""

    def __init__(self, address: str, *, store: Path, blobs: str | None = None) -> None:
        super().__init__()
        self.tenant = OWN_TENANT
        self._policy_of: Callable[[str], Policy] = lambda _: Policy()
        self._vault = Vault(key_file_in(store))
        self._shelf = TenantStore(shared_store(store, blobs), self._vault, self.tenant)
        self._cluster = ClusterClient(address, self._shelf.store)
        self._checked_s = time.monotonic()
        self._away_since_s = math.inf
        self.on_close.callback(self._cluster.close)

    def for_tenant(self, tenant: str, policy_of: Callable[[str], Policy]) -> Self:
        """A tenant's runs, over this connection. A run keeps the policy that it started under."""
        runs = copy.copy(self)
        runs.on_close = ExitStack()
        runs.tenant, runs._policy_of = tenant, policy_of
        runs._shelf = TenantStore(self._shelf.store, self._vault, tenant)
        return runs

    def collect(self) -> Collected:
        return collect(self._shelf, partial(self._cluster.terminate, self.tenant))

    # Starting

    def submit(
        self,
        id: str,
        definition: Definition,
        order: StartRequest,
        secrets: dict[str, str],
        *,
        idempotency_key: str | None = None,
    ) -> str:
        check_id(id)
        shelf, key = self._shelf, idempotency_key and f"keys/{key_of(idempotency_key)}"
        if secrets:
            shelf.check_key()
        shelf.hold_all(id, order)
        if order.retry_of:
            self._inherit(id, definition, order, secrets)
        digest, _ = shelf.put_blob(id, [pack(definition)])
        policy = self._policy_of(self.tenant)
        charter = JobContext(definition=digest, policy=policy, has_secrets=bool(secrets))
        if not shelf.create(f"trees/{id}/commission", StoredStart(charter, order, key)):
            raise UsageError(f"there is a run {id} already")
        if secrets:
            shelf.set_run_secrets(id, secrets)
        if key and (owner := shelf.claim(key, id)) != id:
            shelf.remove_tree(id)
            id = owner
        if order.retry_of and shelf.claim(link := f"trees/{order.retry_of}/retry", id) != id:
            if rival := self.retried_as(order.retry_of):
                shelf.remove_tree(id)
                raise is_being_retried(rival)
            shelf.put(link, id)
        self._launch(id)
        return id

    def _inherit(
        self, id: str, definition: Definition, order: StartRequest, secrets: dict[str, str]
    ) -> None:
        """Give a retry its own copy of all that it needs of the earlier run."""
        assert order.retry_of
        shelf, old = self._shelf, order.retry_of
        jobs = self._jobs_left_by(view := shelf.view(old))
        plan.apply_choices(jobs, definition, order)
        exposed = SharedExposures(shelf, old).all() or exposures_in(view.run.used)
        plan.check_secrets([name for name, _ in exposed], [*secrets, *self.secret_names()])
        at_once(partial(shelf.hold_stored, id), shelf.names(f"holds/{old}"))
        at_once(lambda pair: SharedExposures(shelf, id).add(*pair), exposed)
        shelf.put(f"trees/{id}/past", jobs)

    def _jobs_left_by(self, view: RunView) -> list[PastJob]:
        definition, order = self.request_of(view.root)
        inherited = self._inherited(view.root, order)
        return past_jobs(view.root, definition, inherited, self._shelf.rows(view))

    def _inherited(self, root: str, order: StartRequest) -> list[PastJob]:
        if order.origin:
            return list(self._shelf.get(f"trees/{root}/past"))
        earlier = order.retry_of and self._shelf.find(
            order.retry_of
        )  # Format 1 has only this link.
        return self._jobs_left_by(earlier) if earlier else []

    def retried_as(self, id: str) -> str | None:
        later: str | None = self._shelf.get(f"trees/{id}/retry")
        if not later or not self._shelf.get(f"trees/{later}/commission"):
            return None
        self._launch(later)
        return later

    def _launch(self, root: str) -> bool:
        """Start the tree's workflow; False if that was done before.

        Whoever submitted the run may have been cut off, so any part of this can be repeated.
        """
        shelf = self._shelf
        if (known := shelf.find(root)) and (known.step or not known.run.is_live):
            return False
        commission = self._commission(root)
        order, definition = commission.order, shelf.definition(commission.charter.definition)
        machine = definition.machines[definition.top]
        run = new_run(root, machine, now_ms(), parent=None, labels=order.labels)
        run = known.run if known else replace(run, status="waiting", waiting_on=["a worker"])
        shelf.create(f"live/{root}", RunView(run=run, root=root, machine=definition.top))
        top = SavedRun(
            setup=Setup(definition.top, start_layers(order)),
            summary=run,
            events=[start_event(root, order)],
        )
        return self._cluster.start(
            TreeCheckpoint(
                self.tenant,
                root,
                charter=commission.charter,
                definition=replace(definition, scripts={}),
                values=order.values,
                seed=os.urandom(SEED_BYTES),
                runs=[top],
                origin=order.origin,
                past=self._inherited(root, order),
            )
        )

    def request_of(self, id: str) -> tuple[Definition, StartRequest]:
        commission = self._commission(self._shelf.view(id).root)
        return self._shelf.definition(commission.charter.definition), commission.order

    def _commission(self, root: str) -> StoredStart:
        commission: StoredStart | None = self._shelf.get(f"trees/{root}/commission")
        if not commission:
            raise UnknownName(f'there is no run "{root}"')  # It has just been collected.
        return commission

    # Reading

    def show(self, id: str) -> Run:
        return self._shelf.view(id).run

    def ls(
        self,
        *,
        statuses: Sequence[RunStatus] = (),
        labels: Mapping[str, str] | None = None,
        parent: str | None = None,
        before: str | None = None,
        limit: int | None = None,
    ) -> list[Run]:
        shelf = self._shelf
        if parent:
            above = shelf.view(parent)
            ids = {child for id, child in shelf.children(above) if id == above.run.id}
        else:
            ids = set(shelf.names("live"))
            if not statuses or set(statuses) - set(LIVE):
                ids.update(shelf.names("ended"))
        newest = sorted((id for id in ids if not before or id < before), reverse=True)
        runs = (
            view.run
            for first in range(0, len(newest), _LISTED_AT_ONCE)
            for view in at_once(shelf.find, newest[first : first + _LISTED_AT_ONCE])
            if view
        )
        wanted = (
            replace(run, output=None, used=[])
            for run in runs
            if (not statuses or run.status in statuses)
            and (labels or {}).items() <= run.labels.items()
        )
        return list(islice(wanted, limit))

    def record(self, id: str, *, after: int = 0, limit: int = PAGE_ENTRIES) -> list[Entry]:
        view = self._shelf.view(id)
        if after < 0:
            after = max(after + view.entry_count, 0)
        rows = self._shelf.rows(view, after)
        own = (row for row in rows if view.run.id in (view.root, row.run))
        return [Entry(*row[:5], unpack(row.fields)) for row in islice(own, limit)]

    def nodes(self, id: str) -> list[tuple[Node, NodeProgress]]:
        view = self._shelf.view(id)
        nodes = graph(self.request_of(view.root)[0], view.machine)
        return [(node, view.nodes.get(node.name, NodeProgress())) for node in nodes]

    def tickets(self, id: str) -> list[Ticket]:
        view = self._shelf.view(id)
        top = self._shelf.view(view.root) if view.run.parent else view
        tickets = [each.ticket for each in top.tickets if view.run.id in each.above]
        return self._shelf.unanswered(view.root, tickets)

    def wait(self, id: str, timeout: float | None = None) -> Run:
        since_s, view = time.monotonic(), self._shelf.view(id)
        until_s = math.inf if timeout is None else since_s + timeout
        while view.run.is_live and (now_s := time.monotonic()) < until_s:
            trouble = None
            if now_s - self._checked_s > _CHECK_S:
                self._checked_s = now_s
                trouble = self._trouble(view.root)
            pause_s = min(max((now_s - since_s) / 20, _POLL_S_MIN), _POLL_S_MAX)
            time.sleep(min(pause_s, until_s - now_s))
            view = self._shelf.view(view.run.id)
            if trouble and view.run.is_live:
                raise _cannot_go_on(view, trouble)
        return view.run

    def _trouble(self, root: str) -> str | None:
        try:
            trouble = self._cluster.trouble(self.tenant, root)
        except StoreError:
            self._away_since_s = min(self._away_since_s, time.monotonic())
            if time.monotonic() - self._away_since_s > _OUTAGE_S_MAX:
                raise
            return None
        self._away_since_s = math.inf
        return None if trouble and self._launch(root) else trouble

    # Steering

    def resume(self, id: str | None = None) -> list[str]:
        """Workers do the driving. This only starts a workflow whose submitter was cut off."""
        ids = [run.id for run in self.ls(statuses=LIVE)][::-1] if id is None else [id]
        views = list(map(self._shelf.view, ids))
        for view in views:
            self._launch(view.root)
        return [view.run.id for view in views]

    def is_driven(self, id: str) -> bool:
        self._shelf.view(id)
        return self._cluster.has_worker()

    def cancel(self, id: str) -> None:
        view = self._shelf.view(id)
        if not view.run.is_live:
            return
        if not view.run.parent and not self._cluster.has_worker():
            self._cluster.terminate(self.tenant, view.root)
        elif self._post(view, CancelRun()):
            return
        self._abandon(self._shelf.view(view.root))

    def send(self, id: str, event: str, data: Value = None) -> None:
        view = self._shelf.view(id)
        check_event_name(event)
        received = Received(event, "client", self._plain(data, view.root, "data"), now_ms())
        if not view.run.is_live or not self._post(view, received):
            self._check_ended(view)
            raise has_ended(view.run.id)

    def reply(self, id: str, ticket: str, answer: Value = None) -> None:
        """The first to store its answer wins, and anyone who finds it undelivered delivers it."""
        view = self._shelf.view(id)
        replied = Replied(ticket, self._plain(answer, view.root, "answer"), now_ms())
        if ticket not in view.run.tickets.values():
            raise no_such_ticket(view.run.id)
        is_first = self._shelf.create_answer(view.root, replied)
        if first := replied if is_first else self._shelf.undelivered_answer(view.root, ticket):
            if not self._post(view, first):  # Another may have delivered it, and so ended the run.
                self._check_ended(view)
            self._shelf.mark_delivered(view.root, ticket)
        if not is_first:
            raise no_such_ticket(view.run.id)

    def _post(self, view: RunView, event: Event) -> bool:
        mail = TreeMail(self.tenant, view.root, view.run.id, event)
        return self._cluster.post(mail) or (self._launch(view.root) and self._cluster.post(mail))

    def _check_ended(self, view: RunView) -> None:
        """Of a run that takes no mail."""
        if self.show(view.run.id).is_live:
            raise _cannot_go_on(view, self._trouble(view.root) or "its workflow has closed")

    def _abandon(self, top: RunView) -> None:
        """End the runs of a tree whose workflow was terminated."""
        if not top.run.is_live:
            return
        below = at_once(self._shelf.find, [child for _, child in self._shelf.children(top)])
        live = [*(view for view in below if view and view.run.is_live), top]
        end, at_ms = End(status="cancelled"), now_ms()
        ended = RunEnded(end.status)
        rows = [
            Row(number, view.run.id, view.step, at_ms, ended.kind, pack(ended.as_fields()), None)
            for number, view in enumerate(live, top.entry_count + 1)
        ]
        *children, top = (
            replace(view, run=ended_run(view.run, end, at_ms), entry_count=rows[-1].number)
            for view in live
        )
        definition = self.request_of(top.root)[0]
        top = replace(top, tickets=[], expires_ms=at_ms + definition.machines[top.machine].keep_ms)
        self._shelf.publish(Publication(self.tenant, top.root, rows, children, top))

    # Blobs and secrets

    def put_blob(self, chunks: Iterable[bytes], type: str, *, holder: str = "") -> Blob:
        return Blob(*self._shelf.put_blob(holder, chunks), type)

    def read_blob(self, blob: Blob) -> Iterator[bytes]:
        return self._shelf.read_blob(blob.hash)

    def set_secret(self, name: str, value: str) -> None:
        self._shelf.set_secret(name, starting.checked_secrets({name: value})[name])

    def secret_names(self) -> list[str]:
        return self._shelf.secret_names()

    def remove_secret(self, name: str) -> None:
        self._shelf.remove_secret(name)

    def _plain(self, value: Value, root: str, place: str) -> Value:
        plain = starting.plain_data(value, partial(self.put_blob, holder=root), place)
        self._shelf.hold_all(root, plain)
        return plain


def _cannot_go_on(view: RunView, trouble: str) -> StoreError:
    return StoreError(f"the run {view.run.id} cannot go on: {trouble}")
