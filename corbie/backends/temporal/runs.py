"""One tenant's runs on a Temporal cluster. Reading them takes only the shared store."""

import copy
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Self

from msgspec.structs import astuple, replace

from corbie.backends.meter import Usage
from corbie.backends.runs import PAGE_ENTRIES
from corbie.backends.storage import OWN_TENANT, Storage
from corbie.backends.temporal.client import ClusterClient
from corbie.backends.temporal.cluster import shared_store
from corbie.backends.temporal.collect import collect, remove_tenant, tenants_with_data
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
from corbie.backends.temporal.meter import RUNS, StoredBytes
from corbie.backends.temporal.monitor import Monitor, running_jobs
from corbie.backends.temporal.tenant_store import TenantStore, at_once, check_id, key_of
from corbie.backends.vault import Vault, key_file_in
from corbie.blobs.shared import blob_key
from corbie.core.encoding import pack, unpack
from corbie.core.errors import StoreError, UnknownName, UsageError
from corbie.core.values import Blob, Value
from corbie.definitions.model import Definition
from corbie.engine import quotas, starting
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
from corbie.jobs.model import Cost
from corbie.jobs.policy import Policy
from corbie.machines.entries import RunEnded
from corbie.machines.messages import CancelRun, End, Event, Received, Replied
from corbie.machines.view import Node, NodeProgress, graph

_POLL_S_MIN, _POLL_S_MAX = 0.02, 0.5
_CHECK_S = 3  # How often a wait asks the cluster whether the workflow can still go on.
_OUTAGE_S_MAX = 60  # A wait fails once the cluster has been unreachable for this long.
_LISTED_AT_ONCE = 64


