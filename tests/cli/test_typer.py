"""corbie/cli/quick.py replaces a private function of typer's. These fail if typer changes it."""

import inspect
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer
import typer.core
from typer._coercion import RuntimeParam, build_runtime_param
from typer.testing import CliRunner

from corbie.cli.quick import quicken_typer
from tests.support.command import corbie
from tests.support.files import lay_out


def test_the_private_interface_is_as_expected():
    assert typer.core.build_runtime_param is build_runtime_param
    assert list(inspect.signature(build_runtime_param).parameters) == ["descriptor"]
    assert list(inspect.signature(RuntimeParam.coerce).parameters)[1:] == ["value", "param", "ctx"]


def test_values_are_those_that_typer_gives(monkeypatch):
    def parsed(words):
        app, seen = typer.Typer(), []

        @app.command()
        def command(
            text: str,
            many: list[str] | None = None,
            path: Path | None = None,
            count: Annotated[int, typer.Option(min=1)] = 1,
            flag: bool = False,
        ):
            seen.append((text, many, path, count, flag))

        return CliRunner().invoke(app, words).exit_code, seen

    lines = ["a", "1 --many x --many 2 --path p/q --count 3 --flag", "a --count 0", "a --count x"]
    own = [parsed(line.split()) for line in lines]
    monkeypatch.setattr(typer.core, "build_runtime_param", build_runtime_param)  # To restore it.
    quicken_typer()
    assert [parsed(line.split()) for line in lines] == own
    assert [status for status, _ in own] == [0, 0, 2, 2]


def test_a_short_command_imports_nothing_heavy(tmp_path):
    lay_out(tmp_path, {"a.js": "return 1"})
    words = "test", "a.js", "--input", "1", "--allow", "env", "--json"
    imports = corbie(*words, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "typer.core" in imports
    heavy = "pydantic", "httpx", "rich", "_ssl", "email.policy"
    assert [name for name in heavy if f" {name}\n" in imports] == []


def test_what_a_driver_skips_can_still_be_imported():
    program = (
        "from corbie.cli.quick import quicken_driver; quicken_driver()\n"
        "import ssl, email.mime.text as text\n"
        "print(ssl.create_default_context().check_hostname, text.MIMEText('a').get_payload())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True a\n"
