"""Confinement. A plugin stands in for a script that has escaped from wasm: it is plain Python
in the worker, and asks no permission."""

import os
import socket
import sys

import pytest

from corbie.backends.sqlite.driver import Driver
from corbie.backends.sqlite.runs import LocalRuns
from corbie.backends.sqlite.store import Store
from corbie.jobs.parent.forker import Forker
from corbie.jobs.parent.probe import available_confinement
from corbie.jobs.policy import CONFINEMENTS, DEFAULT_CEILING, Policy
from corbie.permissions.layers import Layer
from tests.support.command import eventually
from tests.support.files import lay_out
from tests.support.site import serve

pytestmark = pytest.mark.skipif(
    available_confinement() != list(CONFINEMENTS) and not os.environ.get("CI"),
    reason="this kernel cannot confine a worker",
)

ESCAPED = '''
import errno, os, socket
from corbie.plugin.api import Plugin

plugin = Plugin("escaped", "")

@plugin.call()
def attempt(python: str) -> str:
    """Runs Python, and says how the kernel answered."""
    try:
        exec(python)
    except OSError as error:
        return errno.errorcode[error.errno]
    except (MemoryError, ValueError) as error:
        return type(error).__name__
    return "allowed"
'''


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """Runs a script as a tenant. "open" is unconfined, which shows that the attempts can work."""
    top = tmp_path_factory.mktemp("host")
    info = "packages/escaped-1.dist-info"
    files = {
        "packages/escaped.py": ESCAPED,
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: escaped\nVersion: 1\n",
        f"{info}/entry_points.txt": "[corbie.plugins]\nescaped = escaped:plugin\n",
        "private.txt": "private",
        "granted/note.txt": "granted",
    }
    lay_out(top, files)
    wide = ["net:127.0.0.1", "exec:cat", f"fs.read:{top}/granted/*", f"fs.write:{top}/granted/out"]

    def policy_of(tenant):
        allow = DEFAULT_CEILING + (wide if tenant == "wide" else [])
        return Policy(
            ceiling=Layer(kind="ceiling", name="the ceiling", allow=allow),
            memory_max=64 << 20,
            confinement=[] if tenant == "open" else list(CONFINEMENTS),
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, str(top / "packages")])
        forker = Forker()
    store = Store(top / "store")
    driver = Driver(store, forker, policy_of=policy_of)

    def start(tenant, source, **options):
        script = lay_out(top, {"a.js": source}) / "a.js"
        runs = LocalRuns(store, driver, tenant)
        return runs, runs.start(script, allow=["all"], **options)

    yield top, forker, start
    driver.close()
    forker.close()
    store.close()


def finished(started):
    runs, id = started
    run = runs.wait(id)
    assert run.status == "done", run.error
    return run.output


def test_the_kernel_keeps_a_worker_from_all_that_is_not_its_own(host):
    top, forker, start = host
    runs, neighbour = start("other", 'fs.write("theirs", { text: "" }); log(); for (;;) {}')
    eventually(lambda: any(entry.kind == "log" for entry in runs.record(neighbour)))
    (theirs,) = forker.root.glob("*/scratch/theirs")
    with socket.socket(socket.AF_UNIX) as ours:
        ours.bind(f"{top}/socket")
        ours.listen()
        attempts = [
            f"open('{top}/store/corbie.db', 'rb')",
            f"os.listdir('{top}/store')",
            f"open('{theirs}')",
            f"open('{theirs}', 'a')",
            f"os.listdir('{forker.root}')",
            f"open('{top}/private.txt')",
            f"open('{top}/packages/planted.py', 'w')",
            f"open('/proc/{os.getpid()}/cmdline')",
            f"os.kill({os.getpid()}, 0)",
            f"socket.socket(socket.AF_UNIX).connect('{top}/socket')",
            f"os.chmod('{top}/store', 0o700)",
            f"os.chmod('store', 0o700, dir_fd=os.open('{top}', os.O_PATH))",
            f"os.chown('{top}/store', -1, os.getgid())",
            "os.setpriority(os.PRIO_PROCESS, 0, os.getpriority(os.PRIO_PROCESS, 0))",
            "os.sched_setaffinity(0, os.sched_getaffinity(0))",
            "os.fork() or os._exit(0)",
            "bytearray(1 << 30)",
        ]
        source = "return input.map((python) => escaped.attempt(python))"
        confined = finished(start("confined", source, input=attempts))
        unconfined = finished(start("open", source, input=attempts))
    runs.cancel(neighbour)
    assert set(unconfined) == {"allowed"}
    assert dict(zip(attempts, confined, strict=True)) == {
        **dict.fromkeys(attempts, "EACCES"),
        attempts[8]: "EPERM",
        attempts[-1]: "MemoryError",
    }


def test_a_worker_holds_no_descriptor_but_its_own(host):
    python = (
        "numbers = os.listdir('/proc/self/fd')[3:]\n"
        "links = [os.path.realpath(f'/proc/self/fd/{n}') for n in numbers]\n"
        "assert sum('socket' in link for link in links) == 1, links\n"
        "assert not any('store' in link for link in links), links\n"
        "assert {os.readlink(f'/proc/self/fd/{n}') for n in range(3)} == {os.devnull}"
    )
    assert finished(host[2]("confined", "return escaped.attempt(input)", input=python)) == "allowed"


def test_a_worker_is_the_first_to_go_when_memory_runs_out(host):
    python = "assert open('/proc/self/oom_score_adj').read() == '1000\\n'"
    assert finished(host[2]("confined", "return escaped.attempt(input)", input=python)) == "allowed"


def test_a_confined_worker_clears_its_scratch_directory_between_jobs(host):
    source = """
        const was = fs.exists("a")
        fs.write("a/b/c", { text: "" }); fs.move("a/b", { to: "d" })
        return was
    """
    assert [finished(host[2]("confined", source)) for _ in range(2)] == [False, False]


def test_every_plugin_works_when_confined(host):
    top, _, start = host
    source = """
        fs.write("a/b", { blob: blobs.make("x".repeat(1 << 20)) })
        fs.write(`${input.top}/granted/out`, { text: "written" })
        return [
          fs.read("a/b", { as: "blob" }).size, fs.read(`${input.top}/granted/note.txt`),
          http.get(input.url).status, exec.run("cat", { input: "piped" }).out,
          html.parse("<p>a").find("p").text, xml.parse("<a/>").tag, yaml.parse("[1]"),
          time.clock(0, { zone: "Asia/Tokyo" }).time, new URL("b", "http://a").href,
          crypto.decrypt(crypto.encrypt("c", { key: "k".repeat(16) }), { key: "k".repeat(16), as: "text" }),
          compress.list(compress.archive({ z: "" }))[0].name,
        ]
    """  # noqa: E501
    with serve() as site:
        given = {
            "top": str(top),
            "url": f"http://{site.address.replace('127.0.0.1', 'localhost')}/",
        }
        output = finished(start("wide", source, input=given))
    assert output == [
        *(1 << 20, "granted", 200, "piped", "a", "a", [1], "09:00:00", "http://a/b", "c", "z")
    ]


def test_a_confined_worker_can_load_icu(host):
    _, _, start = host
    source = 'return new Date(0).toLocaleTimeString("de", { timeZone: "Asia/Tokyo" })'
    assert finished(start("other", source)) == "09:00:00"
