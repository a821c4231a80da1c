"""Where a tree's jobs have sent its secrets, as rows of the store."""

from corbie.backends.sqlite.store import Store


class StoredExposures:
    def __init__(self, store: Store, root: str) -> None:
        self._store = store
        self._root = root

    def add(self, secret: str, place: str) -> None:
        with self._store.transaction() as db:
            sql = "INSERT OR IGNORE INTO exposures VALUES (?, ?, ?)"
            db.execute(sql, (self._root, secret, place))

    def places(self, secret: str) -> list[str]:
        sql = "SELECT place FROM exposures WHERE root = ? AND secret = ?"
        return [place for (place,) in self._store.query(sql, self._root, secret)]

    def all(self) -> list[tuple[str, str]]:
        """Each secret's name, with a place."""
        return self._store.query("SELECT secret, place FROM exposures WHERE root = ?", self._root)
