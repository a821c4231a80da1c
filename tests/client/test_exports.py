"""Every type and error that the public API hands out can be imported from `corbie`."""

import ast
import inspect
import subprocess
import sys
import typing
from pathlib import Path

import corbie
from corbie.core import errors

ROOT = Path(corbie.__file__).parent
PUBLIC = [getattr(corbie, name) for name in corbie.__all__]
PUBLIC += [corbie.entries.Details, *corbie.entries.KINDS.values()]
OPAQUE = (corbie.Definition,)  # It is only passed back to `start`.


def classes_in(hint):
    if isinstance(hint, type) and hint.__module__.startswith("corbie."):
        yield hint
    for part in hint if isinstance(hint, list) else typing.get_args(hint):
        yield from classes_in(part)


def hints_of(thing):
    if inspect.isclass(thing):
        yield from typing.get_type_hints(thing).values()
        for name, member in inspect.getmembers(thing):
            function = member.fget if isinstance(member, property) else member
            if inspect.isfunction(function) and not name.startswith("_"):
                yield from hints_of(function)
    elif inspect.isfunction(thing):
        yield from typing.get_type_hints(thing, localns=vars(corbie)).values()


def test_each_type_in_a_public_signature_is_exported():
    found = {
        kind
        for thing in PUBLIC
        if thing not in OPAQUE
        for hint in hints_of(thing)
        for kind in classes_in(hint)
    }
    assert {corbie.Cost, corbie.Node, corbie.Options, corbie.Handled, corbie.Schedule} <= found
    assert [kind for kind in found if kind not in PUBLIC] == []


def test_each_error_that_the_api_names_is_exported():
    """A `CallError` goes from a plugin to a script, and never to the caller."""
    paths = [*ROOT.glob("client/**/*.py"), *ROOT.glob("backends/**/runs.py")]
    paths += [ROOT / "engine/starting.py", ROOT / "engine/errors.py", ROOT / "engine/quotas.py"]
    nodes = (node for path in paths for node in ast.walk(ast.parse(path.read_text())))
    raised = (node.exc for node in nodes if isinstance(node, ast.Raise) and node.exc)
    named = {getattr(getattr(error, "func", None), "id", "") for error in raised} & {*vars(errors)}
    direct = {kind.__name__ for kind in errors.CorbieError.__subclasses__()} & {*vars(errors)}
    assert "UsageError" in named
    assert named | (direct - {"CallError"}) <= set(corbie.__all__)


def test_only_a_server_costs_an_http_client():
    local = [name for name in corbie.__all__ if "client.http" not in str(getattr(corbie, name))]
    code = f"import sys; from corbie import {', '.join(local)}; assert 'httpx' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
