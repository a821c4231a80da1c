import itertools

import pytest

from corbie.blobs.job import JobBlobs
from corbie.permissions.layers import Layer
from corbie.plugin.session import Session
from corbie.sandbox.host import Meter


class ExposedSession(Session):
    """All its data counts as having met its secrets, to test how they are found and masked."""

    def _run(self, *call):
        self.meet_secrets()
        return super()._run(*call)

    def meet_secrets(self):
        if self.provenance:
            self.provenance.meets(self._secrets)


@pytest.fixture(scope="session")
def open_session(tmp_path_factory):
    """Makes a job's session in this process, with no sandbox in front of it."""
    root = tmp_path_factory.mktemp("sessions")
    numbers = itertools.count()
    opened = []

    def open_one(*allow, deny=(), outer=(), secrets=None, memory=None, fetch=None, protected=()):
        session = ExposedSession(
            layers=[Layer(kind="job", name="the job", allow=list(allow), deny=list(deny)), *outer],
            scratch=f"{root}/{next(numbers)}",
            protected=list(protected),
            blobs=JobBlobs(str(root), fetch),
            secrets=secrets or {},
            environ={},
            program_path="/usr/bin:/bin",
            meter=Meter(memory, None),
            on_used=lambda _: None,
        )
        session.meet_secrets()
        opened.append(session)
        return session

    yield open_one
    for session in opened:
        session.blobs.close()
