"""Starts a confined program, drains it, and ends all that it started."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Iterator

from corbie.core.limits import KIB, MIB, WHOLE_BYTES_MAX
from corbie.core.units import format_duration
from corbie.platform.processes import (
    Tether,
    end_children,
    exit_descriptor,
    group_exists,
    has_exited,
)
from corbie.platform.resources import children_of
from corbie.plugin.api import BadInput, Context, Timeout
from corbie_plugins.exec._confining import Confinement

_PIPE_BYTES = 64 * KIB
_LINGER_SECONDS = 0.25  # How long to read on from what an ended program left in the background.
_POLL_SECONDS = 0.01  # How often to look for a program's end if it has no `exit_descriptor`.


class Program:
    """A running program. Unless `output` is read to its end, `close` kills its whole tree."""

    def __init__(
        self,
        job: Context,
        executable: str,
        arguments: list[str],
        variables: dict[str, str],
        directory: int,
        confinement: Confinement,
    ) -> None:
        self._unrelated_children = job.shared(_end_all_with_job)
        self._job = job
        self._confinement = confinement
        self._earlier = children_of(os.getpid())
        job.unsynced.add_program(confinement.reach.writable, time.time_ns())
        if job.provenance:
            words = [*arguments, *variables.values()]
            job.provenance.starts_program(os.path.realpath(executable), confinement.reach, words)
        self._tether = Tether()

        def prepare() -> None:
            self._tether.attach()
            os.fchdir(directory)
            confinement.enforce()

        try:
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
        except BaseException:
            self._tether.close()
            self._report_end()
            raise
        confinement.started()
        self._is_finished = False
        self.err = bytearray()

    def output(self, feed: Iterator[bytes], seconds: float) -> Iterator[bytes]:
        """Feed the program, collect `err`, and give its standard output until it ends."""
        process, attempts = self._process, self._confinement.attempts
        assert process.stdin and process.stdout and process.stderr
        stdin, out, err = process.stdin.fileno(), process.stdout.fileno(), process.stderr.fileno()
        os.set_blocking(stdin, False)
        ended = exit_descriptor(process.pid)
        awaited = {out, err, ended}
        poll = select.poll()
        poll.register(stdin, select.POLLOUT)
        for descriptor in (*awaited, attempts.listener if attempts else -1):
            if descriptor >= 0:
                poll.register(descriptor, select.POLLIN)
        deadline = time.monotonic() + seconds
        unsent: memoryview | None = memoryview(b"")
        try:
            while awaited:
                left = deadline - time.monotonic()
                wait = max(left if ended >= 0 else min(left, _POLL_SECONDS), 0)
                for ready, events in poll.poll(wait * 1000):
                    if ready == stdin:
                        if (unsent := _send(stdin, unsent, feed)) is None:
                            poll.unregister(stdin)
                            process.stdin.close()
                    elif attempts and ready == attempts.listener and events & select.POLLIN:
                        attempts.refuse_next()
                    elif ready not in (out, err):
                        poll.unregister(ready)
                    elif not (chunk := os.read(ready, _PIPE_BYTES)):
                        poll.unregister(ready)
                        awaited.remove(ready)
                    elif ready == out:
                        yield chunk
                    else:
                        self._keep_error(chunk)
                if ended in awaited and has_exited(process.pid):
                    awaited.remove(ended)
                    deadline = time.monotonic() + _LINGER_SECONDS
                elif left <= 0:
                    if ended in awaited:
                        raise Timeout(
                            f"the program did not end in {format_duration(seconds * 1000)}"
                        )
                    break
        finally:
            if ended >= 0:
                os.close(ended)
        self._is_finished = True
        self._close_process()

    def close(self) -> int:
        """The program's status, which is -1 if a signal ended it."""
        if not self._is_finished:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._close_process()
        return max(self._process.returncode, -1)

    def _close_process(self) -> None:
        with self._process:
            pass
        if not self._is_finished:
            end_children(self._earlier)
        has_group = group_exists(self._process.pid)
        if has_group:
            self._job.on_close(self._tether.close)
        else:
            self._tether.close()
        self._report_end(has_group=has_group)

    def _report_end(self, *, has_group: bool = False) -> None:
        if provenance := self._job.provenance:
            has_left = has_group or bool(children_of(os.getpid()) - self._unrelated_children)
            provenance.program_ended(has_left_processes=has_left)

    def _keep_error(self, chunk: bytes) -> None:
        if len(self.err) + len(chunk) > WHOLE_BYTES_MAX:
            raise BadInput(f"the program wrote over {WHOLE_BYTES_MAX // MIB} MiB of errors")
        self._job.borrow(len(chunk))
        self.err += chunk


def _end_all_with_job(job: Context) -> set[int]:
    """Gives the worker's children that are not the job's."""
    unrelated_children = children_of(os.getpid())

    def end_all() -> None:
        end_children(unrelated_children)
        if job.provenance:
            job.provenance.program_ended(has_left_processes=False)

    job.on_close(end_all)
    return unrelated_children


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
