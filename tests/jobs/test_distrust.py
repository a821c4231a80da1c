"""The pool believes nothing that a worker says. Here the test itself is the worker."""

import asyncio
import os
import socket
import threading
import time
from types import SimpleNamespace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from corbie.core.encoding import pack
from corbie.core.values import Blob
from corbie.jobs import protocol
from corbie.jobs.model import Cost, Outcome
from corbie.jobs.parent.crashes import Crash
from corbie.jobs.parent.tasks import JobTask
from corbie.jobs.parent.worker_handle import WorkerHandle
from corbie.jobs.policy import Policy
from corbie.jobs.worker.connection import PoolConnection
from corbie.modules.script import Script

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
    def __init__(self, ended):
        self.ended = ended
        self.storage = SimpleNamespace(
            exposures=SimpleNamespace(add=lambda *_: None, places=self.places),
            store_blob=lambda chunks: (OTHER.hash, len(b"".join(chunks))),
        )
        self.has_been_asked_twice = threading.Barrier(2)

    def places(self, secret):
        if secret in ("slow", "quick"):
            self.has_been_asked_twice.wait(10)
            time.sleep(0.1 * (secret == "slow"))
        return [secret]

    def build(self):
        raise NotImplementedError

    def on_event(self, event):
        if isinstance(event, Outcome):
            self.ended.set_result(event)


def outcome_when_the_worker_says(data, *, timeout_ms=None, then=None):
    """With a `timeout_ms` the worker stays connected afterwards. `then` acts as the worker."""

    async def converse():
        loop, forker = asyncio.get_running_loop(), SocketForker()
        task = Listener(loop.create_future())
        loop.set_exception_handler(lambda _, fault: task.ended.set_exception(fault["exception"]))
        worker = WorkerHandle(forker, [], Policy(), loop, lambda *_: None, lambda *_: None)
        script = Script("a.js", {"a.js": ""})
        job = protocol.Job(
            name="a",
            attempt=1,
            request="",
            instance="",
            script=script,
            input=GIVEN,
            layers=[],
            timeout_ms=timeout_ms or 10_000,
        )
        worker.run_job(task, job)
        with forker.theirs:
            forker.theirs.sendall(protocol.frame_for_pool(protocol.Hello(1)) + data)
            if then:
                await asyncio.to_thread(then, PoolConnection(os.dup(forker.theirs.fileno())))
            if not timeout_ms:
                forker.theirs.shutdown(socket.SHUT_WR)
            outcome = await task.ended
        worker.kill()
        return outcome

    return asyncio.run(converse())


def framed(payload):
    return len(payload).to_bytes(4) + payload


values = st.none() | st.integers() | st.text() | st.binary() | st.lists(st.integers())
reports = st.sampled_from(sorted(protocol.FROM_WORKER.items())).flatmap(
    lambda pair: st.fixed_dictionaries(dict.fromkeys(pair[1].__struct_fields__, values)).map(
        lambda fields: pack([pair[0], fields])
    )
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.binary() | st.binary().map(framed) | reports.map(framed))
@example(b"\xff\xff\xff\xff")
@example(framed(b"\x81" * 5000))
def test_arbitrary_bytes_fail_only_the_job(data):
    assert outcome_when_the_worker_says(data).status == "error"


def test_a_job_returns_only_blobs_that_it_was_given():
    assert outcome_when_the_worker_says(protocol.frame_for_pool(Outcome("ok", [GIVEN]))).output == [
        GIVEN
    ]
    refused = outcome_when_the_worker_says(protocol.frame_for_pool(Outcome("ok", [OTHER])))
    assert "neither made nor was given" in refused.error


@pytest.mark.parametrize("data", [b"", protocol.frame_for_pool(Outcome("ok", "late"))[:-1]])
def test_a_worker_that_ignores_its_time_limit_times_out(data):
    assert outcome_when_the_worker_says(data, timeout_ms=50).status == "timeout"


def test_knowing_a_hash_opens_nothing():
    assert (
        "out of turn"
        in outcome_when_the_worker_says(
            protocol.frame_for_pool(protocol.OpenBlob(OTHER.hash))
        ).error
    )


def test_requests_overlap_and_each_reply_finds_its_own():
    def work(pool):
        pool.receive()
        ids = [pool.start(protocol.ListExposures(secret)) for secret in ("slow", "quick")]
        pool.send(Outcome("ok", [pool.wait(id)[0] for id in ids]))

    assert outcome_when_the_worker_says(b"", then=work).output == [["slow"], ["quick"]]


def test_only_the_driver_cancels_a_job_and_measures_its_time():
    said = protocol.frame_for_pool(Outcome("cancelled"))
    assert "out of turn" in outcome_when_the_worker_says(said).error
    cost = outcome_when_the_worker_says(
        protocol.frame_for_pool(Outcome("ok", cost=Cost(9, -5, 7)))
    ).cost
    assert (cost.jobs, cost.time_ms >= 0, cost.fuel) == (1, True, 7)
