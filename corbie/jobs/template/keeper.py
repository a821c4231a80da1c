"""The process above the template. It only waits, so that someone is left to clean up.

Whichever of the two is killed, the other ends every worker and every program. The keeper adopts
what the template leaves, and the template is sent SIGTERM when the keeper dies.

Both report to the parent, over the socket that is their standard input:

    ready                   the template can fork workers
    exited NUMBER CODE      a worker's exit code, negative for a signal; the template is number 0
    failed TEXT             the exception that ended the template
"""

import os
import signal
from collections.abc import Callable

from corbie.platform import processes

_FAILURE_BYTES_MAX = 1000


def main(run_template: Callable[[], None]) -> None:
    """Starts with SIGINT, SIGTERM and SIGCHLD blocked."""
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Drops a Ctrl-C that came before `setsid`.
    try:
        os.chdir("/")
        processes.close_inherited_descriptors()
        processes.adopt_orphans()
        keeper = os.getpid()
        if pid := os.fork():
            _keep(pid)
        else:
            processes.die_with_parent(keeper, signal.SIGTERM)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            run_template()
    except BaseException as error:
        _report(f"failed {type(error).__name__}: {error}")
        os._exit(1)
    os._exit(0)


def _keep(template: int) -> None:
    """Wait until the template dies, or the parent sends SIGTERM."""
    code: int = -signal.SIGTERM
    while signal.sigwait({signal.SIGTERM, signal.SIGCHLD}) == signal.SIGCHLD:
        pid, status = os.waitpid(template, os.WNOHANG)
        if pid:
            code = os.waitstatus_to_exitcode(status)
            break
    _report(f"exited 0 {code}")
    processes.end_children(spared=set())


def _report(text: str) -> None:
    try:
        os.write(0, text.encode(errors="replace")[:_FAILURE_BYTES_MAX])
    except OSError:  # The parent has gone.
        return
