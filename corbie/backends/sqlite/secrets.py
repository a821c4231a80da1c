"""The secrets that a store keeps for all of a tenant's runs."""

from corbie.backends.sqlite.store import Store
from corbie.backends.vault import Vault, key_file_in
from corbie.core.errors import UnknownName


class StoredSecrets:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.vault = Vault(key_file_in(store.directory) if store.durable else None)

    def get(self, tenant: str, name: str) -> str | None:
        sql = "SELECT sealed FROM secrets WHERE tenant = ? AND name = ?"
        rows = self._store.query(sql, tenant, name)
        return self.vault.open(rows[0][0], f"@{tenant}").get(name) if rows else None

    def set(self, tenant: str, name: str, value: str) -> None:
        sealed = self.vault.seal({name: value}, f"@{tenant}")
        with self._store.transaction() as db:
            db.execute("INSERT OR REPLACE INTO secrets VALUES (?, ?, ?)", (tenant, name, sealed))

    def names(self, tenant: str) -> list[str]:
        sql = "SELECT name FROM secrets WHERE tenant = ? ORDER BY name"
        return [name for (name,) in self._store.query(sql, tenant)]

    def remove(self, tenant: str, name: str) -> None:
        with self._store.transaction() as db:
            sql = "DELETE FROM secrets WHERE tenant = ? AND name = ?"
            if not db.execute(sql, (tenant, name)).rowcount:
                raise UnknownName(f"there is no stored secret {name}")
