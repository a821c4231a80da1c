"""What a plugin can use of the job that calls it."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from corbie.blobs.job import JobBlobs
from corbie.core.errors import NotFound
from corbie.core.jsontext import quote
from corbie.permissions.guard import Guard
from corbie.permissions.layers import Layer
from corbie.permissions.requests import ANYWHERE, Destination
from corbie.plugin.secrets.handles import Secret
from corbie.plugin.secrets.masking import Masker

if TYPE_CHECKING:
    from corbie.plugin.overlap import OverlappingCalls
    from corbie.plugin.secrets.exposures import Ledger
    from corbie.plugin.secrets.provenance import Provenance
    from corbie.plugin.syncing import Unsynced
    from corbie.sandbox.host import Meter

T = TypeVar("T")

BRIEF_WAIT_S = 0.01  # A shorter wait is not worth two messages to the pool.
_ALONE = nullcontext()


class Context:
    """One job's permissions, blobs, secrets and memory. A call takes it as its first parameter."""

    _overlapping: "OverlappingCalls | None" = None
    check_disk: Callable[[], None] = staticmethod(lambda: None)
    """Stops a job that has exceeded its quota of disk. That is checked after every call, but one
    that overlaps must also check as it writes: a hundred of them could each fill the quota."""

    def __init__(
        self,
        *,
        layers: list[Layer],
        scratch: str,
        protected: list[str],
        blobs: JobBlobs,
        secrets: dict[str, str],
        environ: dict[str, str],
        program_path: str,
        meter: "Meter",
        on_used: Callable[[str], None],
        masked: dict[str, str] | None = None,
        ledger: "Ledger | None" = None,
        allows_unconfined_programs: bool = False,
        idle: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        """`masked` holds the secrets of the run's other jobs, which this job cannot use.

        The job is inside `idle()` while its script has nothing to do but wait.
        """
        self._idle = idle
        self.allows_unconfined_programs = allows_unconfined_programs
        self.layers = layers
        self.protected = protected
        self.blobs = blobs
        self.program_path = program_path
        """The `PATH` on which programs are found."""
        self.meter = meter
        """`hold` counts what a plugin keeps for the job against its `memory:`, until `release`."""
        self._scratch = scratch
        self._has_scratch = False
        self._secrets = secrets
        self._environ = environ
        self._on_used = on_used
        self._borrowed_bytes = 0
        self._shared: dict[Callable[[Context], Any], Any] = {}
        self._closers: list[Callable[[], object]] = []
        self._known_secrets = {**(masked or {}), **secrets}
        self.provenance: Provenance | None = None
        """Where the current call's data comes from. None if the job can meet no secret."""
        if self._known_secrets:
            from corbie.plugin.secrets import exposures, provenance  # Most jobs never need these.

            known = exposures.Exposures(self._known_secrets, ledger, scratch)
            self.provenance = provenance.Provenance(self._known_secrets, known, blobs.chunks)

    @cached_property
    def guard(self) -> Guard:
        """Decides what the job may use."""
        return Guard(
            self.layers,
            scratch=self._scratch,
            protected=self.protected,
            on_used=self._report_used,
            watcher=self.provenance,
        )

    @cached_property
    def masker(self) -> Masker:
        """Results and errors are masked anyway. Use this before truncating or quoting a text."""
        if not self.provenance:
            return Masker({}, self.blobs.chunks)
        return Masker(self._known_secrets, self.blobs.chunks, self.provenance.has_met)

    @cached_property
    def unsynced(self) -> "Unsynced":
        """`add` the real path of a changed file or directory, to have it flushed with the job."""
        from corbie.plugin.syncing import Unsynced

        return Unsynced(self._scratch)

    def scratch(self) -> str:
        """The real path of the job's scratch directory, which this makes."""
        if not self._has_scratch:
            os.makedirs(self._scratch, 0o700, exist_ok=True)
            self._has_scratch = True
        return self._scratch

    def keep_scratch(self, real: str) -> None:
        """Make the scratch directory if `real` is in it, or is it and may have been removed."""
        if real == self._scratch:
            self._has_scratch = False
        if not self._has_scratch and real.startswith(self._scratch):
            self.scratch()

    def variable(self, name: str) -> str | None:
        """An environment variable, if it is set. Needs `env:NAME`."""
        self.guard.variable(name)
        value = self._environ.get(name)
        if self.provenance and name in self._known_secrets:
            self.provenance.meets([name])
        return value

    def secret(self, name: str) -> Secret:
        """A handle to a secret that was delivered to the job."""
        if name not in self._secrets:
            raise NotFound(
                f"the job has no secret {quote(name)}; "
                "its allow list must name it, as in secret:NAME@net:host"
            )
        return Secret(self._secrets[name], (name,))

    def reveal(self, value: str | Secret, to: Destination) -> str:
        """The text of a handle whose secrets may all go `to` there. Plain text passes through.

        Reveal everything that a call sends before opening anything.
        """
        if isinstance(value, str):
            return value
        text = self._text_of(value, to)
        for name in value.names:
            assert self.provenance
            self.provenance.send(name, to)
        return text

    def reveal_to_compute(self, value: str | Secret) -> str:
        """Like `reveal` to `ANYWHERE`, for a call that neither sends the text nor keeps it."""
        return value if isinstance(value, str) else self._text_of(value, ANYWHERE)

    def reads_from(self, place: Destination) -> None:
        """Say that this call uses a connection which an earlier call opened.

        A call that does not say so is masked as if it had read every host that its plugin has.
        """
        if self.provenance:
            self.provenance.reads_from(place)

    def mask_escaped(self, value: Secret, escape: Callable[[str], str]) -> None:
        """Mask a handle's secrets in one more spelling, which the plugin itself gives them."""
        parts = (part._text for part in value._encoded_parts)
        for text in (*(self._secrets[name] for name in value.names), *parts):
            self.masker.learn_escaped(text, escape(text))

    def borrow(self, size: int) -> None:
        """Count `size` bytes against the job's `memory:` until this call ends."""
        self.meter.hold(size)
        self._borrowed_bytes += size

    def waiting(
        self, interrupt: Callable[[], object] | None = None
    ) -> AbstractContextManager[None]:
        """Let the script and its other calls run while the body blocks.

        The body must not use the job, or anything else that calls share. If the call is cancelled
        meanwhile, another thread calls `interrupt`, which is to end the body soon and must not
        block. Leaving the body then raises `Cancelled`.
        """
        return self._overlapping.waiting(interrupt) if self._overlapping else _ALONE

    def sleep(self, seconds: float) -> None:
        """Wait, as in `waiting`."""
        calls = self._overlapping
        is_idle = seconds >= BRIEF_WAIT_S and not (calls and calls.is_in_call)
        with self._idle() if is_idle else _ALONE:
            if not calls:
                return time.sleep(seconds)
            interrupted = threading.Event()
            with calls.waiting(interrupted.set):
                interrupted.wait(seconds)

    def shared(self, make: Callable[["Context"], T]) -> T:
        """What `make` gave the first time this job asked, such as its pool of connections."""
        if make not in self._shared:
            self._shared[make] = make(self)
        made: T = self._shared[make]
        return made

    def on_close(self, close: Callable[[], object]) -> None:
        """Have `close` called when the job ends, however it ends."""
        self._closers.append(close)

    def _text_of(self, value: Secret, to: Destination) -> str:
        for name in value.names:
            self.guard.secret(name, to)
        for part in value._encoded_parts:
            self.masker.learn(part._text, part.names)
        if self.provenance:
            self.provenance.meets(value.names)
        return value._text

    def _masked_rule(self, text: str) -> str:
        """Mask a secret that a link or a redirect put in a rule, but not the script's own text."""
        if not self.provenance:
            return text
        own = self.provenance.own_text()
        return self.masker.text(text, own=f"{own} {' '.join(self._known_secrets)}")

    def _report_used(self, rule: str) -> None:
        self._on_used(self._masked_rule(rule))
