"""Plain tables, such as those of tenants and schedules, for code that writes no SQL."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from corbie.backends.sqlite.store import Store


class AtMost(NamedTuple):
    value: int


class Table:
    """Keywords pick the rows whose column has that value, or `AtMost` that.

    Change rows only inside `Store.transaction`. Names of columns must never come from a user.
    """

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = name

    def select(self, *columns: str, **where: object) -> list[Any]:
        """Sorted by the first column."""
        condition, values = _condition(where)
        sql = f"SELECT {', '.join(columns)} FROM {self._name} WHERE {condition} ORDER BY 1"
        return self._store.query(sql, *values)

    def sizes(self, key: str, column: str, **where: object) -> dict[str, int]:
        """The length of each row's `column`, by its `key`."""
        return dict(self.select(key, f"length({column})", **where))

    def put(self, **row: object) -> None:
        """Add a row, in place of any that has the same key."""
        marks = ", ".join("?" * len(row))
        sql = f"INSERT OR REPLACE INTO {self._name} ({', '.join(row)}) VALUES ({marks})"
        self._store.query(sql, *row.values())

    def update(self, changes: Mapping[str, object], **where: object) -> None:
        settings = ", ".join(f"{column} = ?" for column in changes)
        condition, values = _condition(where)
        sql = f"UPDATE {self._name} SET {settings} WHERE {condition}"
        self._store.query(sql, *changes.values(), *values)

    def delete(self, **where: object) -> None:
        condition, values = _condition(where)
        self._store.query(f"DELETE FROM {self._name} WHERE {condition}", *values)


def _condition(where: dict[str, object]) -> tuple[str, list[object]]:
    tests = [f"{name} {'<=' if isinstance(to, AtMost) else '='} ?" for name, to in where.items()]
    values = [to.value if isinstance(to, AtMost) else to for to in where.values()]
    return " AND ".join(tests) or "1", values
