"""The hosting page's commands, run against a server."""

import os
import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from corbie.hosting.quotas import Quotas
from tests.support.files import lay_out
from tests.support.server import Server
from tests.test_docs import DOCS, run_console

PAGE = (DOCS / "hosting.md").read_text()


def test_the_commands_do_what_the_page_shows(tmp_path):
    blocks = re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", PAGE)
    lay_out(tmp_path, {block.split()[1]: block for language, block in blocks if language == "js"})
    commands = "".join(block for language, block in blocks if language == "console")
    with Server(tmp_path) as server:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = {"CORBIE_STORE": os.fspath(server.store), "PATH": path, "no_proxy": "127.0.0.1"}
        run_console(commands.replace("http://127.0.0.1:8420", server.url), tmp_path, env)
    # A copy that had lost WAL would make every reader wait for every commit.
    with closing(sqlite3.connect(tmp_path / "backup/corbie.db")) as copy:
        assert copy.execute("PRAGMA journal_mode").fetchall() == [("wal",)]
    assert (tmp_path / "backup").stat().st_mode & 0o077 == 0


def test_the_table_of_quotas_is_current():
    table = PAGE.partition("## Quotas")[2].partition("## ")[0]
    assert dict(re.findall(r"(?m)^\| `(\w+)` \| (\S+) \|", table)) == Quotas().shown()
