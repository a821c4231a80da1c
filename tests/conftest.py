import itertools
import os

import pytest

import corbie


@pytest.fixture(scope="session", autouse=True)
def no_real_store(tmp_path_factory):
    """No test reaches the store or the key of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CORBIE_STORE", os.fspath(tmp_path_factory.mktemp("default") / "store"))
        patch.delenv("CORBIE_KEY_FILE", raising=False)
        yield


@pytest.fixture(scope="session")
def runs(no_real_store):
    """One temporary store, whose workers many tests share."""
    with corbie.open_temporary() as runs:
        yield runs


@pytest.fixture
def run_script(runs, tmp_path):
    """Runs JavaScript as a bare script in the test's directory, and gives the finished run."""
    numbers = itertools.count()

    def run(source, **options):
        path = tmp_path / f"script{next(numbers) or ''}.js"
        path.write_text(source)
        return runs.run(path, **options)

    return run
