"""What every `Runs` does alike, and what every `Storage` adds to that."""

import inspect
import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import corbie
from corbie.backends.runs import Runs
from corbie.backends.storage import Storage
from corbie.core.errors import QuotaExceeded
from corbie.engine.model import new_run_id
from corbie.hosting.service import Hosting
from corbie.jobs.parent.forker import Forker
from tests.support.command import eventually
from tests.support.files import lay_out
from tests.support.server import Server
from tests.support.temporal import jobs_started, private_temporal_server, worker

pytestmark = pytest.mark.xdist_group("contract")

APPROVAL = """
    statechart: approval
    initial: asking
    states:
      asking: { ticket: ok, on: { ok: over, quit: over } }
      over: { end: done, output: "${event.data}" }
"""
PARENT = "flow: f\nstages: { a: { job: { machine: ./c.yaml } } }"
ONE_JOB = "flow: f\nstages: { a: { job: { script: ./a.js, input: '${input}' } } }"
EFFECT = """
    flow: f
    stages:
      pure: { job: ./pure.js }
      send: { job: { script: ./send.js, allow: [disk] } }
      last: { follows: [pure, send], job: ./last.js }
    output: ["${stages.pure.output}", "${stages.send.output}", "${stages.last.output}"]
"""
NO_RUN = "20200101T000000-0000000000"
_names = (f"tenant{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The address of a Temporal server, and the directory of the store that its worker serves."""
    directory = tmp_path_factory.mktemp("cluster")
    with private_temporal_server(directory) as address, worker(address, directory / "store"):
        yield address, directory


@pytest.fixture(scope="module", params=["local", "remote", "temporal", "remote-temporal"])
def open_runs(request, tmp_path_factory):
    """Gives a function that opens a `Runs` with nothing in it."""
    address, directory = None, tmp_path_factory.mktemp("runs")
    if "temporal" in request.param:
        address, directory = request.getfixturevalue("cluster")
    if request.param == "local":
        yield lambda: corbie.open_store(directory / next(_names))
    elif request.param == "temporal":
        with corbie.open_temporal(address, store=directory / "store") as runs:
            yield lambda: runs.for_tenant(next(_names))
    else:
        with Server(directory, *(["--temporal", address] if address else [])) as server:
            yield lambda: corbie.open_server(server.url, server.tenant().token)
            assert [line for line in server.log() if line["event"] == "fault"] == []


@pytest.fixture
def runs(open_runs):
    with open_runs() as runs:
        yield runs


@pytest.fixture
def write(tmp_path):
    """Writes a machine, the child `c.yaml` and some scripts; gives the machine's path."""

    def write(machine, **scripts):
        files = {f"{name}.js": source for name, source in scripts.items()}
        return lay_out(tmp_path, {"main.yaml": machine, "c.yaml": APPROVAL, **files}) / "main.yaml"

    return write


def contents(runs, blob):
    return b"".join(runs.read_blob(blob))


def test_no_method_is_left_out():
    used = set(re.findall(r"\.(\w+)", Path(__file__).read_text()))
    methods = {name for name, _ in inspect.getmembers(Storage, inspect.isfunction)}
    assert issubclass(Storage, Runs)
    assert {name for name in methods if not name.startswith("_")} - used == set()


def test_a_run_gives_its_output_cost_and_permissions(runs, write, tmp_path):
    write("", a="fs.write('x', { text: '' }); return [input.n + 1, blobs.read(input.file)]", b="é")
    files = {"file": tmp_path / "b.js"}
    run = runs.run(
        tmp_path / "a.js", input={"n": 1}, input_files=files, allow=["disk"], labels={"k": "v"}
    )
    assert (run.status, run.output, run.labels) == ("done", [2, "é"], {"k": "v"})
    assert (run.used, run.cost.jobs, run.parent) == (["fs.write:x"], 1, None)
    assert type(run) is corbie.Run
    assert runs.show(run.id) == runs.show(run.id[-8:]) == runs.wait(run.id[-8:]) == run


def test_a_failure_is_a_result(runs, write):
    run = runs.run(write(ONE_JOB, a="fs.read('notes')"))
    assert (run.status, run.failure, run.refused) == ("failed", "denied", "fs.read:notes")
    assert jobs_started(runs, run.id) == ["a"]


def test_a_start_that_is_refused_stores_nothing(runs, write):
    with pytest.raises(corbie.InvalidDefinition):
        runs.start(write("flow: f\nstages: 7"))
    with pytest.raises(corbie.UsageError, match="nett"):
        runs.start(write(APPROVAL), allow=["nett"])
    with pytest.raises(corbie.UnknownName, match="there is no blob"):
        runs.start(write(APPROVAL), input=corbie.Blob("0" * 64, 1, ""))
    blob = runs.put_blob([b"a"], "")
    with pytest.raises(corbie.UsageError, match="does not have 2 bytes"):
        runs.start(write(APPROVAL), input=corbie.Blob(blob.hash, 2, ""))
    assert runs.ls() == []


def test_a_run_is_submitted_again_from_its_request_and_a_key_starts_one(runs, write):
    first = runs.run(write(ONE_JOB, a="return input"), input=[1, b"two"], labels={"k": "v"})
    definition, request = runs.request_of(first.id[-8:])
    assert (request.input, request.labels) == (first.output, {"k": "v"})
    one, again, other = (
        runs.submit(new_run_id(), definition, request, {}, idempotency_key=key) for key in "aab"
    )
    assert one == again != other
    assert runs.wait(one).output == runs.wait(other).output == first.output
    assert len(runs.ls()) == 3


@pytest.mark.parametrize("id", [NO_RUN, "nothing", "%", "", "../id"])
def test_an_unknown_run_is_an_error_for_every_method(runs, id):
    for act in (
        *(runs.show, runs.wait, runs.record, runs.nodes, runs.tickets, runs.request_of),
        *(runs.cancel, runs.resume, runs.is_driven, runs.retry),
        lambda id: runs.ls(parent=id),
        lambda id: runs.send(id, "quit"),
        lambda id: runs.reply(id, "ticket"),
        lambda id: list(runs.entries(id)),
        lambda id: list(runs.follow(id)),
    ):
        with pytest.raises(corbie.UnknownName):
            act(id)


def test_listing(runs, write):
    ok = runs.run(write(ONE_JOB, a="return 1"), labels={"team": "a'\"=", "x": "1"}).id
    bad = runs.run(write(ONE_JOB, a="throw 1"), labels={"team": "b"}).id
    live = runs.start(write(APPROVAL))

    def listed(**filters):
        return [run.id for run in runs.ls(**filters)]

    assert listed() == [live, bad, ok]
    assert listed(statuses=["failed", "done"], limit=1) == [bad]
    assert listed(labels={"team": "a'\"="}) == listed(before=bad) == [ok]
    assert listed(labels={"team": "b", "x": "1"}) == listed(limit=0) == listed(parent=ok) == []
    assert listed(statuses=["running", "waiting"]) == runs.resume() == [live]
    assert [(run.output, run.used) for run in runs.ls()] == [(None, [])] * 3
    assert runs.resume(live[-8:]) == [live]
    assert runs.is_driven(live)
    assert runs.why_stuck(live) is None


def test_the_record_is_read_in_pages_or_followed(runs, write):
    id = runs.start(write(ONE_JOB, a="log('hi'); emit('made', blobs.make('x'))"))
    entries = list(runs.follow(id))
    kinds = ["run_started", "job_started", "log", "emit", "job_ended", "run_ended"]
    assert [(entry.number, entry.kind) for entry in entries] == list(enumerate(kinds, 1))
    assert runs.record(id) == list(runs.entries(id)) == runs.record(id, after=-99) == entries
    assert runs.record(id, after=1, limit=2) == entries[1:3]
    assert runs.record(id, after=-2) == list(runs.follow(id, after=4)) == entries[4:]
    assert list(runs.watch(id)) == [runs.show(id)]
    assert runs.record(id, after=6) == runs.record(id, limit=0) == []
    (blob,) = (field for field in entries[3].fields.values() if type(field) is corbie.Blob)
    assert contents(runs, blob) == b"x"


def test_a_page_of_the_record_is_as_long_as_was_asked(runs, write):
    id = runs.run(write(ONE_JOB, a="for (let n = 0; n < 1100; n++) emit('n', n)")).id
    assert (len(runs.record(id)), len(runs.record(id, limit=1050))) == (1000, 1050)
    assert len(runs.record(id, limit=5000)) == len(list(runs.entries(id))) == 1104


def test_of_many_answers_to_a_childs_ticket_one_counts(runs, write):
    id = runs.start(write(PARENT))
    (ticket,) = eventually(lambda: runs.tickets(id[-9:]))
    child = runs.show(ticket.run[-9:])
    assert (child.status, child.parent, child.tickets) == ("waiting", id, {"ok": ticket.value})
    assert runs.tickets(child.id) == [ticket]
    assert runs.request_of(child.id) == runs.request_of(id)
    assert {node.name: at.status for node, at in runs.nodes(child.id)}["asking"] == "active"
    for run, value in (child.id, "0" * 36), (id, ticket.value):
        with pytest.raises(corbie.UnknownName, match="open ticket"):
            runs.reply(run, value, "forged")

    def is_taken(answer):
        try:
            runs.reply(child.id, ticket.value, answer)
        except corbie.UnknownName:
            return False
        return True

    with ThreadPoolExecutor() as threads:
        taken = list(threads.map(is_taken, range(4)))
    assert taken.count(True) == 1
    assert runs.tickets(id) == []
    assert runs.wait(id).output == taken.index(True)
    assert [run.id for run in runs.ls(parent=id)] == [child.id]
    assert {entry.run for entry in runs.entries(child.id)} == {child.id}
    assert {entry.run for entry in runs.entries(id)} == {id, child.id}
    assert [(node.name, at.status) for node, at in runs.nodes(id)] == [("a", "done")]


def test_an_event_with_blobs_and_their_look_alikes_reaches_a_live_run_only(runs, write):
    id = runs.start(write(APPROVAL))
    assert runs.wait(id, 0.05).is_live
    assert not runs.is_stalled(next(runs.watch(id)))
    with pytest.raises(corbie.UsageError, match="kept for Corbie's own"):
        runs.send(id, "done")
    with pytest.raises(corbie.UnknownName, match="there is no blob"):
        runs.send(id, "quit", corbie.Blob("0" * 64, 1, ""))
    blob = runs.put_blob([b"a", b"b"], "text/plain")
    fake = {"$blob": blob.hash, "size": 2, "type": "text/plain"}
    runs.send(id[-8:], "quit", [blob, fake, b"bytes"])
    real, data, made = runs.wait(id).output
    assert (real, data, contents(runs, made)) == (blob, fake, b"bytes")
    with pytest.raises(corbie.UnknownName, match="has ended"):
        runs.send(id, "quit")


def test_a_cancel_reaches_children_and_leaves_an_ended_run_alone(runs, write):
    id = runs.start(write(PARENT))
    eventually(lambda: runs.tickets(id))
    runs.cancel(id[-8:])
    cancelled = runs.wait(id)
    assert [run.status for run in (cancelled, *runs.ls(parent=id))] == ["cancelled"] * 2
    assert runs.tickets(id) == []
    runs.cancel(id)
    assert runs.show(id) == cancelled


def test_a_retry_keeps_finished_jobs_with_their_emits_and_blobs(runs, write):
    machine = """
        flow: f
        stages:
          list: { job: ./list.js }
          make: { each: { emitted: list }, job: { script: ./make.js, input: "${item}" } }
          last: { job: { script: ./last.js, input: "${stages.make.output}" } }
        output: ${stages.last.output}
    """
    scripts = {"list": 'emit("n", 1); emit("n", 2)', "make": "return blobs.make(`blob ${input}`)"}
    failed = runs.run(write(machine, **scripts, last="throw 1"), labels={"k": "v"})
    assert jobs_started(runs, failed.id) == ["last", "list", "make.0", "make.1"]
    again = runs.wait(runs.retry(failed.id[-8:]))
    write(machine, last="return input.map((entry) => blobs.read(entry.output))")
    mended = runs.wait(runs.retry(failed.id))
    assert (mended.output, mended.labels) == (["blob 1", "blob 2"], {"k": "v"})
    assert jobs_started(runs, again.id) == jobs_started(runs, mended.id) == ["last"]
    assert runs.request_of(mended.id)[1].retry_of == again.id
    with pytest.raises(corbie.UsageError, match="is done"):
        runs.retry(mended.id)


@pytest.mark.parametrize(
    ("choice", "output", "started"),
    [("keep", [1, "old", 3], ["last"]), ("redo", [1, "new", 3], ["last", "send"])],
)
def test_a_retry_repeats_an_effect_only_if_told_to(runs, write, choice, output, started):
    send = "fs.write('a', { text: '' }); return "
    id = runs.run(write(EFFECT, pure="return 1", send=f"{send}'old'", last="throw 1")).id
    write(EFFECT, send=f"{send}'new'", last="return 3")
    with pytest.raises(corbie.UsageError, match="send"):
        runs.retry(id)
    with pytest.raises(corbie.UsageError, match="typo"):
        runs.retry(id, **{choice: ["typo"]})
    assert len(runs.ls()) == 1
    run = runs.wait(runs.retry(id, **{choice: ["send"]}))
    assert (run.output, jobs_started(runs, run.id)) == (output, started)


def test_only_a_top_run_that_is_over_is_retried_and_once_at_a_time(runs, write):
    id = runs.start(write(PARENT))
    (ticket,) = eventually(lambda: runs.tickets(id))
    with pytest.raises(corbie.UsageError, match="only a top run"):
        runs.retry_request(id, (), ())
    runs.cancel(id)
    runs.wait(id)
    with pytest.raises(corbie.UsageError, match="a child of"):
        runs.retry(ticket.run)
    later = runs.retry(id)
    with pytest.raises(corbie.UsageError, match=later):
        runs.retry(id)


def test_blobs(runs):
    blob = runs.put_blob([b"a", b"", b"b" * 200_000], "text/plain")
    assert (blob.size, blob.type) == (200_001, "text/plain")
    assert contents(runs, blob) == b"a" + b"b" * 200_000
    assert contents(runs, runs.put_blob([], "")) == b""
    with pytest.raises(corbie.UnknownName, match="there is no blob"):
        contents(runs, corbie.Blob("0" * 64, 1, ""))


def test_stored_secrets_serve_every_run_unless_it_has_its_own(runs, write, tmp_path):
    write("", a='return ["A", "B"].map((name) => fs.write(name, { secret: secrets.get(name) }))')
    allow = ["disk", "secret:A@*", "secret:B@*"]
    for name in "B", "A", "é?#%":
        runs.set_secret(name, "replaced")
        runs.set_secret(name, "stored-elderflower")
    assert runs.secret_names() == ["A", "B", "é?#%"]
    run = runs.run(tmp_path / "a.js", allow=allow, secrets={"B": "own-elderflower"})
    assert run.output == [18, 15]
    runs.remove_secret("A")
    with pytest.raises(corbie.UnknownName, match="there is no stored secret A"):
        runs.remove_secret("A")
    assert "corbie secret set A" in runs.run(tmp_path / "a.js", allow=allow).error


def test_runs_that_are_kept_apart_see_nothing_of_each_other(runs, open_runs, write):
    run = runs.run(write(ONE_JOB, a="return blobs.make('mine')"))
    runs.set_secret("K", "quince-jelly")
    other = open_runs()
    try:
        assert (other.ls(), other.secret_names()) == ([], [])
        for act in lambda: other.show(run.id), lambda: contents(other, run.output):
            with pytest.raises(corbie.UnknownName):
                act()
    finally:
        other.close()


def test_collecting_removes_what_has_expired_unless_a_server_does(runs, write):
    brief, kept = (runs.run(write(f"{ONE_JOB}\nkeep: {keep}", a="1")) for keep in ("1ms", "1h"))
    if not isinstance(runs, Storage):
        with pytest.raises(corbie.UsageError, match="collects by itself"):
            runs.collect()
        return
    assert runs.collect().runs == 1
    assert [run.id for run in runs.ls()] == [kept.id]
    with pytest.raises(corbie.UnknownName):
        runs.show(brief.id)


# Storage


@pytest.fixture(scope="module", params=["local", "temporal"])
def hosting(request, tmp_path_factory):
    address, directory = None, tmp_path_factory.mktemp("hosting")
    if request.param == "temporal":
        address, directory = request.getfixturevalue("cluster")
    with (
        closing(Forker()) as forker,
        closing(Hosting(directory / "store", forker, [], address, None)) as hosting,
    ):
        yield hosting
        hosting.storage.drain(0)


@pytest.fixture
def tenant(hosting):
    """Gives a function that adds a tenant with some quotas, and gives its `Storage`."""

    def tenant(**quotas):
        added = hosting.tenants.add(f"own-{next(_names)}", lambda t: t.changed((), (), (), quotas))
        return hosting.storage.for_tenant(added.id)

    return tenant


def test_stored_bytes_are_refused_with_what_filled_the_quota(tenant, write):
    runs = tenant(stored="300KB")
    blob = runs.put_blob([bytes(200_000)], "")
    assert runs.blob_size(blob.hash) == 200_000 <= runs.usage().stored_bytes < 210_000
    full = "the quota of 300KB of stored bytes is used up, by "
    with pytest.raises(QuotaExceeded, match=rf"^{full}[\d.]+KB of blobs$"):
        runs.put_blob([b"a" * 100_000] * 2, "")
    with pytest.raises(QuotaExceeded, match=rf"^{full}.* of blobs and .* of runs' inputs"):
        runs.start(write(APPROVAL), input="a" * 150_000)
    assert runs.ls() == []
    run = runs.run(write(ONE_JOB, a="return blobs.make('a'.repeat(150_000))"))
    assert re.search(rf"{full}[\d.]+KB of blobs", run.error)
    assert runs.put_blob([b"What was refused takes no room."], "").size


def test_unfinished_runs_are_counted_and_bounded(tenant, write):
    runs = tenant(queued_runs="1")
    request = runs.request_of(runs.run(write(ONE_JOB, a="1")).id)[1]
    definition = corbie.load(write(APPROVAL))

    def submit(key):
        return runs.submit(new_run_id(), definition, request, {}, idempotency_key=key)

    assert submit("a") == submit("a") == runs.run_with_key("a")
    with pytest.raises(QuotaExceeded, match="queued_runs, which is 1"):
        submit("b")
    assert runs.run_with_key("b") is None
    usage = runs.usage()
    assert (usage.runs, usage.live_runs, usage.jobs) == (2, 1, 1)


def test_a_watcher_hears_of_an_end_if_the_backend_says_so(tenant, write):
    runs, heard = tenant(), []
    id = runs.start(write(APPROVAL))
    with runs.watching(id, lambda: heard.append(id)):
        runs.cancel(id)
        runs.wait(id)
        eventually(lambda: bool(heard) == runs.reports_ends)
    assert runs.retried_as(id) is None
    assert runs.retry(id) == runs.retried_as(id)


def test_tenants_are_counted_collected_and_removed_together(hosting, tenant, write):
    storage, gone, kept = hosting.storage, tenant(), tenant()
    kept.run(write(f"{ONE_JOB}\nkeep: 1ms", a="1"))
    for runs in gone, kept:
        runs.set_secret("K", "quince-jelly")
    gone.start(write(ONE_JOB, a="for (;;) {}"))
    eventually(lambda: storage.job_counts() == (1, 0))
    assert storage.faults() == {}
    assert storage.collect_tenants([gone.tenant, kept.tenant]).runs == 1
    assert storage.remove_tenants({gone.tenant, "never used"}) == [gone.tenant]
    assert (gone.ls(), gone.secret_names(), kept.secret_names()) == ([], [], ["K"])
    eventually(lambda: storage.job_counts() == (0, 0))
