"""Confines a program to the files and the network that its job may use."""

import contextlib
import os
import socket

from corbie.permissions.layers import is_hosted, rules_of
from corbie.permissions.reach import UNCONFINED, reach_of_program, reachable_paths
from corbie.platform import landlock, seccomp
from corbie.plugin.api import Context, NotPermitted


class Confinement:
    """Made before a program starts, and closed after it ends. The child calls `enforce`."""

    def __init__(self, job: Context, executable: str) -> None:
        self.reach = UNCONFINED
        self.attempts: seccomp.NetworkAttempts | None = None
        """After `started`, if the network is withheld and the kernel reports attempts to use it."""
        self._job = job
        self._is_hosted = is_hosted(job.layers)
        self._ruleset: landlock.Ruleset | None = None
        self._filter: seccomp.Filter | None = None
        self._handover: tuple[socket.socket, socket.socket] | None = None
        self._closing = contextlib.ExitStack()
        self._check_kernel()
        if landlock.version():
            try:
                self._prepare(executable)
            except BaseException:
                self.close()
                raise

    def enforce(self) -> None:
        if self._ruleset:
            self._ruleset.enforce()
        if self._filter:
            self._filter.drop_capabilities(keep_file_access=not self._is_hosted)
            if self._handover and (listener := self._filter.enforce_and_listen()) is not None:
                socket.send_fds(self._handover[1], [b"."], [listener])
            else:
                self._filter.enforce()

    def started(self) -> None:
        if self._handover:
            self._handover[1].close()
            for listener in socket.recv_fds(self._handover[0], 1, 1)[1]:
                self.attempts = seccomp.NetworkAttempts(listener)
                self._closing.callback(os.close, listener)

    def network_notice(self, *, has_failed: bool) -> str | None:
        """Why the program had no network, if it tried to use it or may have failed for that."""
        if self.reach.has_network or not (self.attempts.count if self.attempts else has_failed):
            return None
        lead = "Corbie withheld the network from this program"
        if self._is_hosted:
            return f"{lead}: under a ceiling no entry gives it to programs; use http instead"
        refusal = self._job.guard.whole_network_refusal()
        assert refusal
        return f"{lead}, which needs the entry network with no host denied: {refusal.fix}"

    def close(self) -> None:
        self._closing.close()

    def _check_kernel(self) -> None:
        if self._is_hosted:
            if landlock.version() < landlock.COMPLETE_VERSION or not seccomp.is_supported():
                raise NotPermitted("programs cannot run here: this kernel cannot confine them")
        elif not landlock.version() and not self._job.allows_unconfined_programs:
            raise NotPermitted(
                "this kernel has no Landlock, so a program would have all your rights and not just "
                "the job's; to run it so, pass --without landlock"
            )

    def _prepare(self, executable: str) -> None:
        job, scopes = self._job, self._job.guard.path_scopes()
        has_network = not self._is_hosted and not job.guard.whole_network_refusal()
        if seccomp.is_supported():
            self._filter = seccomp.Filter(has_network=has_network)
        self.reach = reach_of_program(
            job.layers, job.scratch(), scopes, has_network=has_network or not self._filter
        )
        self._ruleset = self._closing.enter_context(contextlib.closing(landlock.Ruleset()))
        for path, rights in reachable_paths(job.layers, job.scratch(), job.protected, scopes):
            self._ruleset.allow(path, rights)
        if os.path.isfile(executable):
            self._ruleset.allow(executable, landlock.READ & ~landlock.LIST)
        # Under a ceiling with no host, the worker's own filter refuses first and reports nothing.
        is_reported = not self._is_hosted or rules_of(job.layers[-1]).allow["net"]
        if is_reported and not self.reach.has_network:
            self._handover = socket.socketpair()
            for end in self._handover:
                self._closing.enter_context(end)
