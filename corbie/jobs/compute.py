"""The work that a driver leaves to a worker because a hostile definition could make it endless."""

from importlib import import_module

from corbie.base.errors import LimitPassed
from corbie.jobs.model import Apply, CheckSyntax, Computation, Computed, Expressions, Fit
from corbie.sandbox.expression import ExpressionError, evaluate
from corbie.sandbox.script import check_syntax


def compute(task: Computation) -> Computed:
    match task:
        case Expressions():
            try:
                return Computed(
                    evaluate(task.sources, task.scope, task.rows, task.now_ms, task.seed)
                )
            except ExpressionError as error:
                return Computed(error=error.message, row=error.row, source=error.source)
            except LimitPassed as error:
                return Computed(error=str(error))
        case Fit():
            from corbie.reading.shapes import fit_schema

            return Computed(list(fit_schema(task.schema, task.value)))
        case Apply():
            return Computed([getattr(import_module(task.module), task.function)(task.argument)])
        case CheckSyntax():
            found = ((path, check_syntax(source, path)) for path, source in task.sources.items())
            return Computed([[path, fault[0], fault[2]] for path, fault in found if fault])
