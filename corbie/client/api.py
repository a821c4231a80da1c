"""Opens a backend, and loads or tests a machine. `corbie` itself exports what is public."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from corbie.backends.runs import Runs
from corbie.backends.sqlite.driver import Driver
from corbie.backends.sqlite.forgetting import Forgetter
from corbie.backends.sqlite.runs import LocalRuns
from corbie.backends.sqlite.store import Store
from corbie.backends.vault import key_file_in
from corbie.core.errors import UsageError, needing_extra
from corbie.core.jsontext import quote
from corbie.core.limits import WORKERS_MAX_DEFAULT
from corbie.definitions.model import Definition
from corbie.engine import starting
from corbie.engine.model import Run
from corbie.engine.starting import Machine, Options
from corbie.jobs.parent.forker import Forker
from corbie.jobs.policy import Policy
from corbie.permissions.layers import Layer

if TYPE_CHECKING:
    from corbie.client.http.runs import RemoteRuns


def default_store() -> Path:
    """`CORBIE_STORE`, or else the user's data directory."""
    data = os.environ.get("XDG_DATA_HOME", "")
    base = Path(data) if os.path.isabs(data) else Path(os.path.expanduser("~/.local/share"))
    return Path(os.environ.get("CORBIE_STORE") or base / "corbie")


def load(path: str | os.PathLike[str], **options: Unpack[Options]) -> Definition:
    """Read and check a definition or a script once, to start it many times.

    A script takes its `files`, lists and limits here. Raises `InvalidDefinition`.
    """
    return starting.load_source(starting.source_for("load", path, options))


def open_store(
    directory: str | os.PathLike[str] | None = None,
    *,
    drive: bool = True,
    workers: int = WORKERS_MAX_DEFAULT,
    jobs_per_worker: int | None = None,
    without: Sequence[str] = (),
) -> Runs:
    """Runs that survive a crash, in `directory` or the default store, which is made if need be.

    `drive=False` only reads, stores and steers runs, and leaves their jobs to another process.
    `workers` bounds the jobs that run at once. `jobs_per_worker=1` gives each job a new process.
    `without=["landlock"]` lets programs run unconfined on a kernel that lacks Landlock.
    """
    policy = policy_for(workers, jobs_per_worker, without)
    store = Store(Path(directory or default_store()))
    if not drive:
        runs = LocalRuns(store, None)
        runs.on_close.callback(store.close)
        return runs
    return _driven(lambda _: store, policy)


def open_temporary(
    *,
    workers: int = WORKERS_MAX_DEFAULT,
    jobs_per_worker: int | None = None,
    without: Sequence[str] = (),
    keep: int | None = 1000,
) -> Runs:
    """Runs that need no set-up, and that are forgotten when the result is closed.

    Of the runs whose end has been read it remembers at least the latest `keep`, and any while a
    `Blob` of its output is in use. The other options are those of `open_store`.
    """
    if keep is not None and keep < 1:
        raise UsageError("keep must be at least 1, or None to remember every run")
    runs = temporary_under(policy_for(workers, jobs_per_worker, without))
    runs.forgetter = Forgetter(runs.store, keep) if keep else None
    return runs


def open_server(url: str, token: str | None = None) -> "RemoteRuns":
    """A tenant's runs, machines and schedules on a server. The token defaults to `CORBIE_TOKEN`."""
    from corbie.client.http.runs import RemoteRuns

    if not (token := token or os.environ.get("CORBIE_TOKEN")):
        raise UsageError("set CORBIE_TOKEN to the token that `corbie tenant add` printed")
    return RemoteRuns(url, token)


def open_temporal(
    address: str, *, store: str | os.PathLike[str] | None = None, blobs: str | None = None
) -> Runs:
    """Runs on a Temporal cluster. `blobs` is the shared blob store; by default it is in `store`."""
    with needing_extra("temporal"):
        from corbie.backends.temporal.runs import TemporalRuns

    return TemporalRuns(address, store=Path(store or default_store()), blobs=blobs)


def temporary_under(policy: Policy) -> LocalRuns:
    def store_for(forker: Forker) -> Store:
        def directory() -> Path:
            return forker.restored_root() / "store"

        return Store(directory(), durable=False, restore=directory)

    return _driven(store_for, policy)


