"""Runs one script in a fresh instance."""

import re

from corbie.core.errors import BadInput, CallError, LimitExceeded
from corbie.core.limits import EXPRESSION_FUEL, GIB
from corbie.core.values import HostObject, Value
from corbie.sandbox import hints, web
from corbie.sandbox.bundles import bundled_module
from corbie.sandbox.host import BUILT_IN, Host, Meter, ScriptError
from corbie.sandbox.instance import Instance, Thrown, warm
from corbie.sandbox.wire import MalformedMessage

__all__ = ["ScriptError", "check_imports", "check_syntax", "run_script", "warm"]

EMIT_KEY_CHARACTERS_MAX = 2048  # Room for a URL. The record keeps the key of every emit.
_MESSAGE_CHARACTERS_MAX = 2**21  # It may still hold a secret, so a shorter cut is the caller's.
_WAIT_MS_MAX = 2**32
_READ_AHEAD_OBJECTS_MAX = 256
_READ_AHEAD_SIZE_MAX = 2**14  # Characters or items.
_PRELUDE_FRAME = "(<corbie>:"
_INSTEAD = {
    "XMLHttpRequest": "use fetch",
    "DOMParser": "use html.parse(text) or xml.parse(text)",
    "document": "there is no page; html.parse(text) gives one",
    "window": "use globalThis",
    "__dirname": 'a file beside the script is read with require("./NAME")',
    "process": (
        'for process.env.NAME write env.get("NAME") and allow env:NAME; '
        "for argv, stdout, exit and nextTick use input, log, return or throw, and queueMicrotask"
    ),
    "global": "use globalThis",
    "exports": "write module.exports = (input) => VALUE, or return a value",
}


def run_script(
    source: str,
    path: str,
    *,
    input: Value,
    job: dict[str, Value],
    host: Host,
    meter: Meter,
    seed: int,
) -> Value:
    """The script's result, which may hold bytes and blobs.

    Raises `ScriptError`, `LimitExceeded`, or whatever `host` raised that was not a `CallError`.
    """
    script = _Script(host, meter)
    source = script.sources[path] = _clean(source)
    with script.instance as instance:
        try:
            return instance.perform("script", source, path, input, job, seed % 2**64)
        except Thrown as thrown:
            raise _error(thrown, path, script.sources) from None


def check_syntax(
    source: str, path: str, is_required: bool = False, is_imported: bool = False
) -> tuple[int, int, str] | None:
    """The line, column and text of the first syntax error. Nothing is run."""
    source = _clean(source)
    with Instance(Meter(GIB, 10 * EXPRESSION_FUEL), web.answer, float) as instance:
        try:
            instance.perform("check", source, path, is_required, is_imported)
        except Thrown as thrown:
            _, line, column = _place(thrown.stack, {path: source}) or (path, 1, 1)
            return line, column, thrown.message + _advice(thrown, source, line, column)
        except (LimitExceeded, ScriptError) as error:
            return 1, 1, f"it cannot be compiled: {error}"
    return None


def check_imports(
    source: str, path: str, names: list[Value], host: Host
) -> tuple[str, int, str] | None:
    """The file, line and text of the first fault in the imports, or in a `require` of `names`.

    Each of `names` is `[name, line]`. Nothing is run.
    """
    script = _Script(host, Meter(GIB, 10 * EXPRESSION_FUEL))
    source = script.sources[path] = _clean(source)
    with script.instance as instance:
        try:
            instance.perform("checkImports", source, path, names)
        except Thrown as thrown:
            file, line, _ = _place(thrown.stack, script.sources) or (path, 1, 1)
            return file, line, thrown.message
        except (LimitExceeded, ScriptError) as error:
            return path, 1, f"its imports cannot be linked: {error}"
    return None


