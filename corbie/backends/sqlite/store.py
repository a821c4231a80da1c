"""The store: a directory with a SQLite database, each tenant's blobs, and a key."""

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from corbie.blobs.store import BlobStore, sync_directory
from corbie.core.directories import entries_in
from corbie.core.encoding import unpack
from corbie.core.errors import StoreError, UsageError
from corbie.definitions.model import Definition
from corbie.engine.model import now_ms
from corbie.platform.disks import network_type_of

FORMAT_VERSION = 2
CLOSED = "these runs have been closed; open them again"

_APPLICATION_ID = int.from_bytes(b"Corb")
_VACUUM_PAGES = 4096
_BUSY_S_MAX = 60  # How long to wait for another process to end its transaction.
_BUSY_SLICE_S = 0.4  # SQLite ignores Ctrl-C while it waits, so it waits only this long at once.


class Store:
    """Safe to use from any thread, and beside other processes.

    Without `durable` the database is a temporary one, and only blobs go in `directory`. A cleaner
    of /tmp may remove that, so `restore` is asked for a safe directory before each use.

    With `parallel_reads`, a query outside a transaction takes a connection from a pool, so that it
    neither waits for a commit nor delays one.
    """

    def __init__(
        self,
        directory: Path,
        *,
        durable: bool = True,
        restore: Callable[[], Path] | None = None,
        parallel_reads: bool = False,
    ) -> None:
        self._parallel_reads = parallel_reads
        self._idle_readers: list[sqlite3.Connection] = []
        self._writing_thread: int | None = None
        self._restore = restore
        self.directory = Path(os.path.realpath(directory))
        self.durable = durable
        self._lock = threading.RLock()
        self._pid: int | None = os.getpid()
        self._busy_s_max = _BUSY_S_MAX
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._refuse_network_disk()
            with self._exclusive_open():
                self._db = self._connect()
                self._prepare()
        except (OSError, sqlite3.Error) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise StoreError(f"cannot open the store in {directory}: {cause}") from None

    def check_open(self) -> None:
        if self._pid != os.getpid():
            raise UsageError("runs do not survive a fork; open them again" if self._pid else CLOSED)

    def query(self, sql: str, *parameters: object) -> list[Any]:
        self.check_open()
        is_writing = self._writing_thread == threading.get_ident()
        try:
            if self._parallel_reads and not is_writing:
                return self._read_in_parallel(sql, parameters)
            with self._lock:
                return self._db.execute(sql, parameters).fetchall()
        except sqlite3.DatabaseError as error:
            verb = "write" if is_writing else "read"
            raise StoreError(f"cannot {verb} the store in {self.directory}: {error}") from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All of it is on the disk when the block ends, or none of it."""
        self.check_open()
        with self._lock:
            try:
                with self._db:
                    self._begin()
                    self._writing_thread = threading.get_ident()
                    yield self._db
            except sqlite3.DatabaseError as error:
                raise StoreError(f"cannot write the store in {self.directory}: {error}") from error
            finally:
                self._writing_thread = None

    def blobs(self, tenant: str) -> BlobStore:
        self.check_open()
        if self._restore:
            try:
                self.directory = self._restore()
            except OSError as error:
                raise StoreError(
                    f"cannot keep blobs in {error.filename}: {error.strerror}"
                ) from None
        return BlobStore(self.directory / "blobs" / f"@{tenant}", durable=self.durable)

    def tenants_with_blobs(self) -> list[str]:
        try:
            folders = entries_in(self.directory / "blobs")
        except OSError as error:
            cause = error.strerror
            raise StoreError(f"cannot list the blobs in {self.directory}: {cause}") from None
        return [folder.name[1:] for folder in folders if folder.name.startswith("@")]

    def hold(self, tenant: str, holder: str, digest: str, size: int) -> None:
        """Inside a transaction: keep a blob for as long as `holder` is kept."""
        self._db.execute(
            "INSERT INTO holds VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT (tenant, hash, holder) DO UPDATE SET at_ms = excluded.at_ms",
            (tenant, digest, holder, size, now_ms()),
        )

    def stop_waiting(self) -> None:
        """From now on a write fails, rather than wait long for another process."""
        self._busy_s_max = 0

    def close(self) -> None:
        with self._lock:
            self._pid = None
            for db in (*self._idle_readers, self._db):
                db.close()

    def give_back_space(self) -> None:
        """Return free pages to the disk, a few at a time so that others can write."""
        self.check_open()
        try:
            for _ in range(0, self.query("PRAGMA freelist_count")[0][0], _VACUUM_PAGES):
                with self._lock:  # Through `execute`, this pragma would free a single page.
                    self._db.executescript(f"PRAGMA incremental_vacuum({_VACUUM_PAGES})")
            with self._lock:
                self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.OperationalError as error:
            if not _is_busy(error):  # The next collection does the rest.
                raise StoreError(f"cannot write the store in {self.directory}: {error}") from error

    def _read_in_parallel(self, sql: str, parameters: tuple[object, ...]) -> list[Any]:
        try:
            db = self._idle_readers.pop()
        except IndexError:
            db = self._connect()
        try:
            return db.execute(sql, parameters).fetchall()
        finally:
            self._idle_readers.append(db)

    def _refuse_network_disk(self) -> None:
        if self.durable and (type := network_type_of(self.directory)):
            raise StoreError(
                f"the store in {self.directory} is on a network disk ({type}), where SQLite can"
                " lose data; name a local directory with --store or CORBIE_STORE"
            )

    def _begin(self) -> None:
        began_s = time.monotonic()
        while True:
            try:
                self._db.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                if not _is_busy(error) or time.monotonic() - began_s > self._busy_s_max:
                    raise

    @contextmanager
    def _exclusive_open(self) -> Iterator[None]:
        """SQLite does not wait for another process while it switches a new database to WAL."""
        descriptor = os.open(self.directory, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def _connect(self) -> sqlite3.Connection:
        path = self.directory / "corbie.db"
        if self.durable and not path.exists():
            path.touch(mode=0o600)
            sync_directory(self.directory.parent)
        return sqlite3.connect(
            path if self.durable else "",  # SQLite's name for a file that is gone when closed.
            timeout=_BUSY_SLICE_S,
            isolation_level=None,
            check_same_thread=False,
        )

    def _prepare(self) -> None:
        application, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != _APPLICATION_ID:
            raise StoreError(f"{self.directory}/corbie.db is not a Corbie store")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"the store in {self.directory} has format {version}, and this Corbie reads up to"
                f" {FORMAT_VERSION}; upgrade Corbie"
            )
        if not tables:
            self._db.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;")
        if version < FORMAT_VERSION:
            self._migrate(version)
        self._db.executescript(
            "PRAGMA journal_mode = WAL;"  # A copy made by a backup tool may have lost it.
            " PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA cache_size = -16384;"
            " PRAGMA journal_size_limit = 16777216; PRAGMA temp_store = MEMORY;"
        )
        if not self.durable:
            self._db.executescript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;")

    def _migrate(self, version: int) -> None:
        """Bring the database from `version` to today's, in one transaction. A new one has 0."""
        folder = Path(__file__).with_name("migrations")
        steps = (folder / f"{number}.sql" for number in range(version + 1, FORMAT_VERSION + 1))
        self._db.execute(f"PRAGMA busy_timeout = {_BUSY_S_MAX * 1000}")
        self._db.executescript(
            f"""BEGIN IMMEDIATE; {"".join(step.read_text("utf-8") for step in steps)}
            PRAGMA application_id = {_APPLICATION_ID};
            PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"""
        )
        self._db.execute(f"PRAGMA busy_timeout = {_BUSY_SLICE_S * 1000:.0f}")


def _is_busy(error: sqlite3.OperationalError) -> bool:
    return error.sqlite_errorname.startswith("SQLITE_BUSY")


@lru_cache(maxsize=64)
def stored_definition(store: Store, digest: str) -> Definition:
    ((body,),) = store.query("SELECT body FROM definitions WHERE hash = ?", digest)
    definition: Definition = unpack(body)
    return definition


@contextmanager
def savepoint(db: sqlite3.Connection) -> Iterator[None]:
    """Inside a transaction: an exception undoes the block and leaves the rest."""
    db.execute("SAVEPOINT part")
    try:
        yield
    except BaseException:
        if db.in_transaction:  # A full disk may have ended the whole transaction.
            db.execute("ROLLBACK TO part")
        raise
    finally:
        if db.in_transaction:
            db.execute("RELEASE part")