def test(
    machine: Machine,
    *,
    record: str | os.PathLike[str] | None = None,
    replay: str | os.PathLike[str] | None = None,
    without: Sequence[str] = (),
    **options: Unpack[Options],
) -> Run:
    """Run a definition or a script and keep nothing, as `corbie test` does.

    Each call starts workers anew, and the output's blobs are gone when it returns. For many runs,
    or to read blobs, use `open_temporary`.
    """
    with (
        open_temporary(without=without) as runs,
        testing(runs, machine, options, record=record, replay=replay) as id,
    ):
        for run in runs.watch(id):
            if runs.is_stalled(run):
                break
        return runs.show(id)


@contextmanager
def testing(
    runs: Runs,
    machine: Machine,
    options: Options,
    *,
    record: str | os.PathLike[str] | None = None,
    replay: str | os.PathLike[str] | None = None,
) -> Iterator[str]:
    """As `test`, in a new `open_temporary()`: gives the run's ID, to wait for inside the block."""
    runs = as_temporary(runs)
    if replay:
        from corbie.engine.replay.file import read_recording
        from corbie.engine.replay.recording import Replayer

        is_given = options.get("input") is not None or any(options.values())
        if record or is_given or isinstance(machine, Definition):
            raise UsageError("a replay takes only a file: its input and all else were recorded")
        replayer = Replayer(read_recording(Path(replay), lambda chunks: runs.put_blob(chunks, "")))
        runs.observe(replayer)
        yield (id := runs.submit(*replayer.prepare(os.fspath(machine))))
        replayer.finish(runs.show(id))
    elif record:
        from corbie.engine.replay.recording import Recorder

        runs.observe(recorder := Recorder(Path(record)))
        yield (id := runs.start(machine, **options))
        blobs, secrets = runs.store.blobs(runs.tenant), options.get("secrets", {})
        recorder.save(runs.show(id), *runs.request_of(id), blobs, secrets)
    else:
        yield runs.start(machine, **options)


def as_temporary(runs: Runs) -> LocalRuns:
    if not isinstance(runs, LocalRuns) or runs.store.durable:
        raise UsageError("a test needs the runs that open_temporary gives")
    return runs


def own_paths() -> list[str]:
    """What no job may touch, whichever store it runs from."""
    return [os.path.realpath(default_store()), str(key_file_in(default_store()))]


def policy_for(
    workers: int = WORKERS_MAX_DEFAULT,
    jobs_per_worker: int | None = None,
    without: Sequence[str] = (),
) -> Policy:
    """The policy of a pool that runs the user's own jobs. Raises `UsageError`."""
    if workers < 1 or (jobs_per_worker is not None and jobs_per_worker < 1):
        raise UsageError("workers and jobs per worker must be at least 1")
    waived = {without} if isinstance(without, str) else set(without)
    if unknown := waived - {"landlock"}:
        raise UsageError(f"without: the only choice here is landlock, not {quote(min(unknown))}")
    return Policy(
        workers_max=workers,
        jobs_per_worker=jobs_per_worker,
        allows_unconfined_programs=bool(waived),
    )


def flag_ceiling(name: str, command: str, given: Sequence[str], base: Sequence[str] = ()) -> Layer:
    """The ceiling of a `command` that was `given` these rules with `--ceiling`."""
    import shlex

    flags = "".join(f" --ceiling {shlex.quote(rule)}" for rule in given)
    widen = f"{command}{flags} --ceiling {{entry}}"
    return Layer(kind="ceiling", name=f"the ceiling of {name}", allow=[*base, *given], widen=widen)


def _driven(store_for: Callable[[Forker], Store], policy: Policy) -> LocalRuns:
    with ExitStack() as stack:
        forker = Forker()
        stack.callback(forker.close)
        store = store_for(forker)
        stack.callback(store.close)
        driver = Driver(store, forker, policy_of=lambda _: policy, protected=own_paths())
        stack.callback(driver.close)
        stack.callback(store.stop_waiting)
        runs = LocalRuns(store, driver)
        runs.on_close = stack.pop_all()
    return runs
