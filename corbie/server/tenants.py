"""Tenants and their tokens, as the store keeps them."""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Callable, Sequence
from functools import lru_cache

import msgspec

from corbie.base.errors import CorbieError, UnknownName, UsageError
from corbie.base.jsontext import quote
from corbie.base.limits import CANCEL_WAIT_S
from corbie.jobs.policy import DEFAULT_CEILING, Policy
from corbie.permissions.entries import parse_entry
from corbie.permissions.layers import Layer
from corbie.runs.local.runs import LocalRuns
from corbie.runs.local.store import Store
from corbie.runs.model import LIVE, format_time, now_ms
from corbie.server.quotas import Quotas

NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_-]{0,63}$(?!\n)"


class Tenant(msgspec.Struct, frozen=True):
    """`allow` and `deny` are its ceiling."""

    id: str
    name: str
    allow: list[str]
    deny: list[str] = []
    quotas: Quotas = Quotas()

    def policy(self, walls: list[str]) -> Policy:
        ceiling = Layer(
            kind="ceiling",
            name=f'the ceiling of the tenant "{self.name}"',
            allow=self.allow,
            deny=self.deny,
            widen=f"corbie tenant set {self.name} --allow {{entry}}",
        )
        return Policy(
            ceiling=ceiling,
            memory_max=self.quotas.memory,
            fuel_max=self.quotas.fuel,
            timeout_ms_max=self.quotas.time,
            workers_max=self.quotas.jobs,
            scratch_bytes_max=self.quotas.scratch,
            record_bytes_max=self.quotas.record,
            stored_bytes_max=self.quotas.stored,
            messages_per_s_max=self.quotas.messages,
            live_runs_max=self.quotas.queued_runs,
            walls=walls,
        )

    def changed(
        self, allow: Sequence[str], deny: Sequence[str], drop: Sequence[str], quotas: dict[str, str]
    ) -> "Tenant":
        """With entries added to its ceiling or dropped from it, and other quotas."""
        check_entries([*allow, *deny])
        if missing := set(drop) - {*self.allow, *self.deny}:
            raise UsageError(f"the ceiling of {self.name} has no entry {quote(min(missing))}")

        def edited(old: list[str], added: Sequence[str]) -> list[str]:
            return list(dict.fromkeys([*(entry for entry in old if entry not in drop), *added]))

        lists = edited(self.allow, allow), edited(self.deny, deny)
        return Tenant(self.id, self.name, *lists, self.quotas.changed(quotas))


class Tenants:
    """Nothing is cached here, so a change by another process shows at once."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def all(self) -> list[Tenant]:
        return self._select("ORDER BY name")

    def named(self, name: str) -> Tenant:
        if not re.match(NAME_PATTERN, name) or not (found := self._select("WHERE name = ?", name)):
            raise UnknownName(f"there is no tenant {quote(name)}")
        return found[0]

    def with_id(self, id: str) -> Tenant | None:
        return next(iter(self._select("WHERE id = ?", id)), None)

    def with_token(self, token: str) -> Tenant | None:
        where = "WHERE id = (SELECT tenant FROM tokens WHERE hash = ?)"
        return next(iter(self._select(where, _hashed(token))), None)

    def add(self, name: str, change: Callable[[Tenant], Tenant]) -> Tenant:
        if not re.match(NAME_PATTERN, name):
            raise UsageError(
                f"{quote(name)} cannot name a tenant: use up to 64 letters, digits, _ and -,"
                " and do not start with -"
            )
        tenant = change(Tenant(f"{name}.{os.urandom(6).hex()}", name, list(DEFAULT_CEILING)))
        with self._store.transaction() as db:
            sql = "INSERT INTO tenants VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            if not db.execute(sql, (tenant.id, name, _encoded(tenant))).rowcount:
                raise CorbieError(
                    f"there is already a tenant {name}; for another token:"
                    f" corbie tenant token add {name}"
                )
        return tenant

    def change(self, name: str, change: Callable[[Tenant], Tenant]) -> Tenant:
        with self._store.transaction() as db:
            tenant = change(self.named(name))
            db.execute("UPDATE tenants SET body = ? WHERE id = ?", (_encoded(tenant), tenant.id))
        return tenant

    def remove(self, name: str) -> None:
        """With all that it has. If this is cut off, the tenant is locked out; call it again."""
        id = self.named(name).id
        with self._store.transaction() as db:
            for table in ("tokens", "schedules"):
                db.execute(f"DELETE FROM {table} WHERE tenant = ?", (id,))
        runs = LocalRuns(self._store, None, id)
        while live := runs.ls(statuses=LIVE):
            for run in live:
                runs.cancel(run.id)
            if any(runs.wait(run.id, CANCEL_WAIT_S).is_live for run in live):
                raise CorbieError(f"{name} is locked out, but its runs have yet to stop; try again")
        with self._store.transaction() as db:
            for table in ("trees", "holds", "secrets", "usage"):
                db.execute(f"DELETE FROM {table} WHERE tenant = ?", (id,))
            db.execute("DELETE FROM tenants WHERE id = ?", (id,))
        shutil.rmtree(self._store.blobs(id).directory, ignore_errors=True)  # Or else `gc` will.

    def add_token(self, name: str) -> tuple[str, str]:
        """A new token's ID, and the token, which starts with it and is not kept."""
        id = os.urandom(4).hex()
        token = f"corbie_{id}_{secrets.token_urlsafe(32)}"
        with self._store.transaction() as db:
            row = _hashed(token), self.named(name).id, id, now_ms()
            db.execute("INSERT INTO tokens VALUES (?, ?, ?, ?)", row)
        return id, token

    def tokens(self, name: str) -> dict[str, str]:
        """When each token was made, by its ID."""
        sql = "SELECT id, made_ms FROM tokens WHERE tenant = ? ORDER BY made_ms"
        return {id: format_time(ms) for id, ms in self._store.query(sql, self.named(name).id)}

    def revoke(self, name: str, id: str) -> None:
        with self._store.transaction() as db:
            if id not in self.tokens(name):
                raise UnknownName(f"{name} has no such token; see: corbie tenant token ls {name}")
            db.execute("DELETE FROM tokens WHERE tenant = ? AND id = ?", (self.named(name).id, id))

    def _select(self, rest: str, *parameters: object) -> list[Tenant]:
        rows = self._store.query(f"SELECT body FROM tenants {rest}", *parameters)
        return [_decoded(body) for (body,) in rows]


def check_entries(entries: list[str]) -> None:
    for entry in entries:
        try:
            parse_entry(entry)
        except ValueError as error:
            raise UsageError(str(error)) from None


def _hashed(token: str) -> bytes:
    """A token has 256 random bits, so a fast hash with no salt is enough."""
    return hashlib.sha256(token.encode()).digest()


def _encoded(tenant: Tenant) -> str:
    return msgspec.json.encode(tenant).decode()


@lru_cache(maxsize=4096)
def _decoded(body: str) -> Tenant:
    return msgspec.json.decode(body, type=Tenant)
