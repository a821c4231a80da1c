"""Keys for a job's emits, by which its machine recognises a repeat when the job runs again."""

from blake3 import blake3

from corbie.core.encoding import pack
from corbie.core.values import Value
from corbie.jobs.protocol import OWN_KEY_PREFIX


class EmitKeys:
    """For one execution of a job."""

    def __init__(self) -> None:
        self._seen: dict[str, int] = {}
        self._position = 0

    def key_for(self, name: str, value: Value, given: str | None) -> tuple[str, int | None]:
        """The key and, unless the script gave one, the emit's position among such emits."""
        if given is not None:
            return OWN_KEY_PREFIX + blake3(pack((name, given))).hexdigest(12), None
        digest = blake3(pack((name, value))).hexdigest(12)
        self._seen[digest] = count = self._seen.get(digest, 0) + 1
        self._position += 1
        return f"{digest}.{count}", self._position
