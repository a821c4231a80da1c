"""The hosting server: throughput, fairness, runs that wait, and a long life."""

import multiprocessing
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import psutil

from benchmarks import dbos_peer
from benchmarks.model import Bound, Lead, Measure, Ratio, Row, Sample, Side, timed
from benchmarks.running import doubled_sum
from benchmarks.server import CLIENTS, UNTHROTTLED, Client, Server, serving
from benchmarks.usage import memory_mb, total, tree

_NOISY_SCRIPTS = {
    "spin": "for (;;) {}",
    "allocate": "const held = []; for (;;) held.push(new Uint8Array(2 ** 20).fill(1))",
    "flood": "for (;;) { emit('more', 'x'.repeat(200)); log('x'.repeat(200)) }",
}
_NOISY_JOB_MS = 1000
_NOISY_PER_S = 400  # Twice the default quota on requests.
_NOISY_LEAD_S = 6  # Time to use up the burst that the quota allows.
_NOISY_REQUESTS_MAX = 120 * _NOISY_PER_S
_QUIET_PAUSE_S = 1 / 150  # Within that quota.
_SETTLE_S = 1
_IDLE_S_PER_RUN = 5 / 10_000
_WAITING_CHART = """statechart: approval
initial: asked
states:
  asked: { ticket: answer, timers: { late: 1h }, on: { answer: over, late: over } }
  over: { end: done }
"""


def _corbie_runs(directory: Path) -> Iterator[Measure]:
    with serving(directory) as server:
        tenant = server.tenant("busy", UNTHROTTLED)

        def measure(count: int) -> Sample:
            seconds, answer = timed(lambda: tenant.in_parallel(Client.double, range(count)))
            return Sample(count / seconds, answer)

        yield measure


def _dbos_runs(threads: int, directory: Path, *, is_tuned: bool = True) -> Iterator[Measure]:
    with (
        dbos_peer.launched(directory, is_tuned=is_tuned) as workflows,
        ThreadPoolExecutor(threads) as pool,
    ):

        def measure(count: int) -> Sample:
            seconds, answer = timed(lambda: sum(pool.map(workflows.one, range(count))))
            return Sample(count / seconds, answer)

        yield measure


@contextmanager
def _noise(server: Server) -> Iterator[dict[str, float]]:
    """A tenant with default quotas that asks for more than they allow, from its own process."""

    tenant, names = server.tenant("noisy"), list(_NOISY_SCRIPTS)
    refusals = multiprocessing.Value("q")

    def start(client: Client, number: int) -> int:
        body = {"machine": names[number % len(names)]}
        seconds, (status, _) = timed(lambda: client.send("POST", "/runs", body))
        if status == 429:
            with refusals.get_lock():
                refusals.value += 1
        time.sleep(max(CLIENTS / _NOISY_PER_S - seconds, 0))
        return 1

    with tenant.another() as client:
        for name, source in _NOISY_SCRIPTS.items():
            client.register(f"{name}.js", source, script={"timeout_ms": _NOISY_JOB_MS})
    process = multiprocessing.get_context("fork").Process(
        target=tenant.in_parallel, args=(start, range(_NOISY_REQUESTS_MAX))
    )
    process.start()
    details: dict[str, float] = {}
    try:
        time.sleep(_NOISY_LEAD_S)
        yield details
        if not process.is_alive():
            raise RuntimeError("the noisy tenant stopped early")
    finally:
        process.kill()
        process.join()
    usage = server.usage("noisy")
    if not usage["jobs"]:
        raise RuntimeError("the noisy tenant ran no job")
    details["noisy runs started"] = usage["runs"]
    details["noisy requests refused"] = refusals.get_obj().value
    details["noisy jobs ended"] = usage["jobs"]


def _quiet_tenant(directory: Path, *, is_alone: bool) -> Iterator[Measure]:
    def measure(count: int) -> Sample:
        with serving(directory) as server, server.tenant("quiet").another() as quiet:
            quiet.double(0)
            quiet.close()  # It connects anew, however long the noise takes to begin.
            times_ms, answer = [], 0
            with nullcontext({}) if is_alone else _noise(server) as details:
                for number in range(count):
                    seconds, output = timed(partial(quiet.double, number))
                    times_ms.append(seconds * 1000)
                    answer += output
                    time.sleep(max(_QUIET_PAUSE_S - seconds, 0))
        p99 = statistics.quantiles(times_ms, n=100, method="inclusive")[98]
        return Sample(p99, answer, {"median ms": statistics.median(times_ms), **details})

    yield measure


