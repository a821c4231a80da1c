"""What a store holds grows with the work, and shrinks again."""

import os
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corbie
from corbie.backends.sqlite import store as stores
from corbie.core.encoding import pack
from corbie.engine.parts import Parts
from corbie.platform.disks import network_type_of
from tests.support.command import eventually
from tests.support.files import lay_out

MB = 1 << 20
TABLE = """
    const rows = Array.from({ length: 5000 }, (_, n) => [`k${n}`, `${n}`.repeat(30)])
    return Object.fromEntries(rows)
"""


def bytes_in(directory):
    return sum(path.stat().st_size for path in directory.glob("corbie.db*"))


@pytest.mark.parametrize(
    "job",
    [
        "script: ./pick.js",
        """machine: { flow: c, stages: { p: { job: {
            script: ./pick.js, input: "${input}", allow: [disk] } } } }""".replace("\n", ""),
    ],
)
def test_a_value_that_items_share_is_stored_once_and_survives_a_restart(tmp_path, job):
    machine = f"""
        flow: f
        stages:
          table: {{ job: ./table.js }}
          pick:
            each: {list(range(40))}
            job:
              {job}
              allow: [disk]
              input: {{ with: {{ table: "${{stages.table.output}}" }}, n: "${{item}}" }}
        output: ${{stages.pick.output.map((each) => each.output)}}
    """
    pick = f"""
        log("waiting"); while (!fs.exists("{tmp_path}/go"));
        return input.with.table[`k${{input.n}}`].length
    """
    lay_out(tmp_path, {"f.yaml": machine, "table.js": TABLE, "pick.js": pick})
    with corbie.open_store(tmp_path / "store") as runs:
        id = runs.start(tmp_path / "f.yaml")
        eventually(lambda: any(entry.kind == "log" for entry in runs.entries(id)))
    assert bytes_in(tmp_path / "store") < 3 * MB  # The table takes 0.6.
    (tmp_path / "go").touch()
    with corbie.open_store(tmp_path / "store") as runs:
        assert runs.wait(id, 100).output == [30] * 10 + [60] * 30
        assert runs.store.query("SELECT count(*) FROM parts") == [(0,)]


large = st.sampled_from(["a" * 20_000, "b" * 9000, list(range(9000))])
values = st.recursive(
    large | st.integers(),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=2), inner, max_size=4)
    ),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(values, max_size=3))
def test_what_is_split_into_parts_joins_up_again(inputs):
    writer, reader = Parts(), Parts()
    for value in inputs:
        written, read = [], []
        body = pack(writer.split(value, written))
        assert reader.join(body, lambda hash: writer.known[hash].body, read) == value
        assert sorted(read) == sorted(written)


def test_gc_gives_the_disk_back(tmp_path):
    machine = "flow: f\nkeep: 1ms\nstages: { a: { job: ./big.js } }"
    lay_out(
        tmp_path,
        {"f.yaml": machine, "big.js": "for (let n = 0; n < 400; n++) log('x'.repeat(6e4))"},
    )
    with corbie.open_store(tmp_path / "store") as runs:
        runs.run(tmp_path / "f.yaml")
        assert bytes_in(tmp_path / "store") > 20 * MB
        time.sleep(0.01)
        runs.collect()
        assert bytes_in(tmp_path / "store") < MB


def test_a_temporary_store_forgets_old_runs_but_none_that_is_still_wanted(tmp_path):
    script = corbie.load(lay_out(tmp_path, {"a.js": "return blobs.make(`${input}`)"}) / "a.js")
    with corbie.open_temporary(keep=4) as runs:
        unread = runs.start(script, input="unread")
        held = runs.run(script, input="held").output
        ids = [runs.run(script, input=n).id for n in range(30)]
        assert len(runs.ls()) <= 7
        assert len(list(runs.store.blobs("").hashes())) <= 7
        with pytest.raises(corbie.UnknownName):
            runs.show(ids[0])
        assert b"".join(runs.read_blob(runs.show(ids[-4]).output)) == b"26"
        assert b"".join(runs.read_blob(held)) == b"held"
        assert b"".join(runs.read_blob(runs.wait(unread).output)) == b"unread"


@pytest.mark.parametrize("type", ["nfs4", "cifs", "fuse.sshfs"])
def test_a_store_on_a_network_disk_is_refused(tmp_path, monkeypatch, type):
    device = tmp_path.stat().st_dev
    line = f"36 25 {os.major(device)}:{os.minor(device)} / /home rw shared:1 - {type} nas:/home rw"
    lay_out(tmp_path, {"mounts": f"25 1 999:1 / / rw - ext4 /dev/sda1 rw\n{line}\n"})
    monkeypatch.setattr(
        stores, "network_type_of", lambda at: network_type_of(at, tmp_path / "mounts")
    )
    with pytest.raises(corbie.StoreError, match=rf"network disk \({type}\).*--store"):
        corbie.open_store(tmp_path / "store")
    assert not (tmp_path / "store/corbie.db").exists()


def test_a_stage_iterates_over_a_computed_list_larger_than_any_one_value(runs, tmp_path):
    machine = f"""
        flow: f
        stages:
          made: {{ each: {list(range(30))}, job: {{ script: ./big.js, input: "${{item}}" }} }}
          read:
            each: ${{stages.made.output.filter((each) => each.item > 0)}}
            job: {{ script: ./size.js, input: "${{item.output}}" }}
        output: ${{stages.read.output.length}}
    """
    files = {"f.yaml": machine, "big.js": "return 'x'.repeat(1e7)", "size.js": "return 1"}
    run = runs.run(lay_out(tmp_path, files) / "f.yaml")
    assert (run.error, run.output) == (None, 29)
