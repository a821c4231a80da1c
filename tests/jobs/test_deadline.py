"""A job times out if it overran, and not because its driver was late."""

import signal
import time

import pytest

import corbie
from corbie.client import api
from corbie.jobs.policy import Policy
from tests.support.command import eventually, started
from tests.support.files import lay_out

ENDINGS = {
    "return 1": "done",
    'return "x".repeat(5e6).split("y").map((text) => text)': "done",
    'return blobs.make("a blob takes a round trip")': "done",
    "for (let n = 0; n < 2000; n++) log(n)": "done",
    "const t = Date.now(); while (Date.now() - t < 2200); fs.write(`${dir}/late`, { text: '' })": (
        "failed"
    ),
}


def gated(directory, ending):
    """A script that says that it has begun, and goes on once there is a file `go`."""
    source = f"""
        const dir = "{directory}"
        fs.write(`${{dir}}/begun`, {{ text: "" }})
        while (!fs.exists(`${{dir}}/go`));
        {ending}
    """
    return lay_out(directory, {"a.js": source}) / "a.js"


@pytest.mark.parametrize("ending", ENDINGS, ids=["small", "large", "blob", "log", "overrun"])
def test_a_suspended_driver(tmp_path, ending):
    words = "test", gated(tmp_path, ending), "--allow", "disk", "--timeout", "2s"
    with started(*words) as process:
        eventually((tmp_path / "begun").exists)
        process.send_signal(signal.SIGSTOP)
        (tmp_path / "go").touch()
        time.sleep(3)
        process.send_signal(signal.SIGCONT)
        output, _ = process.communicate()
    assert f"  {ENDINGS[ending]} " in output
    assert ("time limit of 2s" in output) == (ENDINGS[ending] == "failed")
    assert not (tmp_path / "late").exists()


def test_a_busy_driver(tmp_path):
    with corbie.open_temporary() as runs:
        id = runs.start(gated(tmp_path, 'return "x".repeat(1e6)'), allow=["disk"], timeout="2s")
        eventually((tmp_path / "begun").exists)
        runs.driver._ask(lambda: ((tmp_path / "go").touch(), time.sleep(2.5)))
        assert runs.wait(id).output == "x" * 10**6


@pytest.mark.parametrize(
    ("source", "failure"),
    [
        ("for (let n = 0; n < 100; n++) log('x'.repeat(500))", None),
        ("for (;;) log('x'.repeat(500))", "timeout"),
    ],
)
def test_a_paced_link(tmp_path, source, failure):
    with api.temporary_under(Policy(messages_per_s_max=5)) as runs:
        run = runs.run(lay_out(tmp_path, {"a.js": source}) / "a.js", timeout="1s")
    assert run.failure == failure
