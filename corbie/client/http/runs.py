"""One tenant's runs on a hosting server."""

import base64
import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from urllib.parse import quote as escape

import msgspec
from msgspec.structs import replace

from corbie.backends.runs import PAGE_ENTRIES, Runs
from corbie.blobs.store import checked
from corbie.client.http.blobs import places_of, with_blobs
from corbie.client.http.connection import ServerConnection
from corbie.client.http.uploads import recall, remember, upload_of
from corbie.core.encoding import unpack
from corbie.core.errors import UnknownName, UsageError
from corbie.core.jsontext import quote
from corbie.core.values import Blob, Value
from corbie.definitions.model import Definition
from corbie.engine import starting
from corbie.engine.model import LIVE, Entry, Run, RunStatus, Source, StartRequest, Ticket
from corbie.machines.view import Node, NodeProgress

_WAIT_S = 30  # For one request; well within what a proxy in front allows.
_PAGE_RUNS = 200


class RemoteRuns(Runs):
    """The server checks and drives every run. It is sent files, never a loaded definition."""

    def __init__(self, url: str, token: str) -> None:
        super().__init__()
        self.link = ServerConnection(url, token)
        self.on_close.callback(self.link.close)

    # Starting

    @staticmethod
    def registered(name: str) -> Definition:
        """Stands for a registered machine, in `start` and `run`."""
        return Definition(name, {}, {})

    def register(self, name: str | None, source: Source) -> dict[str, Value]:
        """Register a machine or replace it. By default it has the name in its definition."""
        definition = starting.load_source(source)
        name = definition.machines[definition.top].name if name is None else name
        path = path_of("machine", name)
        return dict(self.link.ask("PUT", path, upload_of(source, definition)))

    def submit(
        self,
        id: str,
        definition: Definition,
        order: StartRequest,
        secrets: dict[str, str],
        *,
        idempotency_key: str | None = None,
    ) -> str:
        body: dict[str, Value] = {"secrets": secrets}
        if order.source:
            body["upload"] = upload_of(order.source, definition)
        elif definition.machines and not order.retry_of:
            raise UsageError("a server checks the files itself, so start the run by its path")
        if order.retry_of:
            path = f"{path_of('run', order.retry_of)}/retry"
            body |= {"keep": order.keep, "redo": order.redo}
        else:
            path = "/runs"
            body |= {name: getattr(order, name) for name in _ORDER_FIELDS}
            body["blobs"] = places_of(order.input)
            body |= (
                {"note": remember(order.source)} if order.source else {"machine": definition.top}
            )
        headers = {"idempotency-key": escape(idempotency_key or id)}
        return str(self.link.ask("POST", path, body, headers=headers)["id"])

    def retry(
        self,
        id: str,
        *,
        machine: Definition | None = None,
        secrets: Mapping[str, str] | None = None,
        keep: Sequence[str] = (),
        redo: Sequence[str] = (),
    ) -> str:
        """A run that this computer uploaded is retried with its files as they are now."""
        if machine:
            raise UsageError("a server checks the files itself, so retry takes no machine here")
        return super().retry(id, secrets=secrets, keep=keep, redo=redo)

    def request_of(self, id: str) -> tuple[Definition, StartRequest]:
        data = self.link.ask("GET", f"{path_of('run', id)}/order")
        order = replace(
            msgspec.convert(data, StartRequest),
            input=with_blobs(data["input"], data["blobs"], "input"),
            source=recall(data["note"]),
        )
        return unpack(base64.b64decode(data["definition"])), order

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
        path = "/runs" if parent is None else f"{path_of('run', parent)}/children"
        wanted = {"status": list(statuses), "label": list(map("=".join, (labels or {}).items()))}
        runs: list[Run] = []
        while size := _PAGE_RUNS if limit is None else min(_PAGE_RUNS, limit - len(runs)):
            page = self.link.ask("GET", path, query={**wanted, "before": before, "limit": size})
            runs += map(_run, page["runs"])
            if not (before := page["next"]):
                break
        return runs

    def record(self, id: str, *, after: int = 0, limit: int = PAGE_ENTRIES) -> list[Entry]:
        query = {"after": after, "limit": min(limit, PAGE_ENTRIES)}
        return [
            replace(
                msgspec.convert(data, Entry),
                fields=with_blobs(data["fields"], data["blobs"], "fields"),
            )
            for data in self.link.ask("GET", f"{path_of('run', id)}/record", query=query)
        ]

    def nodes(self, id: str) -> list[tuple[Node, NodeProgress]]:
        return [
            (msgspec.convert(data, Node), msgspec.convert(data["progress"], NodeProgress))
            for data in self.link.ask("GET", f"{path_of('run', id)}/nodes")
        ]

    def tickets(self, id: str) -> list[Ticket]:
        return msgspec.convert(self.link.ask("GET", f"{path_of('run', id)}/tickets"), list[Ticket])

    def wait(self, id: str, timeout: float | None = None) -> Run:
        until_s = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            seconds = round(min(max(until_s - time.monotonic(), 0), _WAIT_S), 3)
            run = _run(self.link.ask("GET", path_of("run", id), query={"wait": seconds}))
            if not run.is_live or time.monotonic() >= until_s:
                return run
            id = run.id

    # Steering

    def resume(self, id: str | None = None) -> list[str]:
        return [run.id for run in (self.ls(statuses=LIVE)[::-1] if id is None else [self.show(id)])]

    def is_driven(self, id: str) -> bool:
        return True

    def cancel(self, id: str) -> None:
        self.link.ask("POST", f"{path_of('run', id)}/cancel")

    def send(self, id: str, event: str, data: Value = None) -> None:
        body = {"event": event, **self._with_places("data", data)}
        self.link.ask("POST", f"{path_of('run', id)}/send", body)

    def reply(self, id: str, ticket: str, answer: Value = None) -> None:
        body = {"ticket": ticket, **self._with_places("answer", answer)}
        self.link.ask("POST", f"{path_of('run', id)}/reply", body)

    def _with_places(self, name: str, value: Value) -> dict[str, Value]:
        value = starting.plain_data(value, self.put_blob, name)
        return {name: value, "blobs": places_of(value)}

    # Blobs and secrets

    def put_blob(self, chunks: Iterable[bytes], type: str, *, holder: str = "") -> Blob:
        headers = {"content-type": "application/octet-stream"}
        data = self.link.ask("POST", "/blobs", headers=headers, contents=iter(chunks))
        return Blob(data["$blob"], data["size"], type)

    def read_blob(self, blob: Blob) -> Iterator[bytes]:
        return checked(self.link.download(path_of("blob", blob.hash)), blob.hash)

    def set_secret(self, name: str, value: str) -> None:
        starting.checked_secrets({name: value})
        self.link.ask("PUT", path_of("secret", name), {"value": value})

    def secret_names(self) -> list[str]:
        return list(self.link.ask("GET", "/secrets"))

    def remove_secret(self, name: str) -> None:
        self.link.ask("DELETE", path_of("secret", name))


_ORDER_FIELDS = ("input", "values", "allow", "deny", "timeout_ms", "labels")


def path_of(kind: str, name: str) -> str:
    """Where the API has one run, machine, schedule, blob or secret."""
    if not re.fullmatch(r"[^./\ud800-\udfff][^/\ud800-\udfff]*", name):
        raise UnknownName(f"{quote(name)} cannot name a {kind}")
    return f"/{kind}s/{escape(name)}"


def _run(data: Value) -> Run:
    output = with_blobs(data["output"], data["blobs"], "output")
    return replace(msgspec.convert(data, Run), output=output)
