"""Checks a caller's `Options`, and turns them into a `StartRequest` and a definition."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypedDict, TypeVar

from msgspec.structs import replace

from corbie.core.errors import UsageError
from corbie.core.jsontext import quote
from corbie.core.limits import MIB, NESTING_MAX
from corbie.core.media import BYTES_TYPE, type_of_file
from corbie.core.units import parse_duration, parse_size
from corbie.core.values import Blob, Value
from corbie.definitions.files import Unreadable, path_beside
from corbie.definitions.load import load_definition, load_script
from corbie.definitions.model import Definition
from corbie.engine.model import Source, StartRequest
from corbie.modules.graph import ModuleGraph
from corbie.modules.resolving import Modules
from corbie.modules.script import is_data, is_script
from corbie.permissions.rules import check_rules, check_secret_name

Machine = str | os.PathLike[str] | Definition
"""The path of a definition or of a script, or a definition that is already loaded."""

_FILE_ADVICE = "give it to the script with --file"
_FILES_ADVICE = "give it to the script in files="
_FUEL_MAX = 2**63 - 1
_T = TypeVar("_T")
_PutBlob = Callable[[Iterable[bytes], str], Blob]


class FileFlags(tuple[str, ...]):
    """The option `files` as the command line and the MCP server pass it.

    Beside these files, their scripts get the JavaScript that they require by a literal path.
    """


class Options(TypedDict, total=False):
    """How to start a run. Each matches the flag of `corbie test` with the same name."""

    input: Value
    input_files: Mapping[str, str | os.PathLike[str]]
    files: Sequence[str | os.PathLike[str]]
    """What a bare script may require: `--file`."""
    allow: Sequence[str] | None
    deny: Sequence[str]
    timeout: str | float | None
    """A duration such as `"45s"`, or seconds."""
    memory: str | int | None
    fuel: int | None
    secrets: Mapping[str, str]
    values: Mapping[str, str]
    labels: Mapping[str, str]


def request_for(machine: Machine | None, options: Options) -> StartRequest:
    """The request, less the input: see `with_input`. None stands for a machine on a server."""
    if unknown := options.keys() - Options.__annotations__.keys():
        known = ", ".join(Options.__annotations__)
        raise UsageError(f"there is no option {min(unknown)}; the options are {known}")
    allow = _rules("allow", options.get("allow"))
    deny = _rules("deny", options.get("deny")) or []
    timeout_ms = _limit("timeout", options.get("timeout"), _duration)
    memory = _limit("memory", options.get("memory"), parse_size)
    fuel = _limit("fuel", options.get("fuel"), _fuel)
    values, labels = _texts("value", options.get("values")), _texts("label", options.get("labels"))
    files = options.get("files", ())
    source = None
    if machine is not None and not isinstance(machine, Definition):
        path = os.fspath(machine)
        if is_script(path):
            if values:
                raise UsageError("values apply only to a definition; give a script its input")
            source = Source(
                path=path,
                cwd=os.getcwd(),
                allow=allow or [],
                deny=deny,
                timeout_ms=timeout_ms,
                memory=memory,
                fuel=fuel,
                files=_given_files(path, files),
                finds_code=isinstance(files, FileFlags),
            )
            return StartRequest(labels=labels, source=source)
        source = Source(path=path, cwd=os.getcwd())
    if files or memory or fuel:
        field = "files" if files else "memory" if memory else "fuel"
        name = "--file" if files and isinstance(files, FileFlags) else field
        fix = f"give each job its own {field}:" if machine else "give it when you register one"
        raise UsageError(f"{name} applies only to a bare script; {fix}")
    return StartRequest(
        values=values,
        allow=allow,
        deny=deny,
        timeout_ms=timeout_ms,
        labels=labels,
        source=source,
    )


def with_input(request: StartRequest, options: Options, put: _PutBlob) -> StartRequest:
    """The request with the options' input, whose bytes and files `put` stores as blobs."""
    input = plain_data(options.get("input"), put, "input")
    if files := options.get("input_files"):
        input = {} if input is None else input
        if not isinstance(input, dict):
            raise UsageError("the input must be a map, for files to be put into it")
        if twice := input.keys() & files.keys():
            raise UsageError(f"{min(twice)} is given both in the input and as a file")
        for name, path in files.items():
            input[name] = put(_read_file(path), type_of_file(os.fspath(path)))
    return replace(request, input=input)


def source_for(caller: str, path: str | os.PathLike[str], options: Options) -> Source:
    """For a `caller` that loads a machine without starting it, and so takes no run's options."""
    request = request_for(path, options)
    assert request.source
    of_a_run = options.keys() & {"input", "input_files", "secrets"}
    if of_a_run or request != StartRequest(source=request.source):
        raise UsageError(f"{caller} takes only a script's limits and lists; pass the rest to start")
    return request.source


