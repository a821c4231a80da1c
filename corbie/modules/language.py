"""Tells TypeScript from JavaScript where a name does not, as in a blob. For workers only."""

import re
from contextlib import suppress

from corbie.core.media import essence_of
from corbie.modules.parser import Parser, SourceError
from corbie.modules.script import is_typescript
from corbie.sandbox.host import ScriptError
from corbie.sandbox.script import check_syntax

# `f<T>(x)` is also valid JavaScript, with another meaning. Nothing else in TypeScript is.
_TYPE_ARGUMENTS = r"<(?<=[\w$]<)[^;]{1,200}?(?<![=\s])>[(`]"


def javascript_of(source: str, type: str) -> str:
    """Erases types if the media type says TypeScript, or says nothing and it may matter."""
    language = essence_of(type)
    if language.endswith("typescript"):
        try:
            return _erased(source)
        except SourceError as error:
            raise _script_error(error) from None
    if not language.endswith("javascript") and re.search(_TYPE_ARGUMENTS, source):
        with suppress(SourceError):
            return _erased(source)
    return source


def javascript_after_failure(source: str, type: str) -> str | None:
    """What to run instead, if `source` never started because it is TypeScript.

    Looking only now keeps the parser away from the scripts that are JavaScript.
    """
    if essence_of(type).endswith(("javascript", "typescript")):
        return None
    if not (fault := check_syntax(source, "script")):
        return None
    try:
        erased = _erased(source)
    except SourceError as error:
        if error.line > fault[0]:  # It reads further as TypeScript.
            raise _script_error(error) from None
        return None
    return erased if erased != source else None


def with_naming_advice(error: ScriptError, source: str, path: str) -> ScriptError:
    """For a script that is named as JavaScript, says so if it would compile as TypeScript."""
    if error.type == "SyntaxError" and not is_typescript(path) and check_syntax(source, path):
        with suppress(SourceError):
            if not check_syntax(_erased(source), path):
                advice = "this is TypeScript, so end the file's name in .ts"
                return ScriptError(f"{error.message}; {advice}", error.stack, error.type)
    return error


def _erased(source: str) -> str:
    parser = Parser()
    parser.is_in_worker = True
    return parser.parse(source, is_typed=True).javascript


def _script_error(error: SourceError) -> ScriptError:
    place = f" at line {error.line}" if error.line else ""
    return ScriptError(error.cause + place, "", "SyntaxError")
