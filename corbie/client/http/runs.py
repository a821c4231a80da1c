"""One tenant's runs, registered machines and schedules on a hosting server."""

import base64
import math
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Generic, Literal, NoReturn, TypeVar, Unpack
from urllib.parse import quote as escape

import msgspec
from msgspec.structs import replace

from corbie.backends.runs import PAGE_ENTRIES, Runs
from corbie.blobs.store import checked
from corbie.client.http.blobs import places_of, with_blobs
from corbie.client.http.connection import ServerConnection
from corbie.client.http.forms import Registered, Schedule, Settings, check_name
from corbie.client.http.uploads import recall, remember, upload_of
from corbie.core.encoding import unpack
from corbie.core.errors import UnknownName, UsageError
from corbie.core.jsontext import quote
from corbie.core.values import Blob, Value
from corbie.definitions.model import Definition
from corbie.engine import starting
from corbie.engine.model import LIVE, Entry, Run, RunStatus, StartRequest, Ticket, new_run_id
from corbie.engine.starting import Options
from corbie.machines.view import Node, NodeProgress

_WAIT_S = 30  # The longest long poll: well within the timeout of a reverse proxy.
_PAGE_RUNS = 200
_Item = TypeVar("_Item")


class RemoteRuns(Runs):
    """The server checks and drives every run. It is sent files, never a loaded definition."""

    _takes_definitions = False

    def __init__(self, url: str, token: str) -> None:
        super().__init__()
        self._server = ServerConnection(url, token)
        self.on_close.callback(self._server.close)
        self.machines = RemoteMachines(self, self._server)
        self.schedules = RemoteSchedules(self, self._server)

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
        source = request.source
        body: dict[str, Value] = {
            "secrets": secrets,
            "upload": source and upload_of(source, definition),
        }
        if request.retry_of:
            path = f"{_path('run', request.retry_of)}/retry"
            body |= {"keep": request.keep, "redo": request.redo}
        elif source:
            path = "/runs"
            body |= _settings(request) | {
                "blobs": places_of(request.input),
                "note": remember(source),
            }
        else:
            raise UsageError("a server checks the files itself, so start the run by its path")
        return _post_run(self._server, path, body, idempotency_key or id)

    def request_of(self, id: str) -> tuple[Definition, StartRequest]:
        data = self._server.ask("GET", f"{_path('run', id)}/order")
        request = replace(
            msgspec.convert(data, StartRequest),
            input=with_blobs(data["input"], data["blobs"], "input"),
            source=recall(data["note"]),
        )
        return unpack(base64.b64decode(data["definition"])), request

    # Reading

    def show(self, id: str) -> Run:
        return self.wait(id, 0)

    def ls(
        self,
        *,
        statuses: Sequence[RunStatus] = (),
        labels: Mapping[str, str] | None = None,
        parent: str | None = None,
        before: str | None = None,
        limit: int | None = None,
    ) -> list[Run]:
        path = "/runs" if parent is None else f"{_path('run', parent)}/children"
        wanted = {"status": list(statuses), "label": list(map("=".join, (labels or {}).items()))}
        runs: list[Run] = []
        while size := _PAGE_RUNS if limit is None else min(_PAGE_RUNS, limit - len(runs)):
            page = self._server.ask("GET", path, query={**wanted, "before": before, "limit": size})
            runs += map(_run, page["runs"])
            if not (before := page["next"]):
                break
        return runs

    def record(self, id: str, *, after: int = 0, limit: int = PAGE_ENTRIES) -> list[Entry]:
        path, entries = f"{_path('run', id)}/record", list[Entry]()
        while size := min(limit - len(entries), PAGE_ENTRIES):
            page = self._server.ask("GET", path, query={"after": after, "limit": size})
            entries += map(_entry, page)
            if len(page) < size:
                break
            after = entries[-1].number
        return entries

    def nodes(self, id: str) -> list[tuple[Node, NodeProgress]]:
        return [
            (msgspec.convert(data, Node), msgspec.convert(data["progress"], NodeProgress))
            for data in self._server.ask("GET", f"{_path('run', id)}/nodes")
        ]

    def tickets(self, id: str) -> list[Ticket]:
        return msgspec.convert(self._server.ask("GET", f"{_path('run', id)}/tickets"), list[Ticket])

    def wait(self, id: str, timeout: float | None = None) -> Run:
        until_s = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            seconds = round(min(max(until_s - time.monotonic(), 0), _WAIT_S), 3)
            run = _run(self._server.ask("GET", _path("run", id), query={"wait": seconds}))
            if not run.is_live or time.monotonic() >= until_s:
                return run
            id = run.id

    # Steering

    def resume(self, id: str | None = None) -> list[str]:
        return [run.id for run in (self.ls(statuses=LIVE)[::-1] if id is None else [self.show(id)])]

    def is_driven(self, id: str) -> bool:
        return bool(self.show(id))  # A server drives all its runs, if it knows this one.

    def cancel(self, id: str) -> None:
        self._server.ask("POST", f"{_path('run', id)}/cancel")

    def send(self, id: str, event: str, data: Value = None) -> None:
        body = {"event": event, **self._with_places("data", data)}
        self._server.ask("POST", f"{_path('run', id)}/send", body)

    def reply(self, id: str, ticket: str, answer: Value = None) -> None:
        body = {"ticket": ticket, **self._with_places("answer", answer)}
        self._server.ask("POST", f"{_path('run', id)}/reply", body)

    def _with_places(self, name: str, value: Value) -> dict[str, Value]:
        value = starting.plain_data(value, self.put_blob, name)
        return {name: value, "blobs": places_of(value)}

    # Blobs and secrets

    def put_blob(self, chunks: Iterable[bytes], type: str, *, holder: str = "") -> Blob:
        headers = {"content-type": "application/octet-stream"}
        data = self._server.ask("POST", "/blobs", headers=headers, contents=iter(chunks))
        return Blob(data["$blob"], data["size"], type)

    def read_blob(self, blob: Blob) -> Iterator[bytes]:
        return checked(self._server.download(_path("blob", blob.hash)), blob.hash)

    def set_secret(self, name: str, value: str) -> None:
        starting.checked_secrets({name: value})
        self._server.ask("PUT", _path("secret", name), {"value": value})

    def secret_names(self) -> list[str]:
        return list(self._server.ask("GET", "/secrets"))

    def remove_secret(self, name: str) -> None:
        self._server.ask("DELETE", _path("secret", name))


