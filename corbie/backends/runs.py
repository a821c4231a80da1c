"""What one can do with runs, wherever they are kept and whatever drives them."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Self, Unpack

from msgspec.structs import replace

from corbie.core.errors import UsageError
from corbie.core.media import type_of_file
from corbie.core.values import Blob, Value
from corbie.definitions.model import Definition
from corbie.engine import starting
from corbie.engine.errors import is_being_retried
from corbie.engine.model import Collected, Entry, Run, RunStatus, StartRequest, Ticket, new_run_id
from corbie.engine.starting import Machine, Options
from corbie.machines.view import Node, NodeProgress

PAGE_ENTRIES = 1000
_QUIET_S = 0.1


class Runs(ABC):
    """Use it in a `with` block. Wherever a run's ID is asked for, any unique ending will do."""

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
        order = starting.request_for(machine, options)
        secrets = starting.checked_secrets(options.get("secrets"))
        definition = starting.load_source(order.source) if order.source else machine
        assert isinstance(definition, Definition)
        id = new_run_id()
        put = partial(self.put_blob, holder=id)
        input = starting.plain_data(options.get("input"), put, "input")
        if files := options.get("input_files"):
            input = {} if input is None else input
            if not isinstance(input, dict):
                raise UsageError("the input must be a map, for files to be put into it")
            if twice := input.keys() & files.keys():
                raise UsageError(f"{min(twice)} is given both in the input and as a file")
            for name, path in files.items():
                input[name] = put(starting.read_file(path), type_of_file(os.fspath(path)))
        return self.submit(id, definition, replace(order, input=input), secrets)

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
        definition, order = self.retry_request(id, keep, redo)
        if machine is None and order.source:
            machine = starting.load_source(order.source, earlier=definition)
        return self.submit(
            new_run_id(), machine or definition, order, starting.checked_secrets(secrets)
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
        while later := self.retried_as(run.id):  # The latest knows of all the finished jobs.
            if (run := self.show(later)).is_live:
                raise is_being_retried(later)
        definition, order = self.request_of(run.id)
        keep, redo = ([names] if isinstance(names, str) else list(names) for names in (keep, redo))
        origin = order.origin or run.id
        return definition, replace(order, retry_of=run.id, origin=origin, keep=keep, redo=redo)

    def retried_as(self, id: str) -> str | None:
        """The ID of the run's own retry, if it has one and this side has to know."""
        return None

    def _had_failures(self, run: Run) -> bool:
        # A summary of format 1 does not have `handled`.
        return bool(run.handled) or any(node.failed for _, node in self.nodes(run.id))

    @abstractmethod
    def submit(
        self,
        id: str,
        definition: Definition,
        order: StartRequest,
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

    def follow(self, id: str, *, after: int = 0) -> Iterator[Entry]:
        """The record as it grows, until the run ends."""
        is_live = True
        while is_live:
            is_live = self.wait(id, _QUIET_S).is_live
            for entry in self.entries(id, after=after):
                yield entry
                after = entry.number

    # Steering

    @abstractmethod
    def resume(self, id: str | None = None) -> list[str]:
        """Drive one unfinished run, or all; give their IDs. It does not wait for them."""

    @abstractmethod
    def is_driven(self, id: str) -> bool:
        """Whether some process is driving the run, or is about to."""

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
