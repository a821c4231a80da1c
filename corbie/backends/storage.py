"""The storage interface: all that a host of many tenants needs of SQLite or of Temporal."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Self

from corbie.backends.meter import StorageMeter, Usage
from corbie.backends.runs import Runs
from corbie.core.values import Value
from corbie.engine import starting
from corbie.engine.model import Collected
from corbie.jobs.policy import Policy

OWN_TENANT = ""  # Whoever uses the store directly.


class Storage(Runs):
    """One tenant's runs where they are stored, as opposed to through a server.

    A tenant is given by its ID. All but `for_tenant` and `watching` may block.
    """

    meter: StorageMeter
    reports_ends = False
    """Whether `watching` does anything. If not, whoever waits has to poll."""

    def __init__(self, tenant: str, policy_of: Callable[[str], Policy] | None) -> None:
        super().__init__()
        self.tenant = tenant
        self.policy_of = policy_of or (lambda _: Policy())

    @property
    def policy(self) -> Policy:
        return self.policy_of(self.tenant)

    @abstractmethod
    def run_with_key(self, idempotency_key: str) -> str | None: ...

    @abstractmethod
    def blob_size(self, hash: str) -> int:
        """Raises `UnknownName`."""

    @abstractmethod
    def usage(self) -> Usage: ...

    def watching(self, run: str, on_end: Callable[[], None]) -> AbstractContextManager[None]:
        """In the block, another thread may call `on_end` to say that the run has ended."""
        return nullcontext()

    def _event_data(self, value: Value, root: str, place: str) -> Value:
        """The data of an event or an answer as it is stored, with its bytes made into blobs."""
        self.meter.check(self.policy.stored_bytes_max)
        return starting.plain_data(value, partial(self.put_blob, holder=root), place)

    # Across tenants

    @abstractmethod
    def for_tenant(self, tenant: str) -> Self:
        """Another tenant's runs, over the same connection. They need no closing."""

    @abstractmethod
    def job_counts(self) -> tuple[int, int]:
        """How many jobs are running, and how many are queued."""

    @abstractmethod
    def faults(self) -> dict[str, Exception]:
        """Why each stuck run cannot go on, by its ID. Call it regularly, from one thread."""

    @abstractmethod
    def collect_tenants(self, tenants: Iterable[str]) -> Collected:
        """Remove what has expired, of these tenants at least."""

    @abstractmethod
    def remove_tenants(self, tenants: set[str]) -> list[str]:
        """End these tenants' runs and remove their data; give those that had any."""

    def drain(self, seconds: float) -> None:
        """Start no more jobs in this process, and wait a while for those that are running."""
