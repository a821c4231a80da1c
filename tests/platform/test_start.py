"""A computer that Corbie cannot work on gets one sentence, and the package declares its needs."""

import ast
import resource
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.command import corbie
from tests.support.files import lay_out

TOP = Path(__file__).parents[2]
OPEN = """
import corbie
try:
    corbie.open_temporary()
except corbie.CorbieError as error:
    print(error)
"""


def python(source, **options):
    return subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, **options)


def limited_to(gib):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (gib << 30, gib << 30))}


@pytest.mark.parametrize("command", ["test", "check"])
def test_an_address_space_limit(tmp_path, command):
    script = lay_out(tmp_path, {"a.js": "return 1"}) / "a.js"
    (line,) = corbie(command, script, status=1, **limited_to(4)).stderr.splitlines()
    assert line.startswith("corbie: the address space is limited to 4GB (ulimit -v 4194304)")
    assert f"corbie: {python(OPEN, **limited_to(4)).stdout}" == f"{line}\n"


def test_the_address_space_that_is_asked_for_is_enough(tmp_path):
    script = lay_out(tmp_path, {"a.js": "return 1"}) / "a.js"
    assert "output: 1" in corbie("test", script, **limited_to(17)).stdout


@pytest.mark.parametrize(("platform", "name"), [("darwin", "macOS"), ("win32", "Windows")])
def test_another_operating_system(platform, name):
    pretend = f"import sys; sys.platform = {platform!r}; sys.modules['fcntl'] = None\n"
    command = python(pretend + "import corbie.__main__ as command; command.main()")
    assert command.returncode == 1
    (line,) = command.stderr.splitlines()
    assert line.startswith(f"corbie: Corbie runs only on Linux, and this is {name};")
    assert f"corbie: {python(pretend + OPEN).stdout}" == f"{line}\n"


def requirements():
    project = tomllib.loads((TOP / "pyproject.toml").read_text())["project"]
    extras = (project["optional-dependencies"][extra] for extra in ("mcp", "server", "temporal"))
    return [Requirement(text) for texts in (project["dependencies"], *extras) for text in texts]


def test_every_dependency_has_a_lower_bound():
    unbounded = [r.name for r in requirements() if all(s.operator != ">=" for s in r.specifier)]
    assert not unbounded


def test_every_imported_library_is_declared():
    imported = set()
    for path in (*TOP.glob("corbie/**/*.py"), *TOP.glob("plugins/**/*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    declared = {"corbie", *(canonicalize_name(each.name) for each in requirements())}
    providers = packages_distributions()
    tops = {name.partition(".")[0] for name in imported} & providers.keys()
    assert {
        top for top in tops if declared.isdisjoint(map(canonicalize_name, providers[top]))
    } == set()
