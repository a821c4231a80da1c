"""Registered machines, and a cache of the definitions that were last used."""

import threading
from typing import Any

import msgspec
from blake3 import blake3
from cachetools import LRUCache

from corbie.backends.sqlite.store import Store
from corbie.backends.sqlite.tables import Table
from corbie.client.http.forms import Registered
from corbie.core.encoding import pack, unpack
from corbie.core.errors import CorbieError, InvalidDefinition, Problem, UnknownName
from corbie.core.limits import KIB, MIB
from corbie.definitions.model import Definition
from corbie.engine.model import format_time, now_ms
from corbie.hosting.tenants import Tenant
from corbie.jobs.model import Computed

_CACHE_BYTES = 32 * MIB
_CACHED_BYTES_MIN = 16 * KIB


class InUse(CorbieError):
    """A machine cannot be removed while a schedule runs it."""


class DefinitionCache:
    """Keyed by tenant as well as hash, or a fast answer would reveal what another has uploaded."""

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
        self.cache = DefinitionCache()
        self._table = Table(store, "machines")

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
        summary = msgspec.json.encode(registered).decode()
        with self._store.transaction():
            sizes = self._table.sizes("name", "body", tenant=tenant.id) | {name: len(packed)}
            tenant.quotas.check("machines", len(sizes))
            tenant.quotas.check("machine_bytes", sum(sizes.values()))
            self._table.put(
                tenant=tenant.id,
                name=name,
                version=registered.version,
                summary=summary,
                body=packed,
            )
        return registered

    def all(self, tenant: str) -> list[Registered]:
        rows = self._table.select("name", "summary", tenant=tenant)
        return [_registered(summary) for _, summary in rows]

    def named(self, tenant: str, name: str) -> Registered:
        return _registered(self._row(tenant, name, "summary")[0])

    def definition(self, tenant: str, name: str) -> Definition:
        if not (definition := self.cache.get(tenant, self._row(tenant, name, "version")[0])):
            version, packed = self._row(tenant, name, "version", "body")
            definition = unpack(packed)
            self.cache.put(tenant, version, definition, len(packed))
        return definition

    def remove(self, tenant: str, name: str) -> None:
        with self._store.transaction():
            self._row(tenant, name, "name")
            if rows := Table(self._store, "schedules").select("name", tenant=tenant, machine=name):
                raise InUse(f"remove the schedule {rows[0][0]} first: it runs {name}")
            self._table.delete(tenant=tenant, name=name)

    def _row(self, tenant: str, name: str, *columns: str) -> Any:
        if not (rows := self._table.select(*columns, tenant=tenant, name=name)):
            raise UnknownName(f"there is no registered machine {name}")
        return rows[0]


def loaded_definition(main: str, answer: Computed) -> Definition:
    """From a worker's answer to `LoadFiles`. Raises `InvalidDefinition`."""
    if answer.error:
        raise InvalidDefinition([Problem(main, 0, "", f"it could not be checked: {answer.error}")])
    if not isinstance(result := unpack(answer.values[0]), Definition):
        raise InvalidDefinition(result)
    return result


def _registered(summary: str) -> Registered:
    return msgspec.json.decode(summary, type=Registered)
