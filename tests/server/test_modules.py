"""TypeScript and its imports on a server, whose confined workers erase the types."""

import pytest

import corbie
from tests.modules.test_imported_files import PROJECT
from tests.support.cases import CASES
from tests.support.files import lay_out

BLOBS = CASES["script_modules/a-blob-may-be-typescript-and-import"]


@pytest.mark.parametrize(
    ("files", "main", "output"),
    [
        (PROJECT, "a.ts", 1),
        (PROJECT, "main.yaml", {"a": 1, "b": 1}),
        (BLOBS["files"] | {"main.yaml": BLOBS["machine"]}, "main.yaml", BLOBS["expect"]["output"]),
    ],
)
def test_it_runs_as_it_does_here(server, tmp_path, monkeypatch, files, main, output):
    monkeypatch.chdir(lay_out(tmp_path, files))
    with corbie.open_server(server.url, server.tenant().token) as runs:
        run = runs.run(main)
    assert run.output == output, run.error
