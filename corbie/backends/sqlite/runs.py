"""One tenant's runs in a store on this computer."""

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

from blake3 import blake3
from msgspec.structs import replace

from corbie.backends.meter import Usage
from corbie.backends.runs import PAGE_ENTRIES
from corbie.backends.sqlite import past, presence
from corbie.backends.sqlite.collect import collect, remove_tenant
from corbie.backends.sqlite.driver import Driver
from corbie.backends.sqlite.exposures import StoredExposures
from corbie.backends.sqlite.forgetting import Forgetter
from corbie.backends.sqlite.secrets import StoredSecrets
from corbie.backends.sqlite.store import Store, stored_definition
from corbie.backends.sqlite.tree import insert_run
from corbie.backends.sqlite.usage import SqliteMeter
from corbie.backends.storage import OWN_TENANT, Storage
from corbie.core.encoding import blobs_packed, pack, unpack
from corbie.core.errors import CorbieError, UnknownName, UsageError
from corbie.core.jsontext import quote, write_json
from corbie.core.limits import CANCEL_WAIT_S
from corbie.core.values import Blob, Value
from corbie.definitions.model import Definition
from corbie.engine import quotas, starting
from corbie.engine.errors import check_event_name, has_ended, is_being_retried, no_such_ticket
from corbie.engine.layers import start_layers
from corbie.engine.model import LIVE, Collected, Entry, Run, RunStatus, StartRequest, Ticket, now_ms
from corbie.engine.observer import Observer
from corbie.engine.retry import plan
from corbie.engine.summaries import new_run
from corbie.engine.tree import Setup
from corbie.machines import view
from corbie.machines.messages import CancelRun, Event, Received, Replied
from corbie.machines.state import State

_POLL_S = 0.05  # For a run that another process drives.


