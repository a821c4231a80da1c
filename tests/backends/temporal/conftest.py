import os
from contextlib import nullcontext

import pytest

import corbie
from tests.support.files import lay_out
from tests.support.temporal import HISTORY_EVENTS, find, program, s3_server, temporal_server, worker


@pytest.fixture(scope="package")
def no_real_services(tmp_path_factory):
    """No test reaches the cluster or the buckets of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("TEMPORAL_", "AWS_")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        empty = tmp_path_factory.mktemp("settings") / "temporal.toml"
        empty.touch()
        patch.setenv("TEMPORAL_CONFIG_FILE", str(empty))
        yield


@pytest.fixture(scope="package")
def address(no_real_services, tmp_path_factory):
    setting = f"limit.historyCount.suggestContinueAsNew={HISTORY_EVENTS}"
    with temporal_server(tmp_path_factory.mktemp("temporal"), setting) as address:
        yield address


@pytest.fixture(scope="package", autouse=True)
def s3(no_real_services, tmp_path_factory):
    """Started before any test needs it, since it stores nothing in its first 15 seconds."""
    directory = tmp_path_factory.mktemp("s3")
    with s3_server(directory, "corbie") if find("weed") else nullcontext() as variables:
        yield variables


@pytest.fixture
def bucket(s3, monkeypatch):
    program("weed")
    for name, value in s3().items():
        monkeypatch.setenv(name, value)
    return f"s3://corbie/{os.urandom(4).hex()}/runs"


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("cluster") / "store"


@pytest.fixture(scope="package")
def cluster(address, store):
    """Runs with one worker, which many tests share."""
    with worker(address, store) as process, corbie.open_temporal(address, store=store) as runs:
        yield runs
        assert "Traceback" not in process.log.read_text()


@pytest.fixture
def alone(address, tmp_path):
    """Runs in a store of their own, `tmp_path / "store"`, for which no worker works yet."""
    with corbie.open_temporal(address, store=tmp_path / "store") as runs:
        yield runs


@pytest.fixture
def gate(tmp_path):
    """A file that jobs wait for, and that does not exist yet."""
    return tmp_path / "gate"


@pytest.fixture
def write(tmp_path):
    """Writes a machine and its files; gives the machine's path."""

    def write(machine, **scripts):
        lay_out(tmp_path, {"main.yaml": machine, **{f"{n}.js": js for n, js in scripts.items()}})
        return tmp_path / "main.yaml"

    return write
