"""Schedules as the store keeps them."""

from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict

from corbie.backends.sqlite.store import Store
from corbie.backends.sqlite.tables import AtMost, Table
from corbie.client.http.forms import Plan, Schedule
from corbie.core.errors import UnknownName, UsageError
from corbie.core.jsontext import quote
from corbie.engine.model import format_time, now_ms
from corbie.hosting.cron import next_time_ms
from corbie.hosting.tenants import Tenant


class Due(NamedTuple):
    due_ms: int
    tenant: str
    name: str
    last_run: str | None


class Schedules:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._table = Table(store, "schedules")

    def put(self, tenant: Tenant, name: str, plan: Plan) -> Schedule:
        if (due_ms := next_time_ms(plan.cron, plan.zone, now_ms())) is None:
            raise UsageError(f"the cron line {quote(plan.cron)} gives no time")
        row = {"machine": plan.machine, "body": msgspec.json.encode(plan), "due_ms": due_ms}
        with self._store.transaction():
            times = dict(self._table.select("name", "due_ms", tenant=tenant.id))
            tenant.quotas.check("schedules", len({name, *times}))
            if name not in times:
                self._table.put(tenant=tenant.id, name=name, **row)
            else:
                if times[name] and times[name] <= now_ms():
                    del row["due_ms"]  # It is due, and replacing a schedule must lose no run.
                self._table.update(row, tenant=tenant.id, name=name)
            return self.named(tenant.id, name)

    def all(self, tenant: str) -> list[Schedule]:
        return self._select(tenant=tenant)

    def named(self, tenant: str, name: str) -> Schedule:
        if not (found := self._select(tenant=tenant, name=name)):
            raise UnknownName(f"there is no schedule {name}")
        return found[0]

    def remove(self, tenant: str, name: str) -> None:
        with self._store.transaction():
            self.named(tenant, name)
            self._table.delete(tenant=tenant, name=name)

    def due(self) -> list[Due]:
        return [Due(*row) for row in self._table.select(*Due._fields, due_ms=AtMost(now_ms()))]

    def advance(self, due: Due, run: str | None, skipped: str | None) -> None:
        """Store the run that a due time started, or why it started none, and the next time."""
        with self._store.transaction(), suppress(UnknownName):
            plan = self.named(due.tenant, due.name)  # It may have been replaced meanwhile.
            next_ms = next_time_ms(plan.cron, plan.zone, now_ms())
            changes = {"due_ms": next_ms, "last_run": run or due.last_run, "skipped": skipped}
            self._table.update(changes, tenant=due.tenant, name=due.name, due_ms=due.due_ms)

    def _select(self, **where: str) -> list[Schedule]:
        rows = self._table.select("name", "due_ms", "last_run", "skipped", "body", **where)
        return [
            Schedule(
                **asdict(msgspec.json.decode(body, type=Plan)),
                name=name,
                next=due_ms and format_time(due_ms),
                last_run=last_run,
                skipped=skipped,
            )
            for name, due_ms, last_run, skipped, body in rows
        ]
