"""Keeps libraries from importing what a short command does not use.

Typer builds a pydantic validator for every parameter, which would double the command's time. Text
and paths need none. This is Corbie's only reach inside typer, and tests/cli/test_typer.py fails if
typer changes that part, or if any of these imports comes back.
"""

import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import typer.core
from typer._coercion import TypeDescriptor, build_runtime_param

from corbie.core.encoding import pack
from corbie.core.values import Blob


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


def quicken_driver() -> None:
    """Skip a tenth of the start of a command that drives runs. Later imports are unaffected."""
    stand_ins: dict[str, Any] = {
        "ssl": None,  # asyncio then does without TLS; only workers make a job's connections.
        # cbor2 imports all of `email` on meeting its first struct, in case it must pack a message.
        "email.mime.text": SimpleNamespace(MIMEText=type("Unused", (), {})),
    }
    absent = stand_ins.keys() - sys.modules.keys()
    sys.modules.update({name: stand_ins[name] for name in absent})
    try:
        import asyncio  # noqa: F401

        pack(Blob("", 0, ""))
    finally:
        for name in absent:
            del sys.modules[name]