class TemporalRuns(Storage):
    """`store` has the key for secrets, and the shared blobs unless `blobs` names another place."""

    meter: StoredBytes

    def __init__(
        self,
        address: str,
        *,
        store: Path,
        blobs: str | None = None,
        policy_of: Callable[[str], Policy] | None = None,
    ) -> None:
        """A run keeps the policy that its tenant had when it started."""
        super().__init__(OWN_TENANT, policy_of)
        self._vault = Vault(key_file_in(store))
        self._shared = shared_store(store, blobs)
        self._cluster = ClusterClient(address, self._shared)
        self._monitor = Monitor(self._cluster)
        self._tenants: dict[str, Self] = {}
        self._checked_s = time.monotonic()
        self._outage_since_s = math.inf
        self._bind(OWN_TENANT)
        self.on_close.callback(self._cluster.close)

    def _bind(self, tenant: str) -> None:
        """Set all that a copy for another tenant does not share."""
        self.tenant, self.on_close = tenant, ExitStack()
        self._store = TenantStore(self._shared, self._vault, tenant)
        self.meter = StoredBytes(self._store)
        self._starting = threading.Lock()
        self._totals: Usage | None = None

    def collect(self) -> Collected:
        collected = collect(self._store, partial(self._cluster.terminate, self.tenant))
        self.meter.invalidate()
        self._totals = None
        return collected

    def usage(self) -> Usage:
        """Of the runs that are kept. Their cost is summed once after each collection."""
        if not (totals := self._totals):
            runs = self.ls()
            cost = sum((run.cost for run in runs), Cost())
            totals = self._totals = Usage(len(runs), cost.jobs, cost.time_ms, cost.fuel)
        live = self._store.names("live")
        return replace(totals, stored_bytes=self.meter.total(), live_runs=len(live))

    # Across tenants

    def for_tenant(self, tenant: str) -> Self:
        if not (runs := self._tenants.get(tenant)):
            runs = copy.copy(self)
            runs._bind(tenant)
        return self._tenants.setdefault(tenant, runs)

    def job_counts(self) -> tuple[int, int]:
        return running_jobs(self._shared, self._tenants), self._monitor.queued_jobs

    def faults(self) -> dict[str, Exception]:
        self._monitor.survey_if_due({id: runs._store for id, runs in self._tenants.copy().items()})
        return self._monitor.faults

    def collect_tenants(self, tenants: Iterable[str]) -> Collected:
        # All first, so that the monitor knows of each even if an earlier one's collection fails.
        everyone = list(map(self.for_tenant, tenants))
        counts = [astuple(runs.collect()) for runs in everyone]
        return Collected(*map(sum, zip((0, 0, 0), *counts, strict=True)))

    def remove_tenants(self, tenants: set[str]) -> list[str]:
        found = tenants_with_data(self._shared, tenants)
        for tenant in found:
            with self.for_tenant(tenant)._starting:
                remove_tenant(self._shared, self._cluster, tenant)
        for tenant in tenants:
            self._tenants.pop(tenant, None)
        return found

    # Starting

    def submit(
        self,
        id: str,
        definition: Definition,
        request: StartRequest,
        secrets: dict[str, str],
        *,
        idempotency_key: str | None = None,
    ) -> str:
        check_id(id)
        policy = self.policy
        with self._starting if policy.live_runs_max else nullcontext():
            if idempotency_key and (earlier := self.run_with_key(idempotency_key)):
                return earlier
            if (most := policy.live_runs_max) and len(self._store.names("live")) >= most:
                raise quotas.over_queued(most)
            if most := policy.stored_bytes_max:
                self.meter.add(most, len(pack((definition, request, secrets))), RUNS)
            key = idempotency_key and f"keys/{key_of(idempotency_key)}"
            stored = self._store_run(id, definition, request, secrets, key)
            if totals := self._totals:
                self._totals = replace(totals, runs=totals.runs + 1)
            return stored

    def run_with_key(self, idempotency_key: str) -> str | None:
        id = self._store.get(f"keys/{key_of(idempotency_key)}")
        # A start that was cut off has no view yet, and the next `submit` finishes it.
        return self.resume(id)[0] if id and self._store.find(id) else None

    def _store_run(
        self,
        id: str,
        definition: Definition,
        request: StartRequest,
        secrets: dict[str, str],
        key: str | None,
    ) -> str:
        store = self._store
        if secrets:
            store.check_key()
        store.hold_all(id, request)
        if request.retry_of:
            self._inherit(id, definition, request, secrets)
        digest, _ = store.put_blob(id, [pack(definition)])
        context = JobContext(definition=digest, policy=self.policy, has_secrets=bool(secrets))
        if not store.create(f"trees/{id}/commission", StoredStart(context, request, key)):
            raise UsageError(f"there is a run {id} already")
        if secrets:
            store.set_run_secrets(id, secrets)
        if key and (owner := store.claim(key, id)) != id:
            store.remove_tree(id)
            id = owner
        if request.retry_of and store.claim(link := f"trees/{request.retry_of}/retry", id) != id:
            if other := self.retried_as(request.retry_of):
                store.remove_tree(id)
                raise is_being_retried(other)
            store.put(link, id)
        self._launch(id)
        return id

    def _inherit(
        self, id: str, definition: Definition, request: StartRequest, secrets: dict[str, str]
    ) -> None:
        """Give a retry its own copy of all that it needs of the earlier run."""
        assert request.retry_of
        store, old = self._store, request.retry_of
        jobs = self._jobs_left_by(view := store.view(old))
        plan.apply_choices(jobs, definition, request)
        exposed = SharedExposures(store, old).all() or exposures_in(view.run.used)
        plan.check_secrets([name for name, _ in exposed], [*secrets, *self.secret_names()])
        at_once(partial(store.hold_stored, id), store.names(f"holds/{old}"))
        at_once(lambda pair: SharedExposures(store, id).add(*pair), exposed)
        store.put(f"trees/{id}/past", jobs)

    def _jobs_left_by(self, view: RunView) -> list[PastJob]:
        definition, request = self.request_of(view.root)
        inherited = self._inherited(view.root, request)
        return past_jobs(view.root, definition, inherited, self._store.rows(view))

    def _inherited(self, root: str, request: StartRequest) -> list[PastJob]:
        if request.origin:
            return list(self._store.get(f"trees/{root}/past"))
        # Format 1 stored only the link to the earlier run.
        earlier = request.retry_of and self._store.find(request.retry_of)
        return self._jobs_left_by(earlier) if earlier else []

    def retried_as(self, id: str) -> str | None:
        later: str | None = self._store.get(f"trees/{id}/retry")
        if not later or not self._store.get(f"trees/{later}/commission"):
            return None
        self._launch(later)
        return later

    def _launch(self, root: str) -> bool:
        """Start the tree's workflow; False if that was done before.

        Whoever submitted the run may have been cut off, so any part of this can be repeated.
        """
        store = self._store
        if (known := store.find(root)) and (known.step or not known.run.is_live):
            return False
        stored = self._stored_start(root)
        request, definition = stored.request, store.definition(stored.context.definition)
        machine = definition.machines[definition.top]
        run = new_run(root, machine, now_ms(), parent=None, labels=request.labels)
        run = known.run if known else replace(run, status="waiting", waiting_on=["a worker"])
        store.create(f"live/{root}", RunView(run=run, root=root, machine=definition.top))
        top = SavedRun(
            setup=Setup(definition.top, start_layers(request)),
            summary=run,
            events=[start_event(root, request)],
        )
        return self._cluster.start(
            TreeCheckpoint(
                self.tenant,
                root,
                context=stored.context,
                definition=replace(definition, scripts={}),
                values=request.values,
                seed=os.urandom(SEED_BYTES),
                runs=[top],
                origin=request.origin,
                past=self._inherited(root, request),
            )
        )

    def request_of(self, id: str) -> tuple[Definition, StartRequest]:
        stored = self._stored_start(self._store.view(id).root)
        return self._store.definition(stored.context.definition), stored.request

    def _stored_start(self, root: str) -> StoredStart:
        stored: StoredStart | None = self._store.get(f"trees/{root}/commission")
        if not stored:
            raise UnknownName(f'there is no run "{root}"')  # It has just been collected.
        return stored

    # Reading

    def show(self, id: str) -> Run:
        return self._store.view(id).run

    def ls(
        self,
        *,
        statuses: Sequence[RunStatus] = (),
        labels: Mapping[str, str] | None = None,
        parent: str | None = None,
        before: str | None = None,
        limit: int | None = None,
    ) -> list[Run]:
        store = self._store
        if parent is not None:
            above = store.view(parent)
            ids = {child for id, child in store.children(above) if id == above.run.id}
        else:
            ids = set(store.names("live"))
            if not statuses or set(statuses) - set(LIVE):
                ids.update(store.names("ended"))
        newest = sorted((id for id in ids if not before or id < before), reverse=True)
        runs = (
            view.run
            for first in range(0, len(newest), _LISTED_AT_ONCE)
            for view in at_once(store.find, newest[first : first + _LISTED_AT_ONCE])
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
        view = self._store.view(id)
        if after < 0:
            after = max(after + view.entry_count, 0)
        rows = self._store.rows(view, after)
        own = (row for row in rows if view.run.id in (view.root, row.run))
        return [Entry(*row[:5], unpack(row.fields)) for row in islice(own, limit)]

    def nodes(self, id: str) -> list[tuple[Node, NodeProgress]]:
        view = self._store.view(id)
        nodes = graph(self.request_of(view.root)[0], view.machine)
        return [(node, view.nodes.get(node.name, NodeProgress())) for node in nodes]

    def tickets(self, id: str) -> list[Ticket]:
        view = self._store.view(id)
        top = self._store.view(view.root) if view.run.parent else view
        tickets = [each.ticket for each in top.tickets if view.run.id in each.above]
        return self._store.unanswered(view.root, tickets)

    def wait(self, id: str, timeout: float | None = None) -> Run:
        since_s, view = time.monotonic(), self._store.view(id)
        until_s = math.inf if timeout is None else since_s + timeout
        while view.run.is_live and (now_s := time.monotonic()) < until_s:
            trouble = None
            if now_s - self._checked_s > _CHECK_S:
                self._checked_s = now_s
                trouble = self._trouble(view.root)
            pause_s = min(max((now_s - since_s) / 20, _POLL_S_MIN), _POLL_S_MAX)
            time.sleep(min(pause_s, until_s - now_s))
            view = self._store.view(view.run.id)
            if trouble and view.run.is_live:
                raise _cannot_go_on(view, trouble)
        return view.run

    def _trouble(self, root: str) -> str | None:
        try:
            trouble = self._cluster.trouble(self.tenant, root)
        except StoreError:
            self._outage_since_s = min(self._outage_since_s, time.monotonic())
            if time.monotonic() - self._outage_since_s > _OUTAGE_S_MAX:
                raise
            return None
        self._outage_since_s = math.inf
        return None if trouble and self._launch(root) else trouble

    # Steering

    def resume(self, id: str | None = None) -> list[str]:
        """Workers do the driving. This only starts a workflow whose submitter was cut off."""
        ids = [run.id for run in self.ls(statuses=LIVE)][::-1] if id is None else [id]
        views = list(map(self._store.view, ids))
        for view in views:
            self._launch(view.root)
        return [view.run.id for view in views]

    def is_driven(self, id: str) -> bool:
        return self._cluster.has_worker(self.tenant, self._store.view(id).root)

    def why_stuck(self, id: str) -> str | None:
        return self._trouble(self._store.view(id).root)

    def cancel(self, id: str) -> None:
        view = self._store.view(id)
        if not view.run.is_live:
            return
        if not view.run.parent and not self._cluster.has_worker(self.tenant, view.root):
            self._cluster.terminate(self.tenant, view.root)
        elif self._post(view, CancelRun()):
            return
        self._abandon(self._store.view(view.root))

    def send(self, id: str, event: str, data: Value = None) -> None:
        view = self._store.view(id)
        check_event_name(event)
        received = Received(event, "client", self._event_data(data, view.root, "data"), now_ms())
        if not view.run.is_live or not self._post(view, received):
            self._check_ended(view)
            raise has_ended(view.run.id)

    def reply(self, id: str, ticket: str, answer: Value = None) -> None:
        """The first to store its answer wins, and anyone who finds it undelivered delivers it."""
        view = self._store.view(id)
        replied = Replied(ticket, self._event_data(answer, view.root, "answer"), now_ms())
        if ticket not in view.run.tickets.values():
            raise no_such_ticket(view.run.id)
        is_first = self._store.create_answer(view.root, replied)
        if first := replied if is_first else self._store.undelivered_answer(view.root, ticket):
            if not self._post(view, first):  # Another may have delivered it, and so ended the run.
                self._check_ended(view)
            self._store.mark_delivered(view.root, ticket)
        if not is_first:
            raise no_such_ticket(view.run.id)

    def _post(self, view: RunView, event: Event) -> bool:
        mail = TreeMail(self.tenant, view.root, view.run.id, event)
        return self._cluster.post(mail) or (self._launch(view.root) and self._cluster.post(mail))

    def _check_ended(self, view: RunView) -> None:
        """After a post has failed: raises `StoreError` unless that is because the run ended."""
        if self.show(view.run.id).is_live:
            raise _cannot_go_on(view, self._trouble(view.root) or "its workflow has closed")

    def _abandon(self, top: RunView) -> None:
        """End the runs of a tree whose workflow was terminated."""
        if not top.run.is_live:
            return
        below = at_once(self._store.find, [child for _, child in self._store.children(top)])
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
        self._store.publish(Publication(self.tenant, top.root, rows, children, top))

    # Blobs and secrets

    def put_blob(self, chunks: Iterable[bytes], type: str, *, holder: str = "") -> Blob:
        counted = self.meter.counted(chunks, self.policy.stored_bytes_max)
        return Blob(*self._store.put_blob(holder, counted), type)

    def blob_size(self, hash: str) -> int:
        if not (found := self._shared.stat(blob_key(f"{self._store.home}/blobs", hash))):
            raise UnknownName(f"there is no blob {hash}")
        return found.size

    def read_blob(self, blob: Blob) -> Iterator[bytes]:
        return self._store.read_blob(blob.hash)

    def set_secret(self, name: str, value: str) -> None:
        self._store.set_secret(name, starting.checked_secrets({name: value})[name])

    def secret_names(self) -> list[str]:
        return self._store.secret_names()

    def remove_secret(self, name: str) -> None:
        self._store.remove_secret(name)

    def _event_data(self, value: Value, root: str, place: str) -> Value:
        plain = super()._event_data(value, root, place)
        self._store.hold_all(root, plain)
        return plain


def _cannot_go_on(view: RunView, trouble: str) -> StoreError:
    return StoreError(f"the run {view.run.id} cannot go on: {trouble}")
