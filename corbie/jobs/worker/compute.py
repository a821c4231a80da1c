"""The work that a driver leaves to a worker because a hostile definition could make it endless."""

from collections.abc import Callable
from typing import cast

from corbie.core.errors import LimitExceeded
from corbie.jobs.model import (
    CheckImports,
    CheckSyntax,
    Computation,
    Computed,
    Expressions,
    Fit,
    LoadFiles,
)
from corbie.modules.resolving import Modules
from corbie.plugin.registry import plugin_named
from corbie.sandbox.expression import ExpressionError, evaluate
from corbie.sandbox.host import Host
from corbie.sandbox.script import check_imports, check_syntax

Loader = Callable[[LoadFiles], bytes]
"""Checks an uploaded definition. Its code is in a higher layer, so the process is handed it."""


def compute(task: Computation, load_files: Loader | None = None) -> Computed:
    match task:
        case Expressions():
            try:
                return Computed(
                    evaluate(task.sources, task.scope, task.rows, task.now_ms, task.seed)
                )
            except ExpressionError as error:
                return Computed(error=error.message, row=error.row, source=error.source)
            except LimitExceeded as error:
                return Computed(error=str(error))
        case Fit():
            from corbie.formats.schema.json_schema import fit_schema

            return Computed(list(fit_schema(task.schema, task.value)))
        case LoadFiles():
            assert load_files, "only a worker loads uploads"
            return Computed([load_files(task)])
        case CheckSyntax():
            fault = check_syntax(task.source, "script", task.is_required, task.is_imported)
            return Computed([fault[0], fault[2]] if fault else [])
        case CheckImports(script=script):
            host = cast(Host, _ImportsHost(script))
            found = check_imports(script.sources[script.main], script.main, task.names, host)
            return Computed(list(found or ()))


class _ImportsHost(Modules):
    """The part of a `Host` that finds modules."""

    def calls_of(self, plugin: str) -> dict[str, bool] | None:
        found = plugin_named(plugin)
        return dict.fromkeys(found.calls, False) if found else None

    def now_ms(self) -> float:
        return 0.0