def _cpu_s(pid: int) -> float:
    return total(tree(pid), lambda process: sum(process.cpu_times()[:4]))


def _waiting(directory: Path) -> Iterator[Measure]:
    def start(client: Client, _: int) -> int:
        client.ask("POST", "/runs", {"machine": "approval"})
        return 1

    def count_waiting(client: Client) -> int:
        count, query = 0, ""
        while True:
            page = client.ask("GET", f"/runs?status=waiting&limit=200{query}")
            count, query = count + len(page["runs"]), f"&before={page['next']}"
            if not page["next"]:
                return count

    def measure(count: int) -> Sample:
        with serving(directory) as server:
            tenant = server.tenant("patient", UNTHROTTLED)
            with tenant.another() as client:
                client.register("approval.yaml", _WAITING_CHART)
            tenant.in_parallel(start, range(count))
            time.sleep(_SETTLE_S)
            before_s = _cpu_s(server.pid)
            seconds, _ = timed(lambda: time.sleep(max(count * _IDLE_S_PER_RUN, _SETTLE_S)))
            percent = (_cpu_s(server.pid) - before_s) / seconds * 100
            details = {"MB": memory_mb(tree(server.pid))}
            with tenant.another() as client:
                return Sample(percent, count_waiting(client), details)

    yield measure


def _soak(directory: Path) -> Iterator[Measure]:
    def measure(count: int) -> Sample:
        with serving(directory) as server:
            tenant, answer, marks = server.tenant("busy", UNTHROTTLED), 0, []
            for numbers in (range(count // 5), range(count // 5, count)):
                answer += tenant.in_parallel(Client.double, numbers)
                time.sleep(_SETTLE_S)
                processes = tree(server.pid)
                marks.append((memory_mb(processes), total(processes, psutil.Process.num_fds)))
        (early_mb, early_files), (late_mb, late_files) = marks
        details = {
            "MB after a fifth": early_mb,
            "MB at the end": late_mb,
            "open files after a fifth": early_files,
            "open files gained": late_files - early_files,
        }
        return Sample((late_mb / early_mb - 1) * 100, answer, details)

    yield measure


ROWS = [
    Row(
        name="server",
        title="One-job durable runs over HTTP",
        unit="runs/s",
        counts="runs",
        size=2000,
        quick_size=80,
        sides=[
            Side("Corbie", _corbie_runs),
            Side("DBOS", partial(_dbos_runs, 1), ("dbos",), share=0.25),
            Side(f"DBOS, {CLIENTS} threads", partial(_dbos_runs, CLIENTS), ("dbos",), share=0.25),
            Side("DBOS untuned", partial(_dbos_runs, 1, is_tuned=False), ("dbos",), share=0.1),
        ],
        targets=[Lead("DBOS", 2), Lead(f"DBOS, {CLIENTS} threads", 2), Lead("DBOS untuned", 2)],
        rounds=3,
        expect=doubled_sum,
    ),
    Row(
        name="neighbour",
        title="A quiet tenant's p99",
        unit="ms",
        counts="runs",
        size=400,
        quick_size=20,
        sides=[
            Side("beside a noisy one", partial(_quiet_tenant, is_alone=False)),
            Side("alone", partial(_quiet_tenant, is_alone=True)),
        ],
        targets=[Ratio("beside a noisy one", "alone", 3, or_under=50)],
        rounds=3,
        expect=doubled_sum,
    ),
    Row(
        name="waiting",
        title="The server's CPU while runs wait",
        unit="% of a core",
        counts="runs",
        size=10_000,
        quick_size=50,
        sides=[Side("Corbie", _waiting)],
        targets=[Bound(1)],
        rounds=1,
        expect=lambda count: count,
    ),
    Row(
        name="soak",
        title="Growth of the server's memory",
        unit="%",
        counts="runs",
        size=100_000,
        quick_size=200,
        sides=[Side("Corbie", _soak)],
        targets=[Bound(10), Bound(10, detail="open files gained")],
        rounds=1,
        expect=doubled_sum,
        is_long=True,
    ),
]
