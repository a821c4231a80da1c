"""Tenants and their tokens, as the store keeps them."""

import hashlib
import os
import re
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from corbie.backends.meter import Usage
from corbie.backends.runs import Runs
from corbie.backends.sqlite.runs import LocalRuns
from corbie.backends.sqlite.store import Store
from corbie.backends.sqlite.tables import Table
from corbie.backends.sqlite.usage import SqliteMeter
from corbie.backends.storage import Storage
from corbie.blobs.store import sync_directory
from corbie.client.http.forms import NAME_PATTERN, check_name
from corbie.core.directories import entries_in
from corbie.core.errors import CorbieError, StoreError, UnknownName, UsageError
from corbie.core.jsontext import quote
from corbie.engine.model import format_time, now_ms
from corbie.hosting.leases import LEASE_S
from corbie.hosting.quotas import Quotas
from corbie.jobs.policy import DEFAULT_CEILING, Policy
from corbie.permissions.layers import Layer
from corbie.permissions.rules import check_rules

CLUSTER_FILE = "served-on-temporal"
"""A file in the store. It exists once the store has been served on a Temporal cluster."""
# An empty file for each removed tenant. It stays for good, since the store may be served on a
# cluster much later, or on several.
_TOMBSTONES = "removed-tenants"


class Tenant(msgspec.Struct, frozen=True):
    """`allow` and `deny` are its ceiling."""

    id: str
    name: str
    allow: list[str]
    deny: list[str] = []
    quotas: Quotas = Quotas()

    def policy(self, confinement: list[str]) -> Policy:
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
            confinement=confinement,
        )

    def changed(
        self, allow: Sequence[str], deny: Sequence[str], drop: Sequence[str], quotas: dict[str, str]
    ) -> "Tenant":
        """With rules added to its ceiling or dropped from it, and other quotas."""
        check_rules([*allow, *deny])
        if missing := set(drop) - {*self.allow, *self.deny}:
            raise UsageError(f"the ceiling of {self.name} has no entry {quote(min(missing))}")

        def edited(old: list[str], added: Sequence[str]) -> list[str]:
            return list(dict.fromkeys([*(rule for rule in old if rule not in drop), *added]))

        lists = edited(self.allow, allow), edited(self.deny, deny)
        return Tenant(self.id, self.name, *lists, self.quotas.changed(quotas))


class Tenants:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._tenants, self._tokens = Table(store, "tenants"), Table(store, "tokens")

    def all(self) -> list[Tenant]:
        return self._select()

    def named(self, name: str) -> Tenant:
        if not re.match(NAME_PATTERN, name) or not (found := self._select(name=name)):
            raise UnknownName(f"there is no tenant {quote(name)}")
        return found[0]

    def with_id(self, id: str) -> Tenant | None:
        return next(iter(self._select(id=id)), None)

    def with_token(self, token: str) -> Tenant | None:
        rows = self._tokens.select("tenant", hash=_hashed(token))
        return self.with_id(rows[0][0]) if rows else None

    def usage(self, tenant: Tenant) -> Usage:
        return SqliteMeter(self._store, tenant.id).usage()

    def is_served_on_cluster(self) -> bool:
        return (self._store.directory / CLUSTER_FILE).exists()

    def add(self, name: str, change: Callable[[Tenant], Tenant]) -> Tenant:
        check_name("tenant", name)
        tenant = change(Tenant(f"{name}.{os.urandom(6).hex()}", name, list(DEFAULT_CEILING)))
        with self._store.transaction():
            if self._select(name=name):
                raise CorbieError(
                    f"there is already a tenant {name}; for another token:"
                    f" corbie tenant token add {name}"
                )
            self._tenants.put(id=tenant.id, name=name, body=_encoded(tenant))
        return tenant

    def change(self, name: str, change: Callable[[Tenant], Tenant]) -> Tenant:
        with self._overriding_leases():
            tenant = change(self.named(name))
            self._tenants.update({"body": _encoded(tenant)}, id=tenant.id)
        return tenant

    def remove(self, name: str) -> None:
        """With all that it has. If this is cut off, the tenant is locked out; call it again."""
        id = self.named(name).id
        self._write_tombstone(id)
        with self._overriding_leases():
            self._tokens.delete(tenant=id)
            Table(self._store, "schedules").delete(tenant=id)
        try:
            LocalRuns(self._store, None).remove_tenants({id})
        except CorbieError as error:
            raise CorbieError(f"{name} is locked out, but {error}; try again") from None
        with self._store.transaction():
            self._tenants.delete(id=id)

    def removed(self) -> set[str]:
        """The IDs of the tenants that were removed from this store.

        Only these may lose their data on a cluster. An unknown ID there may be another server's.
        """
        ids = tombstones_in(self._store.directory)
        # A removal may be unfinished, or undone by restoring a backup of the database.
        return ids and ids - {id for (id,) in self._tenants.select("id")}

    def add_token(self, name: str) -> tuple[str, str]:
        """A new token's ID, and the token, which starts with it and is not kept."""
        id = os.urandom(4).hex()
        token = f"corbie_{id}_{secrets.token_urlsafe(32)}"
        with self._store.transaction():
            tenant = self.named(name).id
            self._tokens.put(hash=_hashed(token), tenant=tenant, id=id, made_ms=now_ms())
        return id, token

    def tokens(self, name: str) -> dict[str, str]:
        """When each token was made, by its ID."""
        rows = self._tokens.select("made_ms", "id", tenant=self.named(name).id)
        return {id: format_time(ms) for ms, id in rows}

    def revoke(self, name: str, id: str) -> None:
        with self._overriding_leases():
            if id not in self.tokens(name):
                raise UnknownName(f"{name} has no such token; see: corbie tenant token ls {name}")
            self._tokens.delete(tenant=self.named(name).id, id=id)

    @contextmanager
    def _overriding_leases(self) -> Iterator[None]:
        """A transaction, after which no server still acts on what it had cached before."""
        with self._store.transaction():
            yield
        time.sleep(LEASE_S)

    def _write_tombstone(self, id: str) -> None:
        folder = self._store.directory / _TOMBSTONES
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            (folder / id).touch()
            sync_directory(folder)
            sync_directory(folder.parent)
        except OSError as error:
            raise StoreError(f"cannot write in {folder}: {error.strerror}") from None

    def _select(self, **where: str) -> list[Tenant]:
        rows = self._tenants.select("name", "body", **where)
        return [msgspec.json.decode(body, type=Tenant) for _, body in rows]


@contextmanager
def open_tenants(directory: Path) -> Iterator[Tenants]:
    with closing(Store(directory)) as store:
        yield Tenants(store)


def clear_removed_tenants(runs: Runs, directory: Path) -> list[str]:
    """Clear their data from a cluster, as this store's server would. Gives their names."""
    if not (isinstance(runs, Storage) and tombstones_in(directory)):
        return []
    with open_tenants(directory) as tenants:
        return [id.partition(".")[0] for id in runs.remove_tenants(tenants.removed())]


def tombstones_in(store: Path) -> set[str]:
    """The IDs of the tenants whose removal was ever begun in the store in this directory."""
    try:
        return {entry.name for entry in entries_in(store / _TOMBSTONES)}
    except OSError as error:
        raise StoreError(f"cannot list {store / _TOMBSTONES}: {error.strerror}") from None


def _hashed(token: str) -> bytes:
    """A token has 256 random bits, so a fast hash with no salt is enough."""
    return hashlib.sha256(token.encode()).digest()


def _encoded(tenant: Tenant) -> str:
    return msgspec.json.encode(tenant).decode()
