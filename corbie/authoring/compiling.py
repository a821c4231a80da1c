"""Compiles a required file in a worker, exactly as `require` does, without running any of it."""

from corbie.base.values import Value
from corbie.sandbox.script import check_syntax


def required_file_fault(source: str) -> list[Value] | None:
    """`[path, line, message]` of the first syntax error, as `CheckSyntax` gives it."""
    fault = check_syntax(source, "file.js", is_required=True)
    return ["file.js", fault[0], fault[2]] if fault else None
