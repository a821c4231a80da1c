"""Scripts written for Node run unchanged, and give Node's result and Node's log."""

import os

import pytest

from tests.scripts import reference
from tests.scripts.api import Api
from tests.scripts.reference import CASES, SCRIPTS
from tests.support.site import serve

LOGS_AN_OBJECT = "link-header-pages.js"
READS_PROCESS_ENV = "oauth-token.js"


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


def run_here(name, runs):
    with serve(handler=Api) as server:
        run = runs.run(
            SCRIPTS / name, input=reference.input_of(name, server), allow=[f"net:{server.address}"]
        )
    return run, [entry.fields["text"] for entry in runs.entries(run.id) if entry.kind == "log"]


@pytest.mark.parametrize("name", sorted(CASES.keys() - {LOGS_AN_OBJECT, READS_PROCESS_ENV}))
def test_corbie_gives_what_node_gave(name, runs):
    run, log = run_here(name, runs)
    assert run.status == "done", run.error
    assert {"output": run.output, "log": log} == expected(name)


def test_a_logged_object_is_json_where_node_has_a_format_of_its_own(runs):
    run, log = run_here(LOGS_AN_OBJECT, runs)
    assert (run.status, run.output) == ("done", expected(LOGS_AN_OBJECT)["output"])
    assert log == ['Issues by label: {"bug":3,"docs":1,"feature":1}']


def test_a_script_that_reads_process_env_is_told_what_to_write(runs):
    run, _ = run_here(READS_PROCESS_ENV, runs)
    assert run.failure == "error"
    assert "env.get" in run.error


@pytest.mark.parametrize("name", CASES)
def test_node_still_gives_it(name, compiled):
    assert reference.run_in_node(name, compiled) == expected(name)
