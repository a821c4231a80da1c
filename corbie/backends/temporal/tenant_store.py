"""Where one tenant's things lie in the shared store. Everything that is read about a run is here.

live/<id>, ended/<id>              a top run's view; two places, so no late write undoes an end
children/<id>                      a child's view
trees/<root>/commission, secrets   what it was started with
trees/<root>/record/<k>/<number>   pages by their first entry, in a folder for each thousand
trees/<root>/parcels/<hash>        large payloads, for which the history has a claim check
trees/<root>/answers/<hash>        a ticket's first answer
trees/<root>/delivered/<hash>      the workflow has been sent that answer
holds/<root>/<hash>                why a blob is kept
wanted/<hash>                      a run took this blob lately, however old it is
blobs/, secrets/, keys/            blobs, stored secrets, idempotency keys
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any, TypeVar

from blake3 import blake3

from corbie.backends.temporal.messages import Publication, RunView
from corbie.backends.vault import Vault
from corbie.blobs.shared import SharedStore, blob_key
from corbie.blobs.store import chunks_of
from corbie.core.encoding import blobs_packed, pack, unpack
from corbie.core.errors import StoreError, UnknownName, UsageError
from corbie.core.jsontext import quote
from corbie.definitions.model import Definition
from corbie.engine.model import Row, Ticket
from corbie.machines.entries import JobStarted
from corbie.machines.messages import Replied

TENANTS = "tenants"
"""The folder that holds each tenant's own, except the owner's."""
HEARTBEATS, STOPPED_WORKERS = "heartbeats", "farewells"
"""Folders beside it, in which workers note that they are running, and that they have stopped."""

_ID = re.compile(r"[0-9]{8}T[0-9]{6}-[0-9a-f]{10}")
_VIEWS = ("ended", "live", "children")
_FOLDER_ENTRIES = 1000
_REQUESTS_AT_ONCE = 16
_A = TypeVar("_A")
_B = TypeVar("_B")


def key_of(text: str) -> str:
    """Any text as one piece of a key."""
    return blake3(text.encode(errors="replace")).hexdigest(16)


def home_of(tenant: str) -> str:
    readable = re.sub("[^a-z0-9]", "_", tenant)[:40]
    return f"{TENANTS}/{readable}-{key_of(tenant)}" if tenant else "own"


def parcels_of(tenant: str, root: str) -> str:
    return f"{home_of(tenant)}/trees/{root}/parcels"


def at_once(action: Callable[[_A], _B], items: list[_A]) -> list[_B]:
    """`map`, for actions that wait on the store."""
    if len(items) < 2:
        return list(map(action, items))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        return list(threads.map(action, items))


class TenantStore:
    def __init__(self, store: SharedStore, vault: Vault, tenant: str) -> None:
        self.store = store
        self.home = home_of(tenant)
        self._vault = vault
        self._tenant = tenant

    def get(self, key: str) -> Any:
        data = self.store.read(f"{self.home}/{key}")
        return None if data is None else unpack(data)

    def put(self, key: str, value: object) -> None:
        self.store.write(f"{self.home}/{key}", pack(value))

    def create(self, key: str, value: object) -> bool:
        return self.store.create(f"{self.home}/{key}", pack(value))

    def claim(self, key: str, id: str) -> str:
        """Store `id` under a key unless the key has one; give the ID that it then has."""
        while not self.create(key, id):
            owner: str | None = self.get(key)
            if owner:  # Or else its run has just been collected, and the key is free again.
                return owner
        return id

    def remove(self, key: str) -> None:
        self.store.remove(f"{self.home}/{key}")

    def names(self, folder: str) -> list[str]:
        return self.store.names(f"{self.home}/{folder}")

    # Runs

    def view(self, id: str) -> RunView:
        """Of the run with this ID, or with this unique ending."""
        if not _ID.fullmatch(id):
            ids = {name for folder in _VIEWS[::-1] for name in self.names(folder)} if id else ()
            if len(found := [name for name in ids if name.endswith(id)]) > 1:
                raise UnknownName(f"several runs end in {quote(id)}; give more of the ID")
            if found:
                return self.view(found[0])
        elif view := self.find(id):
            return view
        raise UnknownName(f"there is no run {quote(id)}")

    def find(self, id: str) -> RunView | None:
        for folder in (*_VIEWS, "ended"):  # It may have ended between the first two looks.
            view: RunView | None = self.get(f"{folder}/{id}")
            if view:
                return view
        return None

    def publish(self, publication: Publication) -> None:
        """The top run's view goes last: all that it counts is there to be read."""
        root, top = publication.root, publication.top
        rows = map(Row._make, publication.rows)
        pages = [list(page) for _, page in groupby(rows, lambda row: _folder_of(root, row.number))]
        at_once(lambda p: self.put(f"{_folder_of(root, p[0].number)}/{p[0].number}", p), pages)
        at_once(lambda view: self.put(f"children/{view.run.id}", view), publication.children)
        if top.run.is_live:
            return self.put(f"live/{root}", top)
        self.remove(f"trees/{root}/secrets")
        self.put(f"ended/{root}", top)
        self.remove(f"live/{root}")

    def rows(self, view: RunView, after: int = 0) -> Iterator[Row]:
        """The record of the view's whole tree, as far as the view knows it."""
        while after < view.entry_count:
            folder, before = _folder_of(view.root, after + 1), after
            firsts = sorted(map(int, self.names(folder)))
            begun = sum(first <= after + 1 for first in firsts)
            for first in firsts[max(begun - 1, 0) :]:
                for row in map(Row._make, self.get(f"{folder}/{first}") or ()):
                    if row.number == after + 1 <= view.entry_count:
                        after = row.number
                        yield row
            if after == before:
                raise UnknownName(f"entry {after + 1} of the record of {view.root} is missing")

    def children(self, view: RunView) -> Iterator[tuple[str, str]]:
        """Every child in the view's tree: its parent's ID and its own."""
        for row in self.rows(view):
            if (
                isinstance(started := row.kind == "job_started" and row.details, JobStarted)
                and started.child
            ):
                yield row.run, started.child

    def remove_tree(self, root: str) -> None:
        self.store.remove_folder(f"{self.home}/trees/{root}")
        self.store.remove_folder(f"{self.home}/holds/{root}")

    # Tickets

    def create_answer(self, root: str, replied: Replied) -> bool:
        """True for a ticket's first answer.

        It is never overwritten: a writer whose request timed out reads it to learn whether it won.
        """
        return self.create(f"trees/{root}/answers/{key_of(replied.ticket)}", replied)

    def undelivered_answer(self, root: str, ticket: str) -> Replied | None:
        if self.get(f"trees/{root}/delivered/{key_of(ticket)}"):
            return None
        answer: Replied | None = self.get(f"trees/{root}/answers/{key_of(ticket)}")
        return answer

    def mark_delivered(self, root: str, ticket: str) -> None:
        self.put(f"trees/{root}/delivered/{key_of(ticket)}", True)

    def unanswered(self, root: str, tickets: list[Ticket]) -> list[Ticket]:
        """Those for which the workflow has not been sent an answer."""
        answered = set(self.names(f"trees/{root}/answers"))
        return [
            ticket
            for ticket in tickets
            if key_of(ticket.value) not in answered or self.undelivered_answer(root, ticket.value)
        ]

    # Blobs

    def put_blob(self, holder: str, chunks: Iterable[bytes]) -> tuple[str, int]:
        blobs = f"{self.home}/blobs"
        return self.store.put_blob(blobs, chunks, lambda digest: self.hold(holder, digest))

    def open_blob(self, digest: str) -> int:
        return self.store.open_blob(f"{self.home}/blobs", digest)

    def read_blob(self, digest: str) -> Iterator[bytes]:
        descriptor = self.open_blob(digest)
        try:
            yield from chunks_of(descriptor, os.fstat(descriptor).st_size)
        finally:
            os.close(descriptor)

    def hold(self, holder: str, digest: str) -> None:
        if _ID.fullmatch(holder):
            self.put(f"holds/{holder}/{digest}", None)

    def hold_stored(self, root: str, digest: str) -> None:
        """Hold an existing blob. `wanted` is for a collection that has already read the holds."""
        self.hold(root, digest)
        self.put(f"wanted/{digest}", None)

    def hold_all(self, root: str, value: object) -> None:
        """Keep the blobs in a value from outside, which must be this tenant's, for a tree."""
        for blob in {(blob.hash, blob.size): blob for blob in blobs_packed(pack(value))}.values():
            key = blob_key(f"{self.home}/blobs", blob.hash)
            self.hold_stored(root, blob.hash)
            if (found := self.store.stat(key)) is None:
                raise UnknownName(f"there is no blob {blob.hash}")
            if found.size != blob.size:
                raise UsageError(f"the blob {blob.hash} does not have {blob.size} bytes")

    def definition(self, digest: str) -> Definition:
        definition: Definition = unpack(b"".join(self.read_blob(digest)))
        return definition

    # Secrets

    def check_key(self) -> None:
        """Raises `StoreError` unless this computer's key opens the stored secrets, if any."""
        for key in self.names("secrets")[:1]:
            try:
                self._open_secret(key)
            except StoreError as error:
                raise StoreError(f"cannot open the secrets that are stored: {error}") from None

    def set_run_secrets(self, root: str, secrets: dict[str, str]) -> None:
        self.put(f"trees/{root}/secrets", self._vault.seal(secrets, f"{root}@{self._tenant}"))

    def run_secrets(self, root: str) -> dict[str, str]:
        """Raises if they are missing, so that stored secrets of the same names are not used."""
        if not (sealed := self.get(f"trees/{root}/secrets")):
            raise StoreError(f"the secrets of the run {root} are missing from the shared store")
        return self._vault.open(sealed, f"{root}@{self._tenant}")

    def set_secret(self, name: str, value: str) -> None:
        self.check_key()
        sealed = self._vault.seal({name: value}, f"@{self._tenant}")
        self.put(f"secrets/{key_of(name)}", [name, sealed])

    def secret(self, name: str) -> str | None:
        return self._open_secret(key_of(name)).get(name)

    def _open_secret(self, key: str) -> dict[str, str]:
        found = self.get(f"secrets/{key}")
        return self._vault.open(found[1], f"@{self._tenant}") if found else {}

    def secret_names(self) -> list[str]:
        stored = at_once(lambda key: self.get(f"secrets/{key}"), self.names("secrets"))
        return sorted(name for name, _ in filter(None, stored))

    def remove_secret(self, name: str) -> None:
        if not self.get(key := f"secrets/{key_of(name)}"):
            raise UnknownName(f"there is no stored secret {name}")
        self.remove(key)


def check_id(id: str) -> None:
    if not _ID.fullmatch(id):
        raise UsageError(f"{quote(id)} does not have the form of a run's ID")


def _folder_of(root: str, number: int) -> str:
    return f"trees/{root}/record/{(number - 1) // _FOLDER_ENTRIES}"
