"""What one can do with runs, wherever they are kept and whatever drives them."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Self, Unpack

from msgspec.structs import replace

from corbie.core.errors import UsageError
from corbie.core.values import Blob, Value
from corbie.definitions.model import Definition
from corbie.engine import starting
from corbie.engine.errors import is_being_retried
from corbie.engine.model import Collected, Entry, Run, RunStatus, StartRequest, Ticket, new_run_id
from corbie.engine.starting import Machine, Options
from corbie.machines.view import Node, NodeProgress

PAGE_ENTRIES = 1000
_WATCH_S = 0.1


class Runs(ABC):
    """Use it in a `with` block. Wherever a run's ID is asked for, any unique ending will do."""

    _takes_definitions = True

    def __init__(self) -> None:
        self.on_close = ExitStack()
        self._pid = os.getpid()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop driving. A stored run that is unfinished can be resumed later."""
        if self._pid == os.getpid():  # A fork must not take away what its parent is using.
            self.on_close.close()

    # Starting

    def start(self, machine: Machine, **options: Unpack[Options]) -> str:
        """Start a run and give its ID. Raises `InvalidDefinition` or `UsageError`."""
        request = starting.request_for(machine, options)
        secrets = starting.checked_secrets(options.get("secrets"))
        definition = starting.load_source(request.source) if request.source else machine
        assert isinstance(definition, Definition)
        id = new_run_id()
        request = starting.with_input(request, options, partial(self.put_blob, holder=id))
        return self.submit(id, definition, request, secrets)

    def run(self, machine: Machine, **options: Unpack[Options]) -> Run:
        """Start a run and wait for its end. A run that fails is a result, not an exception."""
        return self.wait(self.start(machine, **options))

    def retry(
        self,
        id: str,
        *,
        machine: Definition | None = None,
        secrets: Mapping[str, str] | None = None,
        keep: Sequence[str] = (),
        redo: Sequence[str] = (),
    ) -> str:
        """Run a run again, less the jobs that it finished; give the new ID.

        It reads the files as they are now, unless `machine` is given. Secrets that were passed to
        the old run were erased when it ended, so pass them again. It raises `UsageError` rather
        than repeat finished jobs that used a permission, unless their stage is named in `keep`,
        to count them as done, or in `redo`, to run them again.
        """
        if machine and not self._takes_definitions:
            raise UsageError("a server checks the files itself, so retry takes no machine here")
        definition, request = self.retry_request(id, keep, redo)
        if machine is None and request.source:
            machine = starting.load_source(request.source, earlier=definition)
        return self.submit(
            new_run_id(), machine or definition, request, starting.checked_secrets(secrets)
        )

    def retry_request(
        self, id: str, keep: Sequence[str], redo: Sequence[str]
    ) -> tuple[Definition, StartRequest]:
        """What a retry of the run starts with. Raises `UsageError` if it cannot be retried."""
        run = self.show(id)
        if run.parent or run.is_live or (run.status == "done" and not self._had_failures(run)):
            why = f"a child of {run.parent}" if run.parent else run.status
            raise UsageError(
                f"only a top run that was cancelled, or in which something failed, can be retried,"
                f" and {run.id} is {why}"
            )
        while later := self.retried_as(run.id):  # Only the latest retry has all finished jobs.
            if (run := self.show(later)).is_live:
                raise is_being_retried(later)
        definition, request = self.request_of(run.id)
        keep, redo = ([names] if isinstance(names, str) else list(names) for names in (keep, redo))
        origin = request.origin or run.id
        return definition, replace(request, retry_of=run.id, origin=origin, keep=keep, redo=redo)

    def retried_as(self, id: str) -> str | None:
        """The ID of the run's own retry, if it has one. A server's client leaves this to it."""
        return None

    def _had_failures(self, run: Run) -> bool:
        # A summary of format 1 does not have `handled`.
        return bool(run.handled) or any(node.failed for _, node in self.nodes(run.id))

    @abstractmethod
    def submit(
        self,
        id: str,
        definition: Definition,
        request: StartRequest,
        secrets: dict[str, str],
        *,
        idempotency_key: str | None = None,
    ) -> str:
        """Start a run from parts that are already checked; give the ID that it has.

        If a run that is still kept was given the same key, that one's ID is the result.
        """

    @abstractmethod
    def request_of(self, id: str) -> tuple[Definition, StartRequest]:
        """What the top run above `id` was started with."""

    # Reading

    @abstractmethod
    def show(self, id: str) -> Run:
        """The run as it is now. Raises `UnknownName`."""

    @abstractmethod
    def ls(
        self,
        *,
        statuses: Sequence[RunStatus] = (),
        labels: Mapping[str, str] | None = None,
        parent: str | None = None,
        before: str | None = None,
        limit: int | None = None,
    ) -> list[Run]:
        """Top runs or the children of `parent`, newest first, without `output` and `used`."""

    @abstractmethod
    def record(self, id: str, *, after: int = 0, limit: int = PAGE_ENTRIES) -> list[Entry]:
        """A page of the record. A top run's includes the entries of all the runs below it.

        A negative `after` counts back from the end.
        """

    @abstractmethod
    def nodes(self, id: str) -> list[tuple[Node, NodeProgress]]:
        """The run's stages, states or tools, and how far each has come."""

    @abstractmethod
    def tickets(self, id: str) -> list[Ticket]:
        """The open tickets of the run and of those below it."""

    @abstractmethod
    def wait(self, id: str, timeout: float | None = None) -> Run:
        """The run once it has ended, or as it is after `timeout` seconds."""

    def entries(self, id: str, *, after: int = 0) -> Iterator[Entry]:
        """The record so far."""
        while page := self.record(id, after=after):
            yield from page
            after = page[-1].number

    def watch(self, id: str) -> Iterator[Run]:
        """The run, about ten times a second while it is live, and once more when it has ended."""
        while (run := self.wait(id, _WATCH_S)).is_live:
            yield run
        yield run

    def follow(self, id: str, *, after: int = 0) -> Iterator[Entry]:
        """The record as it grows, until the run ends."""
        for _ in self.watch(id):
            for entry in self.entries(id, after=after):
                yield entry
                after = entry.number

    def is_stalled(self, run: Run) -> bool:
        """Whether the run is in a temporary store, and only `send` or `reply` can move it on."""
        return False

    # Steering

    @abstractmethod
    def resume(self, id: str | None = None) -> list[str]:
        """Drive one unfinished run, or all; give their IDs. It does not wait for them."""

    @abstractmethod
    def is_driven(self, id: str) -> bool:
        """Whether some process is driving the run, or is about to."""

    def why_stuck(self, id: str) -> str | None:
        """Why a live run would not go on even with a driver of this version, if that is known."""
        return None

    @abstractmethod
    def cancel(self, id: str) -> None:
        """Cancel the run and everything below it. A run that has ended stays as it is."""

    @abstractmethod
    def send(self, id: str, event: str, data: Value = None) -> None:
        """Send an event to a statechart."""

    @abstractmethod
    def reply(self, id: str, ticket: str, answer: Value = None) -> None:
        """Answer an open ticket, given its value. Raises `UnknownName` the second time."""

    def collect(self) -> Collected:
        """Free the space of expired runs and of unneeded blobs."""
        raise UsageError("a server collects by itself")

    # Blobs and secrets

    @abstractmethod
    def put_blob(self, chunks: Iterable[bytes], type: str, *, holder: str = "") -> Blob:
        """Store contents, for use in an input. Unless a run takes it, it is kept for a day."""

    @abstractmethod
    def read_blob(self, blob: Blob) -> Iterator[bytes]:
        """The contents of a blob in an output or a record, checked against its hash."""

    @abstractmethod
    def set_secret(self, name: str, value: str) -> None: ...

    @abstractmethod
    def secret_names(self) -> list[str]: ...

    @abstractmethod
    def remove_secret(self, name: str) -> None: ...
