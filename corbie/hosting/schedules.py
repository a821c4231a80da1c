"""Schedules as the store keeps them."""

from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict

from corbie.backends.sqlite.store import Store
from corbie.client.http.forms import Plan, Schedule
from corbie.core.errors import UnknownName, UsageError
from corbie.core.jsontext import quote
from corbie.engine.model import format_time, now_ms
from corbie.hosting.cron import next_time_ms
from corbie.hosting.tenants import Tenant


class Due(NamedTuple):
    tenant: str
    name: str
    due_ms: int
    last_run: str | None


class Schedules:
    def __init__(self, store: Store) -> None:
        self._store = store

    def put(self, tenant: Tenant, name: str, plan: Plan) -> Schedule:
        if (due_ms := next_time_ms(plan.cron, plan.zone, now_ms())) is None:
            raise UsageError(f"the cron line {quote(plan.cron)} gives no time")
        with self._store.transaction() as db:
            sql = "SELECT count(*) FROM schedules WHERE tenant = ? AND name != ?"
            tenant.quotas.check("schedules", db.execute(sql, (tenant.id, name)).fetchone()[0] + 1)
            # A time that has just come is kept, so that replacing a schedule loses no run.
            db.execute(
                "INSERT INTO schedules (tenant, name, machine, due_ms, body)"
                " VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (tenant, name) DO UPDATE"
                " SET machine = ?3, body = ?5, due_ms = iif(due_ms <= ?6, due_ms, ?4)",
                (tenant.id, name, plan.machine, due_ms, msgspec.json.encode(plan), now_ms()),
            )
            return self.named(tenant.id, name)

    def all(self, tenant: str) -> list[Schedule]:
        return self._select("ORDER BY name", tenant)

    def named(self, tenant: str, name: str) -> Schedule:
        if not (found := self._select("AND name = ?", tenant, name)):
            raise UnknownName(f"there is no schedule {name}")
        return found[0]

    def remove(self, tenant: str, name: str) -> None:
        with self._store.transaction() as db:
            self.named(tenant, name)
            db.execute("DELETE FROM schedules WHERE tenant = ? AND name = ?", (tenant, name))

    def due(self) -> list[Due]:
        sql = "SELECT tenant, name, due_ms, last_run FROM schedules WHERE due_ms <= ?"
        return [Due(*row) for row in self._store.query(sql, now_ms())]

    def advance(self, due: Due, run: str | None, skipped: str | None) -> None:
        """Note what came of a time, and set the next one that is still ahead."""
        with self._store.transaction() as db, suppress(UnknownName):
            plan = self.named(due.tenant, due.name)  # It may have been replaced meanwhile.
            next_ms = next_time_ms(plan.cron, plan.zone, now_ms())
            db.execute(
                "UPDATE schedules SET due_ms = ?, last_run = ifnull(?, last_run), skipped = ?"
                " WHERE tenant = ? AND name = ? AND due_ms = ?",
                (next_ms, run, skipped, due.tenant, due.name, due.due_ms),
            )

    def _select(self, rest: str, *parameters: str) -> list[Schedule]:
        sql = f"SELECT name, due_ms, last_run, skipped, body FROM schedules WHERE tenant = ? {rest}"
        return [
            Schedule(
                **asdict(msgspec.json.decode(body, type=Plan)),
                name=name,
                next=due_ms and format_time(due_ms),
                last_run=last_run,
                skipped=skipped,
            )
            for name, due_ms, last_run, skipped, body in self._store.query(sql, *parameters)
        ]
