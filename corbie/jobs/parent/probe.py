"""Whether workers can be confined on this kernel, and whether one can start now."""

import time
from contextlib import closing
from itertools import compress

from corbie.jobs.parent import crashes
from corbie.jobs.parent.crashes import Crash
from corbie.jobs.parent.forker import Forker
from corbie.jobs.policy import CONFINEMENTS, Policy
from corbie.jobs.protocol import HEADER_BYTES
from corbie.platform import landlock, seccomp

_START_TIMEOUT_S = 30  # The first start may have to compile the sandbox.
_POLL_S = 0.01
_GREETING_BYTES_MAX = 1 << 15


def available_confinement() -> list[str]:
    """Those of `CONFINEMENTS` that this kernel supports."""
    offered = (landlock.version() >= landlock.COMPLETE_VERSION, seccomp.is_supported(), True)
    return list(compress(CONFINEMENTS, offered))


def start_failure(forker: Forker, policy: Policy) -> Crash | None:
    """None if a new worker comes up under `policy`. It blocks until then."""
    until_s = time.monotonic() + _START_TIMEOUT_S
    try:
        child = forker.fork([], policy)
    except OSError as error:
        return crashes.from_start(error)
    with closing(child.connection) as connection:
        try:
            connection.settimeout(_START_TIMEOUT_S)
            if greeting := connection.recv(_GREETING_BYTES_MAX):
                return crashes.read_report(greeting[HEADER_BYTES:])
            while time.monotonic() < until_s:
                if cause := forker.cause_of_death(child):
                    return cause
                time.sleep(_POLL_S)
        except TimeoutError:
            pass
        finally:
            forker.kill(child)
    return Crash(f"a worker did not start in {_START_TIMEOUT_S}s")
