"""DBOS on SQLite, with the same durability as Corbie's store: every commit is synced."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace


@contextmanager
def launched(directory: Path, *, is_tuned: bool) -> Iterator[SimpleNamespace]:
    """Gives its workflows, which are called directly: that is faster than through a queue."""
    from dbos import DBOS

    path = directory / "dbos.sqlite"
    with closing(sqlite3.connect(path)) as database:
        if is_tuned:  # By itself DBOS keeps SQLite's slower rollback journal.
            database.execute("PRAGMA journal_mode = WAL")
        if database.execute("PRAGMA synchronous").fetchone() != (2,):
            raise RuntimeError("this SQLite does not sync every commit by default")
    DBOS(
        config={
            "name": "benchmarks",
            "system_database_url": f"sqlite:///{path}",
            "application_version": "1",
            "log_level": "ERROR",
            "enable_otlp": False,
        }
    )

    @DBOS.step()
    def double(number: int) -> int:
        return number * 2

    @DBOS.step()
    def increment(number: int) -> int:
        return number + 1

    @DBOS.workflow()
    def one(number: int) -> int:
        return double(number)

    @DBOS.workflow()
    def items(count: int) -> int:
        return sum(double(number) for number in range(count))

    @DBOS.workflow()
    def chain(length: int) -> int:
        number = 0
        for _ in range(length):
            number = increment(number)
        return number

    DBOS.launch()
    try:
        yield SimpleNamespace(one=one, items=items, chain=chain)
    finally:
        DBOS.destroy()