def load_source(
    source: Source,
    *,
    root: Path | None = None,
    earlier: Definition | None = None,
    modules: ModuleGraph | None = None,
) -> Definition:
    """Read the files as they are now. With `root`, none outside that directory.

    `earlier` is what the same source gave before, if that is known. For `modules`, see
    `load_script`.
    """
    path = Path(source.path) if source.cwd == os.getcwd() else Path(source.cwd, source.path)
    if not is_script(source.path):
        return load_definition(path, cwd=Path(source.cwd), root=root)
    return load_script(
        path,
        **source.script_options(),
        files=source.files or (),
        may_find=_findable(source, earlier),
        advice=_FILE_ADVICE if source.finds_code or source.files is None else _FILES_ADVICE,
        root=root,
        modules=modules,
    )


def _findable(source: Source, earlier: Definition | None) -> Callable[[str], bool] | None:
    """Which files a bare script gets just by requiring them."""
    if source.files is not None:
        return is_script if source.finds_code else None
    # Format 1 stored no list, so its script keeps the data files that were found for it then.
    if earlier is None:  # A recording holds no definition.
        return lambda path: is_script(path) or is_data(path)
    had = {path for script in earlier.scripts.values() for path in Modules(script).paths()}
    return lambda path: is_script(path) or path in had


def _given_files(script: str, files: Sequence[str | os.PathLike[str]] | None) -> list[str]:
    name = "--file" if isinstance(files, FileFlags) else "files"
    paths = []
    for file in [files] if isinstance(files, str | os.PathLike) else files or ():
        written = _text(os.fspath(file) if isinstance(file, os.PathLike) else file, name)
        try:
            paths.append(path := path_beside(script, written))
            if not is_script(path) and not is_data(path):
                other = "--input-file" if isinstance(files, FileFlags) else "input_files"
                raise Unreadable(
                    "is not a JavaScript, TypeScript, JSON or YAML file, which is all that a script"
                    f" can require; pass it with {other}"
                )
        except Unreadable as error:
            raise UsageError(f"{name}: {quote(written)} {error}") from None
    return paths


def checked_secrets(secrets: Mapping[str, str] | None) -> dict[str, str]:
    """A copy of the secrets. Raises `UsageError` for a bad name or an empty value."""
    checked = _texts("secret", secrets)
    for name, value in checked.items():
        _parsed("secret", name, check_secret_name)
        if not value:
            raise UsageError(f"the secret {name} has no value")
    return checked


def plain_data(value: object, put: _PutBlob, place: str, depth: int = 0) -> Value:
    """A copy of a caller's value as plain data, with its bytes stored as blobs by `put`."""
    if value is None or isinstance(value, bool | Blob):
        return value
    if isinstance(value, str):
        return _text(value, place)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, bytes | bytearray):
        return put([bytes(value)], BYTES_TYPE)
    if depth >= NESTING_MAX:
        raise UsageError(f"{place[:80]}: nested deeper than {NESTING_MAX} levels")
    if isinstance(value, list | tuple):
        return [plain_data(item, put, f"{place}[{i}]", depth + 1) for i, item in enumerate(value)]
    if isinstance(value, Mapping):
        return {
            _text(key, f"a key of {place}"): plain_data(item, put, f"{place}.{key}", depth + 1)
            for key, item in value.items()
        }
    shown = value if isinstance(value, float) else f"a {type(value).__name__}"
    raise UsageError(f"{place} is {shown}, which is not plain data")


def _read_file(path: str | os.PathLike[str]) -> Iterator[bytes]:
    try:
        with open(path, "rb") as file:
            while chunk := file.read(MIB):
                yield chunk
    except OSError as error:
        raise UsageError(f"cannot read {os.fspath(path)}: {error.strerror}") from None


def _rules(name: str, entries: Sequence[str] | None) -> list[str] | None:
    if entries is None:
        return None
    listed = [_text(entry, name) for entry in ([entries] if isinstance(entries, str) else entries)]
    check_rules(listed, option=name)
    return listed


def _limit(name: str, given: _T | None, parse: Callable[[_T], int]) -> int | None:
    if given is None:
        return None
    if (limit := _parsed(name, given, parse)) <= 0:
        raise UsageError(f"{name} must be more than 0")
    return limit


def _parsed(name: str, given: Value, parse: Callable[[Value], _T]) -> _T:
    try:
        return parse(given)
    except ValueError as error:
        raise UsageError(f"{name}: {error}") from None


def _duration(given: str | float) -> int:
    return parse_duration(f"{given:f}s" if isinstance(given, int | float) else given)


def _fuel(given: int) -> int:
    if not isinstance(given, int) or given > _FUEL_MAX:
        raise ValueError(f"it must be a whole number below 2^63, not {given}")
    return given


def _texts(what: str, given: Mapping[str, str] | None) -> dict[str, str]:
    return {
        _text(name, f"a {what}'s name"): _text(text, f"the {what} {name}")
        for name, text in (given or {}).items()
    }


def _text(text: object, place: str) -> str:
    if not isinstance(text, str):
        raise UsageError(f"{place} must be text, not a {type(text).__name__}")
    try:
        return text.encode().decode()
    except UnicodeEncodeError:
        raise UsageError(f"{place} is not valid UTF-8 text") from None
