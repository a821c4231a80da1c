"""A worker process: it takes one task at a time from its pool."""

import os
import resource

from corbie.core.limits import EXPRESSION_TIMEOUT_MS, KIB, WORKER_GROWTH_BYTES_MAX
from corbie.jobs import crashes
from corbie.jobs.deadline import Alarm
from corbie.jobs.model import Computed, Outcome
from corbie.jobs.protocol import HEADER_BYTES, Hello, Job, Retire, WorkerConfig
from corbie.jobs.scratch import scratch_in
from corbie.jobs.worker.compute import Loader, compute
from corbie.jobs.worker.connection import PoolConnection
from corbie.jobs.worker.host import JobHost
from corbie.platform.processes import adopt_orphans
from corbie.sandbox.script import warm


def serve(descriptor: int, directory: str, order: WorkerConfig, load_files: Loader) -> None:
    """Returns only after a crash, which it has reported."""
    line, script, is_private = PoolConnection(descriptor), None, False
    try:
        _set_up(directory, order)
        line.send(Hello(os.getpid()))
        peak_bytes_max = _peak_bytes() + WORKER_GROWTH_BYTES_MAX
        while True:
            task, _ = line.receive()
            is_private = order.policy.ceiling is not None
            result: Outcome | Computed
            if isinstance(task, Job):
                Alarm.start(task.timeout_ms / 1000)
                is_private |= bool(task.secrets or task.masked)
                script = task.script or script
                assert script is not None
                result = JobHost(task, script, line, directory, order).run()
            else:
                Alarm.start(EXPRESSION_TIMEOUT_MS / 1000)
                result = compute(task, load_files)
            Alarm.stop()
            if _peak_bytes() > peak_bytes_max:
                line.send(Retire())
            line.send(result)
            del task, result
            warm()
    except BaseException as error:
        line.write(crash_frame(error, is_private=is_private))


def crash_frame(error: BaseException, *, is_private: bool) -> bytes:
    report = crashes.write_report(error, is_private=is_private)
    return len(report).to_bytes(HEADER_BYTES) + report


def _set_up(directory: str, order: WorkerConfig) -> None:
    adopt_orphans()
    os.mkdir(directory, 0o700)
    if order.policy.walls:
        from corbie.jobs.worker.confinement import confine

        confine(order.policy, directory, scratch_in(directory), order.protected)


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * KIB
