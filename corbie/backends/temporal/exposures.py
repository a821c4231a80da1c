"""Where a tree's jobs have sent its secrets, as objects in the shared store."""

from corbie.backends.temporal.tenant_store import TenantStore, at_once, key_of


class SharedExposures:
    def __init__(self, store: TenantStore, root: str) -> None:
        self._store = store
        self._folder = f"trees/{root}/exposures"

    def add(self, secret: str, place: str) -> None:
        self._store.put(f"{self._folder}/{key_of(secret)}/{key_of(place)}", [secret, place])

    def places(self, secret: str) -> list[str]:
        return [place for _, place in self._read(f"{self._folder}/{key_of(secret)}")]

    def all(self) -> list[tuple[str, str]]:
        """Each secret's name, with a place."""
        return self._read(self._folder)

    def _read(self, folder: str) -> list[tuple[str, str]]:
        keys = [f"{folder}/{name}" for name in self._store.names(folder)]
        return [(secret, place) for secret, place in filter(None, at_once(self._store.get, keys))]


def exposures_in(used: list[str]) -> list[tuple[str, str]]:
    """Format 1 has where secrets went only as the permissions used."""
    parts = (
        entry.removeprefix("secret:").partition("@")
        for entry in used
        if entry.startswith("secret:")
    )
    return [(secret, place) for secret, _, place in parts]
