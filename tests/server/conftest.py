import pytest

from tests.support.server import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory, no_real_store):
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server
        assert [line for line in server.log() if line["event"] == "fault"] == []


@pytest.fixture
def client(server):
    """A new tenant with the default ceiling and quotas."""
    return server.tenant()
