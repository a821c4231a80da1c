"""Compiles a required file in a worker, exactly as `require` does, without running any of it."""

import re
from typing import cast

from corbie.base.errors import LimitPassed
from corbie.base.limits import EXPRESSION_FUEL, GIB
from corbie.base.values import Value
from corbie.sandbox.host import Host, Meter
from corbie.sandbox.script import ScriptError, run_script

_PATH = "file.js"
_PLACE = re.compile(rf"(?s)(.*) at line (\d+), column \d+ in {re.escape(_PATH)}")
_USE_STRICT = re.compile(r"""(?s)(?:\s|//[^\n]*|/\*.*?\*/)*+(["']use strict["'])""")


def required_file_fault(source: str) -> list[Value] | None:
    """`[path, line, message]` of the first syntax error, as `CheckSyntax` gives it.

    The guest itself loads the file, since only it knows which files get strict mode.
    """
    source = re.sub("^#!", "//", source)
    directive = found[1] if (found := _USE_STRICT.match(source)) else ""
    unreachable = f"{directive}; return; {source}"
    try:
        run_script(
            f'require("./{_PATH}")',
            "main.js",
            input=None,
            job={},
            host=cast(Host, _OneFile(unreachable)),
            meter=Meter(GIB, 10 * EXPRESSION_FUEL),
            seed=0,
        )
    except (ScriptError, LimitPassed) as error:
        if isinstance(error, ScriptError) and (found := _PLACE.fullmatch(error.message)):
            return [_PATH, int(found[2]), found[1]]
        return [_PATH, 1, f"it cannot be compiled: {error}"]
    return None


class _OneFile:
    """The part of a `Host` that `require` uses."""

    def __init__(self, source: str) -> None:
        self._source = source

    def resolve(self, from_path: str, request: str) -> str:
        return _PATH

    def load(self, path: str) -> tuple[bool, Value]:
        return True, self._source

    def now_ms(self) -> float:
        return 0
