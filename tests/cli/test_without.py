import pytest

import corbie as api
from corbie.client.api import policy_for
from tests.support.command import corbie, corbie_json
from tests.support.files import lay_out


def test_only_the_option_lets_programs_run_unconfined():
    assert not policy_for().allows_unconfined_programs
    assert policy_for(without=["landlock"]).allows_unconfined_programs
    with pytest.raises(api.UsageError, match='landlock, not "seccomp"'):
        api.open_temporary(without=["seccomp"])


def test_the_flag_goes_where_jobs_run(tmp_path):
    script = lay_out(tmp_path, {"a.js": "return 1"}) / "a.js"
    assert corbie_json("test", script, "--without", "landlock")[0]["output"] == 1
    undriven = corbie("run", "start", script, "--without", "landlock", status=2)
    assert "--without can be given only with --wait" in undriven.stderr
    for words in ("mcp", "--allow", "test"), ("test", script):
        assert "only choice" in corbie(*words, "--without", "limits", status=2).stderr
