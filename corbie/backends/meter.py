"""What a tenant has used, and the one check of its stored bytes against their quota."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator

from corbie.core.encoding import Stored
from corbie.engine import quotas

BLOBS = "blobs"


class Usage(Stored, frozen=True):
    """`runs`, `jobs`, `time_ms` and `fuel` only grow. The other two are as of now."""

    runs: int = 0
    jobs: int = 0
    time_ms: float = 0
    fuel: float = 0
    stored_bytes: int = 0
    live_runs: int = 0


class StorageMeter(ABC):
    """One tenant's stored bytes. A backend only says how they are counted."""

    @abstractmethod
    def total(self) -> int: ...

    @abstractmethod
    def by_kind(self) -> Counter[str]:
        """The total, split by what a user would call each part. It may be slow."""

    def check(self, bytes_max: int | None, more: int = 0, kind: str = BLOBS) -> None:
        """Raises `QuotaExceeded` unless what is stored fits, with `more` bytes of `kind`."""
        if bytes_max is not None and self.total() + more > bytes_max:
            raise quotas.over_stored(bytes_max, self.by_kind() + Counter({kind: more}))

    def counted(self, chunks: Iterable[bytes], bytes_max: int | None) -> Iterator[bytes]:
        """The chunks of a new blob, for as long as it fits."""
        size = 0
        for chunk in chunks:
            self.check(bytes_max, size := size + len(chunk))
            yield chunk