class _Collection(Generic[_Item]):
    """Named things of one kind on a server."""

    _kind: str
    _type: type[_Item]

    def __init__(self, runs: Runs, server: ServerConnection) -> None:
        self._runs, self._server = runs, server

    def ls(self) -> list[_Item]:
        """All of them, by name."""
        listed = self._server.ask("GET", f"/{self._kind}s")
        return [msgspec.convert(data, self._type) for data in listed]

    def show(self, name: str) -> _Item:
        return self._ask("GET", name)

    def remove(self, name: str) -> None:
        """Runs that it has started go on."""
        self._server.ask("DELETE", self._path("DELETE", name))

    def _ask(self, method: str, name: str, body: Value = None) -> _Item:
        return msgspec.convert(self._server.ask(method, self._path(method, name), body), self._type)

    def _path(self, method: str, name: str) -> str:
        check_name(self._kind, name, UsageError if method == "PUT" else UnknownName)
        return f"/{self._kind}s/{name}"


class RemoteMachines(_Collection[Registered]):
    """A tenant's registered machines."""

    _kind, _type = "machine", Registered

    def put(
        self, path: str | os.PathLike[str], name: str | None = None, **options: Unpack[Options]
    ) -> Registered:
        """Register or replace a machine, by default under its own name. Options are `load`'s."""
        source = starting.source_for("put", path, options)
        definition = starting.load_source(source)
        name = definition.machines[definition.top].name if name is None else name
        return self._ask("PUT", name, upload_of(source, definition))

    def start(self, name: str, **options: Unpack[Options]) -> str:
        """Start a run of a registered machine, and give its ID."""
        check_name("machine", name, UnknownName)
        request = starting.request_for(None, options)
        body = {"machine": name, "secrets": starting.checked_secrets(options.get("secrets"))}
        request = starting.with_input(request, options, self._runs.put_blob)
        body |= _settings(request) | {"blobs": places_of(request.input)}
        return _post_run(self._server, "/runs", body, new_run_id())


class RemoteSchedules(_Collection[Schedule]):
    """A tenant's schedules."""

    _kind, _type = "schedule", Schedule

    def put(
        self,
        name: str,
        cron: str,
        *,
        machine: str | None = None,
        zone: str = "UTC",
        overlap: Literal["skip", "allow"] = "skip",
        missed: Literal["once", "skip"] = "once",
        **options: Unpack[Options],
    ) -> Schedule:
        """Add or replace a schedule. `machine` is a registered one; by default it is `name`."""

        def refuse(*_: object) -> NoReturn:
            raise UsageError("a schedule keeps no blob and no secret; give it a plain input")

        request = starting.with_input(starting.request_for(None, options), options, refuse)
        if options.get("secrets") or places_of(request.input):
            refuse()
        when = {"cron": cron, "zone": zone, "overlap": overlap, "missed": missed}
        return self._ask("PUT", name, {"machine": machine or name, **when, **_settings(request)})


def _settings(request: StartRequest) -> dict[str, Value]:
    return {name: getattr(request, name) for name in Settings.__struct_fields__}


def _post_run(server: ServerConnection, path: str, body: Value, key: str) -> str:
    return str(server.ask("POST", path, body, headers={"idempotency-key": escape(key)})["id"])


def _path(kind: str, name: str) -> str:
    """Where the API has one run, blob or secret."""
    if not re.fullmatch(r"[^./\ud800-\udfff][^/\ud800-\udfff]*", name):
        raise UnknownName(f"{quote(name)} cannot name a {kind}")
    return f"/{kind}s/{escape(name)}"


def _entry(data: Value) -> Entry:
    fields = with_blobs(data["fields"], data["blobs"], "fields")
    return replace(msgspec.convert(data, Entry), fields=fields)


def _run(data: Value) -> Run:
    output = with_blobs(data["output"], data["blobs"], "output")
    return replace(msgspec.convert(data, Run), output=output)