class LocalRuns(Storage):
    """With a `driver`, what is started or waited for here is driven here."""

    meter: SqliteMeter
    reports_ends = True

    def __init__(self, store: Store, driver: Driver | None, tenant: str = OWN_TENANT) -> None:
        super().__init__(tenant, driver.policy_of if driver else None)
        self.store = store
        self.driver = driver
        self.meter = SqliteMeter(store, tenant)
        self.forgetter: Forgetter | None = None
        self._secrets = driver.secrets if driver else StoredSecrets(store)

    def observe(self, observer: Observer) -> None:
        """Have `observer` follow every job from now on."""
        assert self.driver
        self.driver.observers.append(observer)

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
        machine = definition.machines[definition.top]
        run = new_run(id, machine, now_ms(), parent=None, labels=request.labels)
        if not self.driver:
            run = replace(run, status="waiting", waiting_on=["a driver"])
        packed, packed_request = pack(definition), pack(request)
        digest = blake3(packed).hexdigest()
        sealed = self._secrets.vault.seal(secrets, id) if secrets else None
        labels = write_json(request.labels)
        inherited = self._inherit(id, definition, request, secrets) if request.retry_of else []
        start_bytes = len(packed) + len(packed_request) + len(sealed or b"")
        start_bytes += sum(len(body) for *_, body in inherited)
        policy = self.policy
        owner = self.driver.name if self.driver else None

        def write(db: sqlite3.Connection) -> str:
            if idempotency_key and (earlier := self.run_with_key(idempotency_key)):
                return earlier
            if request.retry_of and (other := self.retried_as(request.retry_of)):
                raise is_being_retried(other)
            db.execute("INSERT OR IGNORE INTO definitions VALUES (?, ?)", (digest, packed))
            db.execute(
                "INSERT INTO trees VALUES (?, ?, 1, ?, ?, ?, ?, ?, ?, 0, 0)",
                (id, self.tenant, owner, digest, sealed, labels, idempotency_key, start_bytes),
            )
            db.execute(
                "INSERT INTO orders VALUES (?, ?, ?)", (id, request.retry_of, packed_request)
            )
            setup = Setup(definition.top, start_layers(request))
            insert_run(db, id, self.tenant, setup, run, machine.keep_ms)
            self._hold_blobs(id, packed_request)
            if request.retry_of:
                db.execute(
                    "INSERT OR IGNORE INTO holds SELECT tenant, hash, ?, size, ? FROM holds"
                    " WHERE holder = ?",
                    (id, now_ms(), request.retry_of),
                )
                sql = "INSERT INTO exposures SELECT ?, secret, place FROM exposures WHERE root = ?"
                db.execute(sql, (id, request.retry_of))
                past.insert(db, inherited)
            self.meter.check(policy.stored_bytes_max)
            if (most := policy.live_runs_max) and self.usage().live_runs > most:
                raise quotas.over_queued(most)
            return id

        if self.driver:
            return self.driver.admit(id, write).result()
        with self.store.transaction() as db:
            stored = write(db)
        presence.has_adopter(self.store.directory, wake=True)
        return stored

    def _inherit(
        self, id: str, definition: Definition, request: StartRequest, secrets: dict[str, str]
    ) -> list[past.JobRow]:
        assert request.retry_of
        jobs = past.jobs_left_by(self.store, request.retry_of)
        self.locate(request.retry_of)  # Raises if gc has just removed it, and so left `jobs` short.
        plan.apply_choices(jobs, definition, request)
        exposed = [name for name, _ in StoredExposures(self.store, request.retry_of).all()]
        plan.check_secrets(exposed, [*secrets, *self.secret_names()])
        return past.rows_of(id, jobs)

    def run_with_key(self, idempotency_key: str) -> str | None:
        sql = "SELECT root FROM trees WHERE tenant = ? AND idempotency_key = ?"
        rows = self.store.query(sql, self.tenant, idempotency_key)
        return rows[0][0] if rows else None

    def retried_as(self, id: str) -> str | None:
        sql = "SELECT max(root) FROM orders WHERE retry_of = ?"
        later: str | None = self.store.query(sql, id)[0][0]
        return later

    def request_of(self, id: str) -> tuple[Definition, StartRequest]:
        sql = "SELECT definition, body FROM trees JOIN orders USING (root) WHERE root = ?"
        digest, request = self._row(sql, self.locate(id)[1])
        return stored_definition(self.store, digest), unpack(request)

    # Reading

    def locate(self, id: str) -> tuple[str, str]:
        """The whole ID of a run, and that of the top run above it."""
        select = "SELECT id, root FROM runs WHERE tenant = ?1 AND "
        rows = self.store.query(select + "id = ?2", self.tenant, id)
        if not rows and id:
            rows = self.store.query(
                select + "substr(id, -length(?2)) = ?2 LIMIT 2", self.tenant, id
            )
        if len(rows) > 1:
            raise UnknownName(f"several runs end in {quote(id)}; give more of the ID")
        if not rows:
            raise UnknownName(f"there is no run {quote(id)}")
        return rows[0][0], rows[0][1]

    def show(self, id: str) -> Run:
        return self._read_run(self.locate(id)[0])

    def _read_run(self, id: str) -> Run:
        summary, output = self._row("SELECT summary, output FROM runs WHERE id = ?", id)
        run: Run = unpack(summary)
        used = self.store.query("SELECT entry FROM used WHERE run = ? ORDER BY entry", id)
        run = replace(run, output=output and unpack(output), used=[entry for (entry,) in used])
        if self.forgetter and not (run.is_live or run.parent):
            self.forgetter.note_read(run)
        return run

    def ls(
        self,
        *,
        statuses: Sequence[RunStatus] = (),
        labels: Mapping[str, str] | None = None,
        parent: str | None = None,
        before: str | None = None,
        limit: int | None = None,
    ) -> list[Run]:
        where = ["runs.tenant = ?", "parent IS ?"]
        parameters: list[object] = [self.tenant, None if parent is None else self.locate(parent)[0]]
        if statuses:
            where.append("status IN (SELECT value FROM json_each(?))")
            parameters.append(write_json(list(statuses)))
        if before:
            where.append("id < ?")
            parameters.append(before)
        for label in (labels or {}).items():
            where.append("EXISTS (SELECT 1 FROM json_each(labels) WHERE key = ? AND value = ?)")
            parameters += label
        rows = self.store.query(
            f"SELECT summary FROM runs JOIN trees USING (root) WHERE {' AND '.join(where)}"
            " ORDER BY id DESC LIMIT ?",
            *parameters,
            -1 if limit is None else limit,
        )
        return [unpack(summary) for (summary,) in rows]

    def record(self, id: str, *, after: int = 0, limit: int = PAGE_ENTRIES) -> list[Entry]:
        id, root = self.locate(id)
        if after < 0:
            after += self._row("SELECT max(number) FROM record WHERE root = ?", root)[0] or 0
        rows = self.store.query(
            "SELECT number, run, step, at_ms, kind, fields FROM record"
            " WHERE root = ?1 AND number > ?3 AND (?1 = ?2 OR run = ?2) ORDER BY number LIMIT ?4",
            *(root, id, after, limit),
        )
        return [Entry(*row[:-1], fields=unpack(row[-1])) for row in rows]  # type: ignore[misc]

    def nodes(self, id: str) -> list[tuple[view.Node, view.NodeProgress]]:
        id = self.locate(id)[0]
        sql = "SELECT definition, setup FROM runs JOIN trees USING (root) WHERE id = ?"
        digest, setup = self._row(sql, id)
        definition, machine = stored_definition(self.store, digest), unpack(setup).machine
        progress = view.progress(definition, machine, _StoredState(self.store, id))
        return [(node, progress[node.name]) for node in view.graph(definition, machine)]

    def tickets(self, id: str) -> list[Ticket]:
        rows = self.store.query(
            "WITH RECURSIVE below(id) AS (VALUES (?) UNION ALL SELECT runs.id FROM runs, below"
            " WHERE tenant = ? AND parent = below.id AND ended_ms IS NULL)"
            " SELECT run, name, value FROM below JOIN tickets ON run = id WHERE NOT is_answered",
            *(self.locate(id)[0], self.tenant),
        )
        return [Ticket(*row) for row in rows]

    def wait(self, id: str, timeout: float | None = None) -> Run:
        id, root = self.locate(id)
        until_s = math.inf if timeout is None else time.monotonic() + timeout
        changed = threading.Event()
        sql = (
            "SELECT ended_ms, owner, is_live AND id = root"
            " FROM runs JOIN trees USING (root) WHERE id = ?"
        )
        driver = self.driver
        with self.watching(id, changed.set):
            while True:
                changed.clear()
                ended_ms, owner, has_live_tree = self._row(sql, id)
                # A top run's end is followed by that of the children which it cancelled.
                is_over = ended_ms is not None and not (
                    has_live_tree and (driver or presence.is_alive(self.store.directory, owner))
                )
                if not is_over and driver and root in driver.faults:
                    raise driver.faults[root]
                if is_over or (left_s := until_s - time.monotonic()) <= 0:
                    return self._read_run(id)
                if driver and owner != driver.name:
                    driver.claim(root)
                changed.wait(min(left_s, _POLL_S))

    def watching(self, run: str, on_end: Callable[[], None]) -> AbstractContextManager[None]:
        return self.driver.watching(run, on_end) if self.driver else nullcontext()

    def usage(self) -> Usage:
        return self.meter.usage()

    # Steering

    def resume(self, id: str | None = None) -> list[str]:
        if not self.driver:
            raise UsageError("the store was opened with drive=False, so it cannot resume a run")
        sql = "SELECT root, root FROM trees WHERE is_live AND tenant = ? ORDER BY root"
        runs = self.store.query(sql, self.tenant) if id is None else [self.locate(id)]
        for _, root in runs:
            self.driver.claim(root)
        return [run for run, _ in runs]

    def is_stalled(self, run: Run) -> bool:
        driver = None if self.store.durable else self.driver
        return bool(run.is_live and driver and driver.is_stalled(run.id))

    def is_driven(self, id: str) -> bool:
        return self._reach_driver(self.locate(id)[1], wake=False)

    def cancel(self, id: str) -> None:
        id, root = self.locate(id)
        with self.store.transaction() as db:
            self._post(db, id, root, CancelRun())
        (is_live,) = self._row("SELECT is_live FROM trees WHERE root = ?", root)
        if not is_live or self._reach_driver(root, wake=True):
            return
        driver = self.driver or Driver(self.store, None, policy_of=self.policy_of)
        try:
            LocalRuns(self.store, driver, self.tenant).wait(id, CANCEL_WAIT_S)
        finally:
            if driver is not self.driver:
                driver.close()

    def send(self, id: str, event: str, data: Value = None) -> None:
        run = self.show(id)
        check_event_name(event)
        root = self.locate(run.id)[1]
        received = Received(event, "client", self._event_data(data, root, "data"), now_ms())
        with self.store.transaction() as db:
            if not self._post(db, run.id, root, received):
                raise has_ended(run.id)
        self._reach_driver(root, wake=True)

    def reply(self, id: str, ticket: str, answer: Value = None) -> None:
        id, root = self.locate(id)
        replied = Replied(ticket, self._event_data(answer, root, "answer"), now_ms())
        with self.store.transaction() as db:
            sql = (
                "UPDATE tickets SET is_answered = 1 WHERE run = ? AND value = ? AND NOT is_answered"
            )
            if not db.execute(sql, (id, ticket)).rowcount:
                raise no_such_ticket(id)
            self._post(db, id, root, replied)
        self._reach_driver(root, wake=True)

    def collect(self) -> Collected:
        return collect(self.store)

    def _post(self, db: sqlite3.Connection, id: str, root: str, event: Event) -> bool:
        """Leave an event for the run's driver, if the run is live."""
        if not db.execute("SELECT 1 FROM runs WHERE id = ? AND ended_ms IS NULL", (id,)).fetchone():
            return False
        body = pack(event)
        self._hold_blobs(root, body)
        db.execute("INSERT INTO inbox (root, run, body) VALUES (?, ?, ?)", (root, id, body))
        return True

    def _reach_driver(self, root: str, *, wake: bool) -> bool:
        (owner,) = self._row("SELECT owner FROM trees WHERE root = ?", root)
        directory = self.store.directory
        return presence.is_alive(directory, owner, wake=wake) or presence.has_adopter(
            directory, wake=wake
        )

    # Blobs and secrets

    def put_blob(self, chunks: Iterable[bytes], type: str, *, holder: str = "") -> Blob:
        return Blob(*self.meter.put_blob(holder, chunks, self.policy.stored_bytes_max), type)

    def blob_size(self, hash: str) -> int:
        return self.store.blobs(self.tenant).size_of(hash)

    def read_blob(self, blob: Blob) -> Iterator[bytes]:
        return self.store.blobs(self.tenant).read(blob)

    def set_secret(self, name: str, value: str) -> None:
        self._secrets.set(self.tenant, name, starting.checked_secrets({name: value})[name])

    def secret_names(self) -> list[str]:
        return self._secrets.names(self.tenant)

    def remove_secret(self, name: str) -> None:
        self._secrets.remove(self.tenant, name)

    # Across tenants

    def for_tenant(self, tenant: str) -> Self:
        return type(self)(self.store, self.driver, tenant)

    def job_counts(self) -> tuple[int, int]:
        return self.driver.job_counts() if self.driver else (0, 0)

    def faults(self) -> dict[str, Exception]:
        return dict(self.driver.faults) if self.driver else {}

    def collect_tenants(self, tenants: Iterable[str]) -> Collected:
        return self.collect()

    def remove_tenants(self, tenants: set[str]) -> list[str]:
        rows = self.store.query("SELECT tenant FROM usage UNION SELECT tenant FROM secrets")
        found = sorted(tenants & {*(id for (id,) in rows), *self.store.tenants_with_blobs()})
        for tenant in found:
            runs = LocalRuns(self.store, None, tenant)
            while live := runs.ls(statuses=LIVE):
                for run in live:
                    runs.cancel(run.id)
                if any(runs.wait(run.id, CANCEL_WAIT_S).is_live for run in live):
                    raise CorbieError("its runs have yet to stop")
            remove_tenant(self.store, tenant)
        return found

    def drain(self, seconds: float) -> None:
        if self.driver:
            self.driver.drain(seconds)

    def _hold_blobs(self, root: str, packed: bytes) -> None:
        for blob in blobs_packed(packed):
            if self.store.blobs(self.tenant).size_of(blob.hash) != blob.size:
                raise UsageError(f"the blob {blob.hash} does not have {blob.size} bytes")
            self.store.hold(self.tenant, root, blob.hash, blob.size)

    def _row(self, sql: str, id: str) -> Any:
        if not (rows := self.store.query(sql, id)):
            raise UnknownName(f"there is no run {quote(id)}")  # It has just been collected.
        return rows[0]


class _StoredState(State):
    """Reads only the cells that are asked for."""

    def __init__(self, store: Store, run: str) -> None:
        super().__init__()
        self._store = store
        self._run = run

    def get(self, key: str) -> Any:
        rows = self._store.query("SELECT body FROM cells WHERE run = ? AND key = ?", self._run, key)
        return unpack(rows[0][0]) if rows else None
