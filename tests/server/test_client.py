"""The command line and the Python API, with a server."""

import base64

import pytest

import corbie as api
from corbie.core.errors import UsageError
from tests.support.command import corbie, eventually
from tests.support.files import lay_out
from tests.support.server import ASKING

FLOW = """\ufeffflow: two\r
stages:\r
  first: { job: ./first.js }\r
  second: { job: { script: ./second.js, input: "${stages.first.output}" } }\r
output: ${stages.second.output}\r
"""


@pytest.fixture
def runs(server, client):
    with api.open_server(server.url, client.token) as runs:
        yield runs


def test_a_script_goes_up_with_its_files_and_its_blobs_come_down(client, tmp_path):
    main = "log('hi'); return { copy: input.table, text: blobs.make(require('./lib/a.js')) }"
    files = {"lib/a.js": "module.exports = require('../b.json').b", "b.json": '{"b": "é"}'}
    lay_out(tmp_path, {"main.js": main, "t.csv": "a,b", **files})
    words = "run", "start", "main.js", "--input-file", "table=t.csv", "--save", "out", "--watch"
    printed = client.corbie(*words, "--file", "b.json", cwd=tmp_path).stdout
    assert "script log: hi" in printed
    saved = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert saved == {"copy.csv": "a,b", "text.txt": "é"}


def test_a_server_is_sent_only_the_data_files_that_are_given(client, tmp_path):
    main = "try { require('./private.json') } catch {}\nreturn require(`./${input}.json`)"
    lay_out(tmp_path, {"a.js": main, "rate.json": "25", "private.json": '"quince"'})
    words = "--input", '"rate"', "--wait"
    client.corbie("machine", "put", "a.js", "--file", "rate.json", cwd=tmp_path)
    for start in ("machine", "start", "a"), ("run", "start", "a.js", "--file", "rate.json"):
        [run] = client.corbie_json(*start, *words, cwd=tmp_path)
        assert run["output"] == 25
        stored = base64.b64decode(client.ok("GET", f"/runs/{run['id']}/order")["definition"])
        assert b"rate.json" in stored
        assert b"quince" not in stored


def test_a_retry_reads_the_files_as_they_are_now_from_any_directory(server, client, tmp_path):
    lay_out(tmp_path, {"two.yaml": FLOW, "first.js": "return 1", "second.js": "throw 1"})
    [old] = client.corbie_json("run", "start", "two.yaml", "--wait", cwd=tmp_path, status=1)
    assert str(tmp_path) not in client.get(f"/runs/{old['id']}/order").text
    lay_out(tmp_path, {"second.js": "return input + 1"})
    elsewhere = {"CORBIE_CACHE": str(tmp_path / "another computer")}
    client.corbie("run", "retry", old["id"], "--wait", env=elsewhere, status=1)
    *entries, new = client.corbie_json("run", "retry", old["id"], "--watch")
    assert new["output"] == 2
    assert [entry["job"] for entry in entries if entry.get("kept")] == ["first"]


def test_a_refusal_of_a_bare_script_names_its_flag(client, tmp_path):
    lay_out(tmp_path, {"a.js": "fs.write('a', { text: '' })"})
    printed = client.corbie("run", "start", tmp_path / "a.js", "--wait", status=1).stdout
    assert "--allow fs.write:a" in printed


def test_machines_schedules_and_statecharts(client, tmp_path):
    lay_out(tmp_path, ASKING["files"])
    [machine] = client.corbie_json("machine", "put", tmp_path / "main.yaml")
    assert client.corbie_json("machine", "ls") == [machine]
    [run] = client.corbie_json("machine", "start", "asking", "--label", "a=b")
    [ticket] = eventually(lambda: client.corbie_json("run", "show", run["id"], "--tickets"))
    assert len(client.corbie_json("run", "ls", "--label", "a=b")) == 1
    client.corbie("run", "reply", run["id"], ticket["ticket"], '{"ok": true}')
    assert client.corbie_json("run", "show", run["id"], "--wait")[0]["output"] == {"ok": True}
    client.corbie("machine", "schedule", "put", "asking", "0 7 1 1 *", "--zone", "Asia/Tokyo")
    assert "-12-31T22:00:00.000Z" in client.corbie("machine", "schedule", "ls").stdout
    assert "schedule asking" in client.corbie("machine", "rm", "asking", status=1).stderr
    client.corbie("machine", "schedule", "rm", "asking")
    client.corbie("machine", "rm", "asking")


def test_secrets(client):
    client.corbie("secret", "set", "é?#%", stdin="value\n")
    assert client.corbie("secret", "ls").stdout == "é?#%\n"
    client.corbie("secret", "rm", "é?#%")
    assert client.ok("GET", "/secrets") == []


def test_a_loaded_definition_is_not_taken_on_trust(runs, tmp_path):
    lay_out(tmp_path, {"a.js": "1"})
    with pytest.raises(UsageError, match="by its path"):
        runs.start(api.load(tmp_path / "a.js"))


def test_the_client_slows_down_when_it_is_told_to(server):
    client = server.tenant(rate=4)
    with api.open_server(server.url, client.token) as runs:
        assert [runs.secret_names() for _ in range(23)] == [[]] * 23


def test_mistakes_are_told_plainly(server, client):
    def says(url, token, status):
        env = {"CORBIE_TOKEN": token}
        return corbie("run", "show", "x", "--server", url, env=env, status=status).stderr

    assert "there is no run" in says(server.url, client.token, 1)
    assert "does not know this token" in says(server.url, "wrong", 1)
    assert "CORBIE_TOKEN" in says(server.url, "", 2)
    assert "not a server's address" in says(server.url.removeprefix("http://"), "t", 2)


@pytest.mark.parametrize(
    ("words", "status", "says"),
    [
        ("add ../up", 2, "cannot name a tenant"),
        ("add a --quota memry=1GB", 2, "there is no quota"),
        ("add a --quota memory=lots", 2, "not a size"),
        ("add a --quota jobs=0", 2, "more than 0"),
        ("add a --allow nett", 2, "nett"),
        ("set a", 2, "say what to change"),
        ("usage a", 1, "there is no tenant"),
    ],
)
def test_an_operators_mistakes(server, words, status, says):
    assert says in corbie("tenant", *words.split(), "--store", server.store, status=status).stderr
