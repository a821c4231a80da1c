"""What a confined program can reach, tried on sockets and processes that the test itself makes."""

import json
import os
import socket
import subprocess

import pytest

from corbie.base.errors import NotPermitted
from corbie.permissions import landlock
from corbie.permissions.layers import Layer

pytestmark = pytest.mark.skipif(
    landlock.version() < landlock.COMPLETE_VERSION, reason="this kernel cannot confine a program"
)
CEILING = Layer(kind="ceiling", name="the ceiling", allow=["all"])


def shell(session, command):
    try:
        return session.call("exec", "run", ["bash", {"args": ["-c", command]}])
    finally:
        session.close()


@pytest.mark.parametrize("kind", ["tcp", "udp"])
@pytest.mark.parametrize(
    ("allow", "options", "connects"),
    [
        ("network", {}, True),
        ("net:127.0.0.1", {}, False),
        ("network", {"deny": ["net:other.test"]}, False),
        ("network", {"outer": [CEILING]}, False),
    ],
)
def test_a_program_has_all_the_network_or_none(open_session, kind, allow, options, connects):
    with socket.socket(type=socket.SOCK_STREAM if kind == "tcp" else socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        if kind == "tcp":
            server.listen()
        session = open_session("exec", allow, **options)
        ended = shell(session, f"echo hi > /dev/{kind}/127.0.0.1/{server.getsockname()[1]}")
    assert (ended["status"] == 0) == connects


def test_a_program_never_has_a_local_socket(open_session, tmp_path):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{tmp_path}/s")
        server.listen()
        command = (
            "perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0) or die $!; "
            f'connect(S, pack_sockaddr_un("{tmp_path}/s")) or die $!\''
        )
        assert subprocess.run(["bash", "-c", command]).returncode == 0
        assert "Permission denied" in shell(open_session("all"), command)["err"]


def test_a_program_cannot_signal_or_read_another_process(open_session):
    with subprocess.Popen(["sleep", "30"], env={"HIDDEN": "words"}) as other:
        ended = shell(open_session("all"), f"cat /proc/{other.pid}/environ; kill {other.pid}")
        is_alive = other.poll() is None
        other.kill()
    assert (ended["out"], ended["status"], is_alive) == ("", 1, True)


def test_a_program_gets_what_every_layer_allows_less_what_is_denied(open_session, tmp_path):
    names = ["d/a", "d/b.key", "d/sub/a", "d/sub/b.key", "d/no/a", "d/store/a", "one", "two", "e/a"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{name}\n")
    scopes = [f"fs.read:{tmp_path}/{scope}" for scope in ("d/**", "one", "e/**")]
    session = open_session(
        "exec",
        *(f"fs.read:{tmp_path}/{scope}" for scope in ("d/**", "one", "two", "e/*")),
        deny=[f"fs.read:{tmp_path}/**/*.key", f"fs.read:{tmp_path}/d/no/**"],
        outer=[Layer(kind="start", name="the start", allow=["exec", *scopes])],
        protected=[f"{tmp_path}/d/store"],
    )
    ended = shell(session, f"cd {tmp_path}; ls d/store d/no; cat {' '.join(names)}; echo x > one")
    assert (ended["out"].split(), ended["status"]) == (["d/a", "d/sub/a", "one"], 1)


def test_a_ceiling_refuses_programs_that_cannot_be_confined(open_session, monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    assert shell(open_session("exec"), "true")["status"] == 0
    with pytest.raises(NotPermitted):
        shell(open_session("exec", outer=[CEILING]), "true")


DETACH = "(setsid sh -c 'echo $$ > pid; exec sleep 300' &); until [ -s pid ]; do sleep 0.01; done"


def test_a_detached_process_ends_with_the_job(run_script):
    command = json.dumps(f"{DETACH}; cat pid")
    run = run_script(f'return exec.run("sh", {{ args: ["-c", {command}] }}).out', allow=["exec"])
    assert not os.path.exists(f"/proc/{int(run.output)}")


def test_a_timeout_ends_that_programs_tree_and_no_other(run_script):
    source = f"""
        const sh = (command, timeout) => exec.run("sh", {{ args: ["-c", command], timeout }})
        const lives = (pid) => sh(`test -d /proc/${{pid}}`).status === 0
        const detach = {json.dumps(DETACH)}
        const earlier = Number(sh(detach + "; cat pid; rm pid").out)
        try {{ sh(detach + "; sleep 300", 1) }} catch (error) {{
          return [error.code, lives(earlier), lives(Number(fs.read("pid")))]
        }}
    """
    assert run_script(source, allow=["exec", "fs.read:pid"]).output == ["timeout", True, False]


def test_a_literal_directory_does_not_show_what_is_below_it(open_session, tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/name").touch()
    command = f"ls {tmp_path}/inner"
    assert shell(open_session("exec", f"fs.read:{tmp_path}"), command)["out"] == ""
    assert shell(open_session("exec", f"fs.read:{tmp_path}/inner"), command)["out"] == "name\n"
