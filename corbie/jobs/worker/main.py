"""A worker process: it takes one task at a time from its pool."""

import os
import threading

from corbie.core.limits import EXPRESSION_TIMEOUT_MS, WORKER_GROWTH_BYTES_MAX
from corbie.jobs import protocol
from corbie.jobs.model import Computed, Outcome
from corbie.jobs.protocol import Hello, Retire, WorkerConfig
from corbie.jobs.worker import alarm
from corbie.jobs.worker.compute import Loader, compute
from corbie.jobs.worker.connection import PoolConnection
from corbie.jobs.worker.host import JobHost
from corbie.jobs.worker.scratch import scratch_in
from corbie.platform.processes import adopt_orphans
from corbie.platform.resources import peak_resident_bytes
from corbie.sandbox.script import warm

_CRASH_CHARACTERS_MAX = 500


def serve(descriptor: int, directory: str, config: WorkerConfig, load_files: Loader) -> None:
    """Returns only after a crash, which it has reported."""
    pool, jobs, is_private = PoolConnection(descriptor), protocol.JobCodec(), False
    try:
        _set_up(directory, config)
        pool.send(Hello(os.getpid()))
        peak_bytes_max = peak_resident_bytes() + WORKER_GROWTH_BYTES_MAX
        while True:
            task, _ = pool.receive()
            is_private = config.policy.ceiling is not None
            result: Outcome | Computed
            if isinstance(task, list):
                task = jobs.read(task)
                alarm.start(task.timeout_ms / 1000)
                is_private |= bool(task.secrets or task.masked)
                result = JobHost(task, pool, directory, config).run()
            else:
                alarm.start(EXPRESSION_TIMEOUT_MS / 1000)
                result = compute(task, load_files)
            alarm.stop()
            # A thread cannot be killed, so one that has outlived its job goes with the worker.
            if peak_resident_bytes() > peak_bytes_max or threading.active_count() > 1:
                pool.send(Retire())
            pool.send(result)
            del task, result
            warm()
    except BaseException as error:
        pool.write(crash_frame(error, is_private=is_private))


def crash_frame(error: BaseException, *, is_private: bool) -> bytes:
    """With `is_private` the report omits any text that could quote a job's data."""
    import traceback

    text = str(getattr(error, "strerror", None) or "") if is_private else str(error)
    details = ": ".join(filter(None, (type(error).__name__, text[:_CRASH_CHARACTERS_MAX])))
    frames = list(traceback.walk_tb(error.__traceback__))[-protocol.CRASH_STACK_MAX :]
    stack = [f"{frame.f_code.co_filename}:{line}" for frame, line in frames]
    report = "\0".join((details.replace("\0", ""), *stack))
    return protocol.framed(protocol.CRASH_MARK + report.encode(errors="replace"))


def _set_up(directory: str, config: WorkerConfig) -> None:
    adopt_orphans()
    os.mkdir(directory, 0o700)
    if config.policy.confinement:
        from corbie.jobs.worker.confinement import confine

        confine(config.policy, directory, scratch_in(directory), config.protected)
