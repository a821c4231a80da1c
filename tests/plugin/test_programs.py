"""What a confined program can reach, tried on sockets and processes that the test itself makes."""

import ctypes
import errno
import json
import os
import socket
import struct
import subprocess
import sys

import pytest

from corbie.core.errors import NotPermitted, Timeout
from corbie.permissions.layers import Layer
from corbie.platform import landlock
from tests.support.files import lay_out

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
    session = open_session("exec", outer=[CEILING])
    session.allows_unconfined_programs = True
    with pytest.raises(NotPermitted, match="cannot confine"):
        shell(session, "true")


def without_system_calls(*numbers):
    """Makes a process, and all that it starts, find these calls missing from the kernel."""
    steps = [(0x20, 0, 0, 0)]
    for number in numbers:
        steps += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | errno.ENOSYS)]
    steps.append((0x06, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    landlock.forgo_privileges()
    landlock.checked(landlock.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code))))


@pytest.mark.parametrize(
    ("options", "says"), [("", "pass --without landlock"), ("without=['landlock']", "ran")]
)
def test_without_landlock_a_program_runs_only_if_the_user_says_so(tmp_path, options, says):
    (tmp_path / "a.js").write_text('return exec.run("echo", { args: ["ran"] }).out')
    source = f"import corbie; run = corbie.test('a.js', allow=['exec'], {options})\n"
    ended = subprocess.run(
        [sys.executable, "-c", source + "print(run.output or run.error)"],
        cwd=tmp_path,
        preexec_fn=lambda: without_system_calls(444, 445, 446),
        capture_output=True,
        text=True,
    )
    assert says in ended.stdout, ended.stderr


def test_a_program_is_waited_for_on_a_kernel_without_pidfd_open(open_session, monkeypatch):
    monkeypatch.setattr("corbie.platform.processes.syscall", lambda *_: -1)
    ended = shell(open_session("exec"), "sleep 5 & echo out; exit 3")
    assert ended == {"status": 3, "out": "out\n", "err": ""}


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({}, "add the line network to the allow list of the job"),
        ({"outer": [CEILING]}, "under a ceiling no entry gives it"),
    ],
)
def test_a_withheld_network_is_told_apart_from_an_outage(open_session, options, fix):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        connect = f"echo > /dev/tcp/127.0.0.1/{closed.getsockname()[1]}"
        withheld = shell(open_session("exec", "net:127.0.0.1", **options), connect)
        outage = shell(open_session("exec", "network"), connect)
    assert withheld["err"].splitlines()[-1].startswith("Corbie withheld the network")
    assert fix in withheld["err"]
    assert (outage["status"], "Corbie" in outage["err"]) == (1, False)
    assert shell(open_session("exec", **options), "exit 1")["err"] == ""


def test_a_timeout_says_that_the_network_was_withheld(open_session):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        retry = f"until echo > /dev/tcp/127.0.0.1/{closed.getsockname()[1]}; do sleep 0.1; done"
        session = open_session("exec", "network", deny=["net:other.test"])
        with pytest.raises(Timeout, match=r"withheld the network.*remove the line net:other\.test"):
            session.call("exec", "run", ["bash", {"args": ["-c", retry], "timeout": 1}])
    session.close()


@pytest.mark.parametrize(
    "command",
    [
        "mv d/private d/x",
        "mv d x",
        "mv d/private/a d/open/x",
        "ln d/private/a d/open/x",
        "mv e/key e/x",
        "ln e/key e/x",
        "mv e x",
        "rm f/link",
        "mv f x",
    ],
)
def test_a_program_cannot_move_a_path_out_from_under_a_deny(open_session, tmp_path, command):
    lay_out(tmp_path, {"d/private/a": "", "d/open/a": "", "e/key": "", "f/a": "", "g/hidden": ""})
    (tmp_path / "f/link").symlink_to("../g")
    denied = [f"fs.read:{tmp_path}/{scope}" for scope in ("d/private/**", "e/key", "f/link/hidden")]
    session = open_session("exec", f"fs.write:{tmp_path}/**", deny=denied)
    ended = shell(session, f"cd {tmp_path}; mv d/open/a d/open/b && echo x > d/new && {command}")
    assert ended["status"] != 0
    assert [path for path in tmp_path.rglob("x") if path.is_file() or any(path.iterdir())] == []
    assert all((tmp_path / name).exists() for name in ("d/open/b", "d/new", "f/link"))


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
