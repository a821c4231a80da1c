"""`corbie test` says when it waits on a ticket, since nobody can answer one there."""

import pytest

from tests.support.command import corbie, started
from tests.support.files import lay_out

ASK = "{ statechart: ask, initial: open, states: { open: %s, over: { end: done } } }"
FILES = {
    "bare.yaml": ASK % "{ ticket: ok, on: { ok: over } }",
    "timed.yaml": ASK % "{ ticket: ok, timers: { late: 2d }, on: { ok: over, late: over } }",
}
PARENT = "{ flow: f, stages: { a: { each: [1, 2, 3], job: { machine: ./%s } } } }"
FILES |= {f"above-{name}": PARENT % name for name in FILES}


@pytest.mark.parametrize(("prefix", "who"), [("", "The run"), ("above-", 'The child "ask"')])
def test_a_test_run_says_that_it_waits_on_a_ticket(prefix, who, tmp_path):
    lay_out(tmp_path, FILES)
    notice = f'{who} waits on the ticket "ok"'
    stalled = corbie("test", f"{prefix}bare.yaml", cwd=tmp_path, status=1)
    assert stalled.stderr.count(notice) == 1
    assert f"corbie run start {prefix}bare.yaml --wait" in stalled.stderr
    with started("test", f"{prefix}timed.yaml", "--json", cwd=tmp_path) as process:
        assert process.stderr.readline().startswith(notice)
        assert process.poll() is None
