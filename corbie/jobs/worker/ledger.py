"""A worker's access to the places where a run's secrets have gone, which its pool keeps."""

from collections.abc import Collection

from corbie.jobs import protocol
from corbie.jobs.worker.connection import PoolConnection

_KEYS_MAX = 4096

# Places are only ever added, so what one job has learned holds for the run's next job here.
_known: dict[tuple[str, str], set[str]] = {}


class RunLedger:
    """Implements `corbie.plugin.secrets.exposures.Ledger`."""

    def __init__(self, run: str, pool: PoolConnection) -> None:
        self._run = run
        self._pool = pool

    def add(self, secret: str, place: str) -> None:
        if place not in self.known(secret):
            self._pool.ask(protocol.AddExposure(secret, place))
            self._cache(secret, [place])

    def places(self, secret: str) -> list[str]:
        places: list[str] = self._pool.ask(protocol.ListExposures(secret))[0]
        self._cache(secret, places)
        return places

    def known(self, secret: str) -> Collection[str]:
        return _known.get((self._run, secret), ())

    def _cache(self, secret: str, places: list[str]) -> None:
        if len(_known) == _KEYS_MAX:
            _known.clear()
        _known.setdefault((self._run, secret), set()).update(places)
