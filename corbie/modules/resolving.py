"""Which file a `require` or an `import` means. The graph and the worker both resolve it here."""

import posixpath
import re
from collections.abc import Callable, Iterator

from corbie.core.errors import NotFound
from corbie.core.jsontext import quote
from corbie.core.values import Value
from corbie.modules.script import Script, is_data, is_script
from corbie.sandbox.host import BUILT_IN

ENDINGS = ("", ".js", ".ts", ".json", ".mjs", ".mts", "/index.js", "/index.ts", "/index.mjs")
"""What is added to a path, in order, until it names a file."""
VENDOR_DIRECTORY = "vendor"
ADVICE_KEY = f"/{BUILT_IN}advice"
"""In a bare script's `data`: how to give it a missing file, which depends on how it was started.

It is not a field of `Script`, because the hash of a packed script is a key in stores. No `require`
reaches it, because it is absolute.
"""

_PACKAGE = r"(?:@\w[\w.-]*/)?\w[\w.-]*(?:/\w[\w.+@-]*)*"
# npm has packages of these names too, so the advice to vendor one would lead somewhere wrong.
_NODE_MODULES = """assert async_hooks buffer child_process cluster console constants crypto dgram
diagnostics_channel dns domain events fs http http2 https inspector module net os path perf_hooks
process querystring readline repl stream string_decoder timers tls tty url util v8 vm wasi
worker_threads zlib"""
_INSTEAD_OF_NODE = {
    "assert": "if (!condition) throw new Error(message)",
    "child_process": "the exec plugin, as in exec.run(program, { args })",
    "console": "the global console",
    "fs": "the fs plugin, as in fs.read(path) and fs.write(path, { text })",
    "process": 'input, or the env plugin, as in env.get("NAME") with env:NAME allowed',
    "querystring": "URLSearchParams",
    "readline": 'text.split("\\n")',
    "stream": "whole text or bytes, or the blobs plugin for contents of any size",
    "string_decoder": "new TextDecoder().decode(bytes, { stream: true })",
    "util": "instanceof",
    "zlib": "the compress plugin, as in compress.gzip(data) and compress.gunzip(data)",
    **dict.fromkeys(
        ("http", "http2", "https", "net", "tls"), "fetch, or the http plugin, as in http.get(url)"
    ),
}
# Packages that scripts often import, and that could not work here if they were vendored.
_INSTEAD_OF_PACKAGE = {
    "dotenv": 'leave it out, and use env.get("NAME") with env:NAME allowed',
    **dict.fromkeys(("node-fetch", "undici"), "leave it out, and use the global fetch"),
}


def is_path(request: str) -> bool:
    """Anything else is the name of a plugin, a built-in module or a package."""
    return request.startswith(("./", "../", "/")) or request in (".", "..")


def find_module(from_path: str, request: str, exists: Callable[[str], bool]) -> str | None:
    """The first existing path that `request` can mean in the file `from_path`, if there is one."""
    meanings = _file_paths if is_path(request) else _package_paths
    paths = meanings(from_path, request)
    return next((p for p in paths if not p.startswith(("/", "../")) and exists(p)), None)


def _file_paths(from_path: str, request: str) -> Iterator[str]:
    target = _target(from_path, request)
    is_directory = posixpath.basename(request) in (".", "..")
    for ending in ENDINGS:
        if not is_directory or ending.startswith("/"):
            yield posixpath.normpath(target + ending)
    stem, extension = posixpath.splitext(target)
    if extension in (".js", ".mjs", ".cjs"):  # TypeScript names a file as it will be once compiled.
        yield stem + extension.replace("j", "t")


def _package_paths(from_path: str, request: str) -> Iterator[str]:
    """In `vendor/` beside the file, and then in each one above it."""
    if not re.fullmatch(_PACKAGE, request):
        return
    folders = from_path.split("/")
    for depth in reversed(range(len(folders))):
        path = "/".join((*folders[:depth], VENDOR_DIRECTORY, request))
        yield f"{path}.js"
        if "/" in request and request.endswith(".js"):
            yield path


class Modules:
    """The files that one script may load: its part of the graph, as a worker gets it."""

    def __init__(self, script: Script) -> None:
        self._script = script

    def paths(self) -> list[str]:
        """The paths of its files, without the script's own."""
        everything = (*self._script.sources, *self._script.data)
        return sorted(path for path in everything if path not in (self._script.main, ADVICE_KEY))

    def resolve(self, from_path: str, request: str, verb: str = "require") -> str:
        """Raises `NotFound`, in words that do not tell whether such a file is on the disk.

        `verb` is how the script asked: `require`, `import` or `import()`.
        """
        if found := find_module(from_path, request, self.has):
            return found
        explain = self._missing_file if is_path(request) else self._missing_package
        raise NotFound(f"{verb.removesuffix('()')}: {explain(from_path, request, verb)}")

    def missing_extension(self, from_path: str, request: str) -> str:
        """The extension that would make `request` name one of the files, such as `.yaml`."""
        target, names = _target(from_path, request), map(posixpath.splitext, self.paths())
        return next((extension for stem, extension in names if stem == target), "")

    def load(self, path: str) -> tuple[bool, Value]:
        """`(True, JavaScript)` or `(False, data)`."""
        if path in self._script.sources:
            return True, self._script.sources[path]
        if path in self._script.data:
            return False, self._script.data[path]
        raise NotFound(f"require: {quote(path)} is not one of the job's files")

    def has(self, path: str) -> bool:
        return path in self._script.sources or path in self._script.data

    def _how_to_give(self) -> str:
        return str(self._script.data.get(ADVICE_KEY, "list it in files:"))

    def _missing_file(self, from_path: str, request: str, verb: str) -> str:
        advice = self._how_to_give()
        is_from_blob = self._script.blob and from_path == self._script.main
        if extension := self.missing_extension(from_path, request):
            advice = f"write {quote(request + extension)}"
        elif verb == "import" and not is_data(request) and not is_from_blob:
            top = "script's" if ADVICE_KEY in self._script.data else "definition's"
            advice = (
                f"the path starts from the folder of {from_path}, and must lead to a JavaScript "
                f"or TypeScript file in or below the {top} directory"
            )
        return f"{quote(request)} is not one of the job's files; {advice}"

    def _missing_package(self, from_path: str, request: str, verb: str) -> str:
        name = request.removeprefix("node:").partition("/")[0]
        if request.startswith("node:") or name in _NODE_MODULES.split():
            instead = f"; use {_INSTEAD_OF_NODE[name]}" if name in _INSTEAD_OF_NODE else ""
            return f"scripts do not have Node's module {quote(request)}{instead}"
        advice = "a file's path starts with ./"
        if name in _INSTEAD_OF_PACKAGE:
            advice = _INSTEAD_OF_PACKAGE[name]
        elif request.startswith(("npm:", "http://", "https://")):
            advice = "nothing is downloaded: run corbie vendor NAME, and import the package by NAME"
        elif re.fullmatch(_PACKAGE, request) and not is_data(request):
            vendoring = f"for an npm package, run corbie vendor {request}"
            if self._script.blob and from_path == self._script.main:
                vendoring += f" and list ./{VENDOR_DIRECTORY}/{request}.js in files:"
            elif ADVICE_KEY in self._script.data:
                vendoring += " in the script's directory"
            advice = f"{advice}; {vendoring}" if is_script(request) else f"{vendoring}; {advice}"
        return f"no plugin or vendored package is named {quote(request)}; {advice}"


def _target(from_path: str, request: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(from_path), request))