class _Script:
    """Checks the form of each request before `host` sees it."""

    def __init__(self, host: Host, meter: Meter) -> None:
        self.host = host
        self.sources: dict[str, str] = {}
        self.instance = Instance(meter, self.answer, host.now_ms)

    def answer(self, request: list[Value]) -> Value:
        host = self.host
        match request:
            case ["call", plugin, call, *args] if type(plugin) is type(call) is str:
                return host.call(plugin, call, self.instance.wire.arguments(args))
            case ["read", int(number), str(member), int(count)] if count > 0:
                if member in self._object(number).properties:
                    return self._read(number, member, min(count, _READ_AHEAD_OBJECTS_MAX))
            case ["invoke", number, member, *args]:
                target = self._object(number)
                if member in target.methods or (target.is_iterator and member == "batch"):
                    return host.invoke(target, member, self.instance.wire.arguments(args))
            case ["start", str(plugin), str(call), *args]:
                return host.start(plugin, call, args)
            case ["wait", int() | float() | None as ms] if ms is None or 0 <= ms <= _WAIT_MS_MAX:
                return host.wait(ms)
            case ["lingers"]:
                return host.lingers()
            case ["result", int(id)]:
                return host.result(id)
            case ["cancel", int(id)]:
                return host.cancel(id)
            case ["plugin", str(name)]:
                return host.calls_of(name)
            case ["class", int(number)]:
                return self.instance.wire.description(number)
            case ["emit", str(name), value, str() | None as key]:
                self.instance.wire.require_data()
                if key is not None and len(key) > EMIT_KEY_CHARACTERS_MAX:
                    raise BadInput(
                        f"emit: the key exceeded {EMIT_KEY_CHARACTERS_MAX} characters; "
                        "use crypto.hash to shorten it"
                    )
                return host.emit(name, value, key)
            case ["log", str(text), None | "debug" | "info" | "warn" | "error" as level]:
                return host.log(text, level)
            case ["not_callable", str(stack), [*methods], [*plugins]]:
                return self._not_callable(stack, list(map(str, methods)), list(map(str, plugins)))
            case ["progress", int() | float() as done, int() | float() | None as total]:
                return host.progress(done, total)
            case ["resolve", str(from_path), str(name), "require" | "import" | "import()" as verb]:
                if from_path in self.sources:
                    return host.resolve(from_path, name, verb)
            case ["load", str(path)]:
                is_code, contents = host.load(path)
                if is_code:
                    contents = self.sources[path] = _clean(contents)
                return [is_code, contents]
        return web.answer(request)

    def _not_callable(self, stack: str, methods: list[str], plugins: list[str]) -> str | None:
        """None unless the script's own code made the call, and not a built-in function for it."""
        caller = "".join(stack.splitlines()[1:2])
        if not (place := _place(caller, self.sources)):
            return None
        path, line, column = place
        calls = {plugin: list(self.host.calls_of(plugin) or ()) for plugin in plugins}
        text = _line(self.sources[path], line)
        return hints.not_callable(text, column, methods, calls, self.host.usage_of)

    def _read(self, number: int, member: str, count: int) -> list[Value]:
        """A property of one object, and of up to `count - 1` of its class that came after it."""
        values: list[Value] = []
        size, invoke = 0, self.host.invoke
        try:
            for target in self.instance.wire.run_from(number, count):
                values.append(value := invoke(target, member, None))
                size += len(value) if type(value) is str or type(value) is list else 0
                if size > _READ_AHEAD_SIZE_MAX:
                    break
        except CallError:
            if not values:  # Another object's error waits until the script reads that one.
                raise
        return values

    def _object(self, number: Value) -> HostObject:
        target = self.instance.wire.referent(number)
        if not isinstance(target, HostObject):
            raise MalformedMessage("it names no host object")
        return target


def _clean(source: str) -> str:
    return source.removeprefix("\ufeff")


def _error(thrown: Thrown, main: str, sources: dict[str, str]) -> ScriptError:
    message = thrown.message[:_MESSAGE_CHARACTERS_MAX]
    if not main.startswith(BUILT_IN) and (place := _place(thrown.stack, sources)):
        path, line, column = place
        if package := bundled_module(sources[path]):
            message += f" in the package {package}"
            own = {path: source for path, source in sources.items() if not bundled_module(source)}
            if caller := _place(thrown.stack, own):
                message += f", called {_at(*caller, main)}"
        else:
            message += f"{_advice(thrown, sources[path], line, column)} {_at(*place, main)}"
    frames = [frame for frame in thrown.stack.splitlines() if _PRELUDE_FRAME not in frame]
    stack = "\n".join([thrown.title, *frames])[:_MESSAGE_CHARACTERS_MAX]
    name = thrown.title.removesuffix(f": {thrown.message}")  # Only an `Error` has such a title.
    return ScriptError(message, stack, name if name != thrown.title else None)


def _at(path: str, line: int, column: int, main: str) -> str:
    return f"at line {line}, column {column}" + (f" in {path}" if path != main else "")


def _place(stack: str, sources: dict[str, str]) -> tuple[str, int, int] | None:
    """The innermost frame in one of `sources`."""
    for frame in re.finditer(r"(?m)^    at (.*):(\d{1,9}):(\d{1,9})\)?$", stack):
        for path, source in sources.items():
            if frame[1] == path or frame[1].endswith(f" ({path}"):
                line, column = int(frame[2]), int(frame[3])
                # QuickJS counts a column in bytes.
                before = _line(source, line).encode(errors="replace")[: max(column - 1, 0)]
                return path, line, len(before.decode(errors="ignore")) + 1
    return None


def _line(source: str, number: int) -> str:
    lines = source.split("\n", number)
    return lines[number - 1] if 0 < number <= len(lines) else ""


def _advice(thrown: Thrown, source: str, line: int, column: int) -> str:
    statement = re.match(r"\s+(?:import\b\s*|(?=export\b))", _line(source, line))
    if statement and statement.end() == column - 1 and thrown.code == "syntax":
        return (
            " (import and export statements belong at the top level; elsewhere use await import())"
        )
    instead = _INSTEAD.get(thrown.code.removeprefix("missing:"))
    return f" ({instead})" if instead else ""
