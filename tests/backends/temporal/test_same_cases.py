"""The cases of machines and of modules that the local driver passes, on Temporal."""

import pytest

from tests.support.cases import CASES, start_case, two_sites
from tests.support.temporal import check_saved_changes, histories, replay

pytestmark = pytest.mark.xdist_group("temporal")

KINDS = ("flows", "statecharts", "agents", "script_modules")
NAMES = [name for name in CASES if name.startswith(KINDS)]


@pytest.fixture(scope="module")
def checks(request, cluster, tmp_path_factory):
    """Every selected case is started before the first is waited for."""
    tests = [test for test in request.session.items if getattr(test, "function", None) is test_case]
    with two_sites() as sites:
        with pytest.MonkeyPatch.context() as patch:
            checks = {
                name: start_case(name, cluster, sites, tmp_path_factory.mktemp("case"), patch)
                for name in (test.callspec.params["name"] for test in tests)
            }
        yield checks


@pytest.mark.parametrize("name", NAMES)
def test_case(name, checks):
    checks[name]()


def test_their_histories_replay_in_another_process(checks, cluster, address, store):
    sample = cluster.ls()[::4]
    assert sample
    replay(address, store, [one for run in sample for one in histories(address, run.id)])


def test_their_saved_changes_hold_their_whole_state(checks, cluster, address, store):
    for run in cluster.ls():
        check_saved_changes(address, store, histories(address, run.id))
