"""Registered machines and schedules, through the Python API."""

import pytest

import corbie
from tests.support.files import lay_out
from tests.support.server import Server


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    directory = lay_out(tmp_path_factory.mktemp("hosted"), {"echo.js": "return input"})
    with Server(directory) as server, corbie.open_server(server.url, server.tenant().token) as runs:
        runs.machines.put(directory / "echo.js")
        yield runs


def test_a_registered_machine_takes_blobs_and_labels(hosted):
    run = hosted.wait(hosted.machines.start("echo", input=[b"hi"], labels={"a": "b"}))
    assert b"".join(hosted.read_blob(run.output[0])) == b"hi"
    assert run.labels == {"a": "b"}
    assert hosted.machines.ls() == [hosted.machines.show("echo")]


def test_a_schedule_keeps_its_options(hosted):
    put = hosted.schedules.put("new", "0 0 1 1 *", machine="echo", input={"n": [1]}, timeout="2s")
    assert (put.machine, put.input, put.timeout_ms) == ("echo", {"n": [1]}, 2000)
    assert hosted.schedules.ls() == [put] == [hosted.schedules.show("new")]
    hosted.schedules.remove("new")
    with pytest.raises(corbie.UnknownName):
        hosted.schedules.show("new")


@pytest.mark.parametrize(
    "options",
    [
        {"input": b"hi"},
        {"input": [corbie.Blob("0" * 64, 1, "text/plain")]},
        {"input_files": {"a": __file__}},
        {"secrets": {"KEY": "x"}},
    ],
)
def test_a_schedule_refuses_what_it_cannot_keep(hosted, options):
    with pytest.raises(corbie.UsageError, match="keeps no blob and no secret"):
        hosted.schedules.put("echo", "0 0 1 1 *", **options)


def test_registering_refuses_the_options_of_a_run(hosted, tmp_path):
    lay_out(tmp_path, {"f.yaml": "flow: f\nstages: { a: { job: ./a.js } }", "a.js": "return 1"})
    for name, options in (("a.js", {"input": 1}), ("f.yaml", {"allow": ["network"]})):
        with pytest.raises(corbie.UsageError, match="put takes only a script's limits"):
            hosted.machines.put(tmp_path / name, **options)
    with pytest.raises(corbie.UsageError, match="only to a bare script; give it when you register"):
        hosted.machines.start("echo", fuel=1)


def test_a_server_cannot_record(hosted):
    with pytest.raises(corbie.UsageError, match="open_temporary"), corbie.testing(hosted, "a", {}):
        pass


@pytest.mark.parametrize("name", ["a b", "é", "a?b=1", "../secrets", "", "x" * 65])
def test_a_bad_name_is_told_the_rule(hosted, name):
    with pytest.raises(corbie.UsageError, match="cannot name a schedule: use up to 64 letters"):
        hosted.schedules.put(name, "@daily", machine="echo")
    for call in (hosted.machines.show, hosted.machines.remove, hosted.machines.start):
        with pytest.raises(corbie.UnknownName, match="cannot name a machine: use up to 64"):
            call(name)


def test_what_is_larger_than_a_whole_quota_names_it(tmp_path):
    lay_out(tmp_path, {"echo.js": "return input"})
    with Server(tmp_path) as server:
        token = server.tenant(stored="100KB", input="1KB").token
        with corbie.open_server(server.url, token) as runs:
            with pytest.raises(corbie.QuotaExceeded, match="quota stored, which is 100KB"):
                runs.put_blob([bytes(200_000)], "text/plain")
            with pytest.raises(corbie.QuotaExceeded, match="quota input, which is 1KB"):
                runs.start(tmp_path / "echo.js", input="x" * 2000)
