import pytest

from corbie.blobs.job import JobBlobs
from corbie.core.errors import CallError
from corbie.permissions.layers import Layer
from corbie.plugin.session import Session
from corbie.sandbox.host import Meter
from tests.support.site import serve


class Job(Session):
    """A job in this process, with no sandbox: `job("http.get", url, as_="json")` makes a call."""

    def __call__(self, label, *first, **options):
        named = {name.removesuffix("_"): value for name, value in options.items()}
        return self.call(*label.split("."), [*first, named])

    def error(self, label, *first, **options):
        """The code and the message of a call that must throw."""
        with pytest.raises(CallError) as raised:
            self(label, *first, **options)
        return f"{raised.value.code}: {raised.value}"


@pytest.fixture(scope="module")
def new_job(tmp_path_factory):
    root, jobs = str(tmp_path_factory.mktemp("jobs")), []

    def make(*allow, deny=(), secrets=None, memory=None):
        used = []
        job = Job(
            layers=[Layer(kind="job", name="the job", allow=list(allow), deny=list(deny))],
            scratch=root,
            protected=[],
            blobs=JobBlobs(root, None),
            secrets=secrets or {},
            environ={},
            program_path="",
            meter=Meter(memory, None),
            on_used=used.append,
        )
        job.used = used
        jobs.append(job)
        return job

    yield make
    for job in jobs:
        job.close()
        job.blobs.close()


@pytest.fixture(scope="module")
def job(new_job):
    return new_job("net:127.0.0.1")


@pytest.fixture(scope="module")
def site():
    with serve() as server:
        yield server


@pytest.fixture(scope="module")
def other_site():
    with serve() as server:
        yield server
