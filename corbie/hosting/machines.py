"""Registered machines, and a cache of the definitions that were last used."""

import threading
from typing import Any

import msgspec
from blake3 import blake3
from cachetools import LRUCache

from corbie.backends.sqlite.store import Store
from corbie.client.http.forms import Registered
from corbie.core.encoding import pack, unpack
from corbie.core.errors import UnknownName
from corbie.core.limits import KIB, MIB
from corbie.definitions.model import Definition
from corbie.engine.model import format_time, now_ms
from corbie.hosting.tenants import Tenant
from corbie.server.errors import Rejected

_CACHE_BYTES = 32 * MIB
_CACHED_BYTES_MIN = 16 * KIB


class Definitions:
    """By tenant as well as by hash, so that no tenant can time what another has uploaded."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cache: LRUCache[tuple[str, str], tuple[Definition, int]] = LRUCache(
            _CACHE_BYTES, getsizeof=lambda held: held[1]
        )

    def get(self, tenant: str, digest: str) -> Definition | None:
        with self._lock:
            held = self._cache.get((tenant, digest))
        return held[0] if held else None

    def put(self, tenant: str, digest: str, definition: Definition, size: int) -> None:
        if size <= _CACHE_BYTES:
            with self._lock:
                self._cache[tenant, digest] = definition, max(size, _CACHED_BYTES_MIN)


class Machines:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.cache = Definitions()

    def put(self, tenant: Tenant, name: str, definition: Definition) -> Registered:
        top, packed = definition.machines[definition.top], pack(definition)
        registered = Registered(
            name=name,
            version=blake3(packed).hexdigest(16),
            type=type(top).__name__.lower(),
            description=top.description,
            input=top.input,
            size=len(packed),
            updated=format_time(now_ms()),
        )
        with self._store.transaction() as db:
            count, size = db.execute(
                "SELECT count(*), total(length(body)) FROM machines WHERE tenant = ? AND name != ?",
                (tenant.id, name),
            ).fetchone()
            tenant.quotas.check("machines", count + 1)
            tenant.quotas.check("machine_bytes", size + len(packed))
            summary = msgspec.json.encode(registered).decode()
            row = tenant.id, name, registered.version, summary, packed
            db.execute("INSERT OR REPLACE INTO machines VALUES (?, ?, ?, ?, ?)", row)
        return registered

    def all(self, tenant: str) -> list[Registered]:
        sql = "SELECT summary FROM machines WHERE tenant = ? ORDER BY name"
        return [_registered(summary) for (summary,) in self._store.query(sql, tenant)]

    def named(self, tenant: str, name: str) -> Registered:
        return _registered(self._row("summary", tenant, name)[0])

    def definition(self, tenant: str, name: str) -> Definition:
        if not (definition := self.cache.get(tenant, self._row("version", tenant, name)[0])):
            version, packed = self._row("version, body", tenant, name)
            definition = unpack(packed)
            self.cache.put(tenant, version, definition, len(packed))
        return definition

    def remove(self, tenant: str, name: str) -> None:
        with self._store.transaction() as db:
            self._row("1", tenant, name)
            sql = "SELECT name FROM schedules WHERE tenant = ? AND machine = ?"
            if row := db.execute(sql, (tenant, name)).fetchone():
                raise Rejected(
                    409, "conflict", f"remove the schedule {row[0]} first: it runs {name}"
                )
            db.execute("DELETE FROM machines WHERE tenant = ? AND name = ?", (tenant, name))

    def _row(self, columns: str, tenant: str, name: str) -> Any:
        sql = f"SELECT {columns} FROM machines WHERE tenant = ? AND name = ?"
        if not (rows := self._store.query(sql, tenant, name)):
            raise UnknownName(f"there is no registered machine {name}")
        return rows[0]


def _registered(summary: str) -> Registered:
    return msgspec.json.decode(summary, type=Registered)
