"""Whether a job could start now, found by starting a worker."""

import time
from contextlib import closing

from corbie.jobs import crashes
from corbie.jobs.crashes import Crash
from corbie.jobs.parent.forker import Forker
from corbie.jobs.policy import Policy
from corbie.jobs.protocol import HEADER_BYTES

_PATIENCE_S = 30  # The first start may have to compile the sandbox.
_PAUSE_S = 0.01
_GREETING_BYTES_MAX = 1 << 15


def start_failure(forker: Forker, policy: Policy) -> Crash | None:
    """None if a new worker comes up under `policy`. It blocks until then."""
    until_s = time.monotonic() + _PATIENCE_S
    try:
        child = forker.fork([], policy)
    except OSError as error:
        return crashes.from_start(error)
    with closing(child.connection) as connection:
        try:
            connection.settimeout(_PATIENCE_S)
            if greeting := connection.recv(_GREETING_BYTES_MAX):
                return crashes.read_report(greeting[HEADER_BYTES:])
            while time.monotonic() < until_s:
                if cause := forker.cause_of_death(child):
                    return cause
                time.sleep(_PAUSE_S)
        except TimeoutError:
            pass
        finally:
            forker.kill(child)
    return Crash(f"a worker did not start in {_PATIENCE_S}s")
