"""Parses scripts where the work can be stopped.

The parser is native code that hostile text can keep busy for very long. So only a worker, which its
parent can kill, runs it in its own process. Any other process starts a child for it.
"""

import marshal
import os
import sys
from typing import NamedTuple

from corbie.core.limits import GIB, KIB, PARSE_TIMEOUT_MS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from subprocess import Popen

_MEMORY_BYTES_MAX = 2 * GIB
_CACHED_FILES_MAX = 128
_CACHED_CHARACTERS_MAX = 128 * KIB
_BOOT = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as parser; parser.serve()"


class SourceError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(line, cause)
        self.line = line
        self.cause = cause


class Parsed(NamedTuple):
    javascript: str
    requests: list[tuple[str, int, bool, str]]
    """As `syntax.requests_in` gives them."""


_cache: dict[tuple[str, bool], Parsed] = {}  # A program may load the same script for every run.


class Parser:
    def __init__(self) -> None:
        self.is_in_worker = False
        self._child: Popen[bytes] | None = None

    def parse(self, source: str, *, is_typed: bool) -> Parsed:
        """Raises `SourceError` for TypeScript's syntax, or a limit. QuickJS checks JavaScript's."""
        if parsed := _cache.get((source, is_typed)):
            return parsed
        first, second = (_answer if self.is_in_worker else self._ask_child)(source, is_typed)
        if isinstance(first, int):
            raise SourceError(first, str(second))
        assert isinstance(second, list)
        parsed = Parsed(first, second)
        if len(source) <= _CACHED_CHARACTERS_MAX:
            if len(_cache) >= _CACHED_FILES_MAX:
                _cache.clear()
            _cache[source, is_typed] = parsed
        return parsed

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()
            child.communicate()

    def _ask_child(self, source: str, is_typed: bool) -> "_Answer":
        import subprocess

        child = self._child = self._child or subprocess.Popen(
            [sys.executable, "-I", "-c", _BOOT, *(p for p in sys.path if p not in ("", "."))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: os.environ[name] for name in os.environ.keys() & {"LD_LIBRARY_PATH"}},
        )
        assert child.stdin and child.stdout
        try:
            marshal.dump((source, is_typed), child.stdin)
            child.stdin.flush()
            answer: _Answer = marshal.load(child.stdout)
        except (EOFError, BrokenPipeError):
            self.close()
            return 0, "parsing it takes too much time or memory; split or simplify it"
        return answer


_Answer = tuple[str, list[tuple[str, int, bool, str]]] | tuple[int, str]
"""The fields of a `Parsed`, or of a `SourceError`."""


def _answer(source: str, is_typed: bool) -> _Answer:
    if is_typed:
        from corbie.modules.typescript import TypeScriptError, erase_types

        try:
            source = erase_types(source)
        except TypeScriptError as error:
            return error.line, error.cause
        except RecursionError:
            return 0, "it nests too deeply"
    from corbie.modules.syntax import requests_in

    return source, list(requests_in(source))


def serve() -> None:
    """The child. The kernel ends it at the time limit, even inside native code or as an orphan."""
    import signal

    from corbie.platform.resources import DATA, lower_limit

    lower_limit(DATA, _MEMORY_BYTES_MAX)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    while True:  # Until the parent closes the pipe, which raises.
        task = marshal.load(sys.stdin.buffer)
        signal.setitimer(signal.ITIMER_REAL, PARSE_TIMEOUT_MS / 1000)
        answer = _answer(*task)
        signal.setitimer(signal.ITIMER_REAL, 0)
        marshal.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()
