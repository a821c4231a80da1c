"""Keeps typer from importing pydantic, which would double the time of a short command.

Typer builds a pydantic validator for every parameter, given or not. Text and paths need none. This
is Corbie's only reach inside typer, and tests/cli/test_typer.py fails if typer changes that part.
"""

from pathlib import Path
from typing import Any

import typer.core
from typer._coercion import TypeDescriptor, build_runtime_param


class _Coercion:
    def __init__(self, descriptor: TypeDescriptor) -> None:
        self._descriptor = descriptor

    def coerce(self, value: Any, **context: Any) -> Any:
        wanted = self._descriptor.annotation
        if value is None or wanted is str:
            return value
        if wanted == list[str]:
            return list(value)
        if wanted is Path:
            return Path(value)
        return build_runtime_param(self._descriptor).coerce(value, **context)


def quicken_typer() -> None:
    vars(typer.core)["build_runtime_param"] = _Coercion
