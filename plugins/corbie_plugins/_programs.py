"""Starts a confined program, drains it, and ends all that it started."""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator

from corbie.base.limits import KIB, MIB, WHOLE_BYTES_MAX
from corbie.base.processes import children_of, end_children
from corbie.base.units import format_duration
from corbie.permissions import landlock, seccomp
from corbie.permissions.layers import is_hosted
from corbie.permissions.reach import reachable_paths
from corbie.plugin.api import BadInput, Context, NotPermitted, Timeout

_PIPE_BYTES = 64 * KIB
_LINGER_SECONDS = 0.25  # How long to read on from what an ended program left in the background.


@contextlib.contextmanager
def confinement(job: Context, executable: str) -> Iterator[Callable[[], None]]:
    """What a child calls before it becomes the program, to give up all that the job lacks."""
    hosted = is_hosted(job.layers)
    if hosted and not (landlock.version() >= landlock.COMPLETE_VERSION and seccomp.is_supported()):
        raise NotPermitted("programs cannot run here: this kernel cannot confine them")
    if not landlock.version():
        yield lambda: None
        return
    has_network = not hosted and job.guard.allows_every_host()
    calls = seccomp.Filter(has_network=has_network) if seccomp.is_supported() else None
    grants = reachable_paths(job.layers, job.scratch(), job.protected, job.guard.path_scopes())
    with contextlib.closing(landlock.Ruleset()) as paths:
        for path, rights in grants:
            paths.allow(path, rights)
        if os.path.isfile(executable):
            paths.allow(executable, landlock.READ & ~landlock.LIST)

        def confine() -> None:
            paths.enforce()
            if calls:
                calls.drop_capabilities(keep_file_access=not hosted)
                calls.enforce()

        yield confine


class Program:
    """A running program. Unless `output` is read to its end, `close` kills its whole tree."""

    def __init__(
        self,
        job: Context,
        executable: str,
        arguments: list[str],
        variables: dict[str, str],
        prepare: Callable[[], None],
    ) -> None:
        job.shared(_end_all_with_job)
        self._job = job
        self._earlier = children_of(os.getpid())
        self._process = subprocess.Popen(
            arguments,
            executable=executable,
            env=variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
            preexec_fn=prepare,
        )
        self._is_finished = False
        self.err = bytearray()

    def output(self, feed: Iterator[bytes], seconds: float) -> Iterator[bytes]:
        """Feed the program, collect `err`, and give its standard output until it ends."""
        process = self._process
        assert process.stdin and process.stdout and process.stderr
        stdin, out, err = process.stdin.fileno(), process.stdout.fileno(), process.stderr.fileno()
        os.set_blocking(stdin, False)
        ended = os.pidfd_open(process.pid)
        awaited = {out, err, ended}
        poll = select.poll()
        poll.register(stdin, select.POLLOUT)
        for descriptor in awaited:
            poll.register(descriptor, select.POLLIN)
        deadline = time.monotonic() + seconds
        unsent: memoryview | None = memoryview(b"")
        try:
            while awaited:
                left = deadline - time.monotonic()
                for ready, _ in poll.poll(max(left, 0) * 1000):
                    if ready == stdin:
                        if (unsent := _send(stdin, unsent, feed)) is None:
                            poll.unregister(stdin)
                            process.stdin.close()
                    elif ready == ended or not (chunk := os.read(ready, _PIPE_BYTES)):
                        poll.unregister(ready)
                        awaited.remove(ready)
                        if ready == ended:
                            deadline, left = time.monotonic() + _LINGER_SECONDS, _LINGER_SECONDS
                    elif ready == out:
                        yield chunk
                    else:
                        self._keep_error(chunk)
                if left <= 0:
                    if ended in awaited:
                        raise Timeout(
                            f"the program did not end in {format_duration(seconds * 1000)}"
                        )
                    break
        finally:
            os.close(ended)
        self._is_finished = True

    def close(self) -> int:
        """The program's status, which is -1 if a signal ended it."""
        with self._process:
            if not self._is_finished:
                os.killpg(self._process.pid, signal.SIGKILL)
        if not self._is_finished:
            end_children(self._earlier)
        return max(self._process.returncode, -1)

    def _keep_error(self, chunk: bytes) -> None:
        if len(self.err) + len(chunk) > WHOLE_BYTES_MAX:
            raise BadInput(f"the program wrote over {WHOLE_BYTES_MAX // MIB} MiB of errors")
        self._job.borrow(len(chunk))
        self.err += chunk


def _end_all_with_job(job: Context) -> None:
    strangers = children_of(os.getpid())
    job.on_close(lambda: end_children(strangers))


def _send(stdin: int, unsent: memoryview | None, feed: Iterator[bytes]) -> memoryview | None:
    """Write what the pipe will take. Gives what is left of the chunk, or None after the last."""
    if not unsent:
        if (chunk := next(feed, None)) is None:
            return None
        unsent = memoryview(chunk)
    try:
        return unsent[os.write(stdin, unsent[:_PIPE_BYTES]) :]
    except BlockingIOError:
        return unsent
    except BrokenPipeError:
        return None
