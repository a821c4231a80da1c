"""The pool believes nothing that a worker says. Here the test itself is the worker."""

import asyncio
import re
import socket
from types import SimpleNamespace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from corbie.base.records import pack
from corbie.base.values import Blob
from corbie.jobs import wire
from corbie.jobs.crashes import Crash
from corbie.jobs.model import Script
from corbie.jobs.policy import Policy
from corbie.jobs.remote import RemoteWorker
from corbie.jobs.task import JobTask

GIVEN = Blob("aa" * 32, 1, "text/plain")
OTHER = Blob("bb" * 32, 1, "text/plain")


class SocketForker:
    def fork(self, *_):
        ours, self.theirs = socket.socketpair()
        ours.setblocking(False)
        return SimpleNamespace(connection=ours)

    def kill(self, child):
        pass

    def cause_of_death(self, child):
        return Crash("it hung up")


class Listener(JobTask):
    timeout_ms = 10_000

    def __init__(self, ended):
        self.ended = ended

    def on_end(self, outcome, cost):
        self.ended.set_result(outcome)

    def ignore(self, *_):
        pass

    begin = on_used = on_log = on_progress = on_emit = ignore


def outcome_when_the_worker_says(data, *, timeout_ms=None):
    """With a `timeout_ms` the worker stays connected afterwards."""

    async def converse():
        loop, forker = asyncio.get_running_loop(), SocketForker()
        task = Listener(loop.create_future())
        task.timeout_ms = timeout_ms or task.timeout_ms
        loop.set_exception_handler(lambda _, fault: task.ended.set_exception(fault["exception"]))
        worker = RemoteWorker(forker, [], Policy(), loop, lambda *_: None)
        script = Script("a.js", {"a.js": ""})
        job = wire.Job(
            name="a", attempt=1, request="", instance="", script=script, input=GIVEN, layers=[]
        )
        worker.run_job(task, job)
        with forker.theirs:
            forker.theirs.sendall(wire.frame(wire.Hello(1)) + data)
            if not timeout_ms:
                forker.theirs.shutdown(socket.SHUT_WR)
            outcome = await task.ended
        worker.kill()
        return outcome

    return asyncio.run(converse())


def framed(payload):
    return len(payload).to_bytes(4) + payload


fields = st.lists(st.none() | st.integers() | st.text() | st.binary() | st.lists(st.integers()))
reports = st.tuples(st.sampled_from([kind.__name__ for kind in wire.Report.__args__]), fields).map(
    lambda report: pack([report[0], *report[1]])
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.binary() | st.binary().map(framed) | reports.map(framed))
@example(b"\xff\xff\xff\xff")
@example(framed(b"\x81" * 5000))
def test_arbitrary_bytes_fail_only_the_job(data):
    if not re.search(b"BlobMade|Exposing|PlacesWanted", data):  # Well formed, these take a store.
        assert outcome_when_the_worker_says(data).status == "error"


def test_a_job_returns_only_blobs_that_it_was_given():
    assert outcome_when_the_worker_says(wire.frame(wire.Ended("ok", [GIVEN]))).output == [GIVEN]
    refused = outcome_when_the_worker_says(wire.frame(wire.Ended("ok", [OTHER])))
    assert "neither made nor was given" in refused.error


@pytest.mark.parametrize("data", [b"", wire.frame(wire.Ended("ok", "late"))[:-1]])
def test_a_worker_that_ignores_its_time_limit_times_out(data):
    assert outcome_when_the_worker_says(data, timeout_ms=50).status == "timeout"


def test_knowing_a_hash_opens_nothing():
    assert (
        "out of turn" in outcome_when_the_worker_says(wire.frame(wire.BlobWanted(OTHER.hash))).error
    )
