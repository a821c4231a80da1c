"""A worker's access to the places where a run's secrets have gone, which its pool keeps."""

from collections.abc import Callable, Collection

from corbie.jobs import wire

_KEYS_MAX = 4096

# Places are only ever added, so what one job has learned holds for the run's next job here.
_known: dict[tuple[str, str], set[str]] = {}


class RunLedger:
    """Implements `corbie.plugin.exposures.Ledger`. `ask` sends a request and gives its reply."""

    def __init__(self, run: str, ask: Callable[[wire.Report], wire.Reply]) -> None:
        self._run = run
        self._ask = ask

    def add(self, secret: str, place: str) -> None:
        if place not in self.known(secret):
            self._ask(wire.Exposing(secret, place))
            self._keep(secret, [place])

    def places(self, secret: str) -> list[str]:
        places = self._ask(wire.PlacesWanted(secret)).places
        self._keep(secret, places)
        return places

    def known(self, secret: str) -> Collection[str]:
        return _known.get((self._run, secret), ())

    def _keep(self, secret: str, places: list[str]) -> None:
        if len(_known) == _KEYS_MAX:
            _known.clear()
        _known.setdefault((self._run, secret), set()).update(places)
