"""A Temporal development server, an S3 server and workers, all on loopback."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import httpx
import pytest

from tests.support.command import COMMAND, eventually

HISTORY_EVENTS = 150
"""The server suggests continuing as new this early, so that every long test does."""

WAIT = 'const wait = (path) => { while (!fs.exists(path)) exec.run("sleep", { args: [0.1] }) }\n'
"""For a script that may read the path and run `sleep`."""


def find(name):
    """A program from conda-forge's temporalio-cli or seaweedfs."""
    places = os.pathsep.join([str(Path(sys.prefix, "services", "bin")), os.environ["PATH"]])
    return shutil.which(name, path=places)


def program(name):
    if found := find(name):
        return found
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return stop(f"`{name}` is neither in .venv/services/bin nor on PATH; .ci/run installs it")


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def running(command, log, **options):
    with (
        open(log, "ab") as file,
        subprocess.Popen(
            list(map(str, command)), stdin=subprocess.DEVNULL, stderr=file, **options
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def temporal_server(directory, *settings, port=None, database=None, namespace=None):
    """Gives its address."""
    port = port or free_ports(1)[0]
    address, temporal = f"127.0.0.1:{port}", program("temporal")
    flags = [word for setting in settings for word in ("--dynamic-config-value", setting)]
    start = [temporal, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port]
    if database:
        flags += ["--db-filename", database]
    if namespace:
        flags += ["--namespace", namespace]
    log = directory / "temporal.log"
    with running([*start, *flags], log, stdout=subprocess.PIPE, text=True) as server:
        assert any(f":{port}" in line for line in server.stdout), log.read_text()
        yield address


@contextmanager
def private_temporal_server(directory):
    """Also hides the Temporal settings of whoever runs the tests."""
    (directory / "temporal.toml").touch()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
            patch.delenv(name)
        patch.setenv("TEMPORAL_CONFIG_FILE", str(directory / "temporal.toml"))
        with temporal_server(directory) as address:
            yield address


@contextmanager
def s3_server(directory, bucket):
    """Gives a function that waits until it answers, and gives the variables that lead to it."""
    parts = [
        part + port
        for part in ("master", "volume", "filer", "s3")
        for port in (".port", ".port.grpc")
    ]
    ports = dict(zip(parts, free_ports(len(parts)), strict=True))
    command = [
        *(program("weed"), "-logtostderr=true", "server", f"-dir={directory}", "-s3"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none"),
        *("-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=32"),
        *("-volume.minFreeSpace=0", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"-{flag}={port}" for flag, port in ports.items()),
    ]
    keys = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "only-for-this-test"}
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    folder = f"http://127.0.0.1:{ports['filer.port']}/buckets/{bucket}/"

    def has_bucket():
        try:
            made = httpx.post(folder, trust_env=False).status_code in (201, 409)
            return made and bool(httpx.get(endpoint, trust_env=False))
        except httpx.TransportError:
            return False

    @cache
    def variables():
        from obstore.store import S3Store

        eventually(has_bucket, 60)
        # A new server may take one write at once, and then hold the next for many seconds.
        settings = {name.lower(): value for name, value in keys.items()}
        options = {"allow_http": True, "timeout": "60s"}
        store = S3Store(bucket, endpoint=endpoint, client_options=options, **settings)
        for number in range(3):
            store.put(f"probes/{number}", bytes(4096), mode="create")
        return {**keys, "AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1"}

    with running(command, directory / "weed.log", cwd=directory, env={**os.environ, **keys}):
        yield variables
    for flag, port in ports.items():  # It leaves these behind, and no flag moves them.
        Path(f"/tmp/seaweedfs-{flag.partition('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)


@contextmanager
def worker(address, store, *flags, env=None, cwd=None):
    """`corbie worker`, once it is ready. Its `log` is the file with its standard error.

    A package `corbie` in `cwd` runs in place of the installed one.
    """
    log = Path(store).with_name(f"worker-{os.urandom(4).hex()}.log")
    command = [*COMMAND, "worker", "--temporal", address, "--store", store, "--json", *flags]
    with running(
        command, log, stdout=subprocess.PIPE, env={**os.environ, **(env or {})}, cwd=cwd
    ) as process:
        assert json.loads(process.stdout.readline() or "null"), log.read_text()
        process.log = log
        yield process


def on_cluster(address, action):
    """The result of `await action(client)`, with a plain client of the SDK's."""
    from temporalio.client import Client

    async def act():
        return await action(await Client.connect(address))

    return asyncio.run(act())


def histories(address, run_id):
    """The history of every execution of a top run's workflow, the newest first."""

    async def fetch(client):
        found, execution = [], None
        while execution != "":
            handle = client.get_workflow_handle(f"corbie/{run_id}", run_id=execution)
            found.append(await handle.fetch_history())
            started = found[-1].events[0].workflow_execution_started_event_attributes
            execution = started.continued_execution_run_id
        return found

    return on_cluster(address, fetch)


def replay(address, store, executions):
    """Raises if the workflow's code does not do again what these histories say that it did."""
    from temporalio.worker import Replayer

    from corbie.backends.temporal import cluster
    from corbie.backends.temporal.workflow import TreeWorkflow

    async def each():
        for history in executions:
            yield history

    async def act():
        client = await cluster.connect(address, cluster.shared_store(store, None))
        replayer = Replayer(workflows=[TreeWorkflow], data_converter=client.data_converter)
        await replayer.replay_workflows(each())

    asyncio.run(act())


def recovered(address, store, executions):
    """For each history, the checkpoint from which another version of Corbie would go on."""
    from corbie.backends.temporal import cluster
    from corbie.backends.temporal.upgrade import recover

    async def act():
        client = await cluster.connect(address, cluster.shared_store(store, None))
        return [await recover(history, client.data_converter) for history in executions]

    return asyncio.run(act())


def check_saved_changes(address, store, executions):
    """The changes that an execution saved add up to the checkpoint that it handed to the next."""
    from msgspec.structs import replace
    from temporalio.client import WorkflowHistory

    def state(saved):
        runs = [
            replace(run, summary=replace(run.summary, used=sorted(run.summary.used)))
            for run in saved.runs
            if run.ended_ms is None
        ]
        return replace(saved, runs=runs, publication=None, unpublished=[])

    starts = [WorkflowHistory(later.workflow_id, later.events[:1]) for later in executions[:-1]]
    for saved, handed in zip(
        recovered(address, store, executions[1:]), recovered(address, store, starts), strict=True
    ):
        assert state(saved) == state(handed), f"{state(saved)}\nis not\n{state(handed)}"


def fields_of(runs, id, kind):
    return [entry.fields for entry in runs.entries(id) if entry.kind == kind]


def jobs_started(runs, id):
    """The name of each script job, once for each time that it really started."""
    started = fields_of(runs, id, "job_started")
    return sorted(job["job"] for job in started if "kept" not in job and "child" not in job)
