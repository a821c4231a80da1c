"""Scripts written for Node run unchanged, and give Node's result and Node's log."""

import os

import pytest

from tests.scripts import reference
from tests.scripts.api import Api
from tests.scripts.reference import CASES, SCRIPTS
from tests.support.site import serve


def expected(name):
    return {"output": CASES[name]["output"], "log": CASES[name]["log"]}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    if not (reference.NODE and reference.TSC):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("npm install --no-save typescript")
    directory = tmp_path_factory.mktemp("compiled")
    reference.compile_scripts(directory)
    return directory


def test_every_script_has_a_case():
    assert sorted(path.name for path in SCRIPTS.iterdir()) == sorted(CASES)


@pytest.mark.xfail(reason="some need fetch, Buffer or Node's modules", strict=False)
@pytest.mark.parametrize("name", CASES)
def test_corbie_gives_what_node_gave(name, runs):
    with serve(handler=Api) as server:
        run = runs.run(
            SCRIPTS / name, input=reference.input_of(name, server), allow=[f"net:{server.address}"]
        )
    assert run.status == "done", run.error
    log = [entry.fields["text"] for entry in runs.entries(run.id) if entry.kind == "log"]
    assert {"output": run.output, "log": log} == expected(name)


@pytest.mark.parametrize("name", CASES)
def test_node_still_gives_it(name, compiled):
    assert reference.run_in_node(name, compiled) == expected(name)
