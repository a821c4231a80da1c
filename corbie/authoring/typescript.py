"""TypeScript declarations of all that a script can use, made from the plugins' own."""

import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from corbie.authoring import declared
from corbie.core.values import Blob
from corbie.plugin.checking import as_written
from corbie.plugin.contents import Contents
from corbie.plugin.declaring import Call, Parameter, Plugin
from corbie.plugin.secrets.handles import Secret

COMPILER_OPTIONS = {
    "allowJs": True,
    "noEmit": True,
    "target": "esnext",
    "lib": ["esnext"],
    "types": [],
    "module": "preserve",
    "moduleDetection": "force",  # Each script has its own names.
    "strict": False,
}

_NAMES: dict[Any, str] = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    bytes: "Uint8Array",
    NoneType: "null",
    Blob: "Corbie.Blob",
    Secret: "Corbie.Secret",
    Contents: "Corbie.Contents",
}
_FORMS = {"text": "string", "json": "any", "bytes": "Uint8Array", "blob": "Corbie.Blob"}
_PRELUDE_MEMBERS = {"crypto": " Corbie.Node.Crypto &"}  # What the guest adds to a plugin's calls.
_WORDS = r'"[^"]*"(?: \| (?:"[^"]*"|null))*'
_RESERVED = ("class", "default", "delete", "enum", "function", "new", "package", "switch", "var")


def declarations() -> str:
    """The text of `corbie.d.ts`."""
    plugins = [each for each in declared.working_plugins() if each.name.isidentifier()]
    by_name = (f"{each.name}: typeof {each.name}" for each in plugins)
    lines = [
        Path(__file__).with_name("script.d.ts").read_text(encoding="utf-8"),
        Path(__file__).with_name("node.d.ts").read_text(encoding="utf-8"),
        Path(__file__).with_name("fetch.d.ts").read_text(encoding="utf-8"),
        *_block("declare namespace Corbie", _block("interface Plugins", by_name)),
    ]
    for plugin in plugins:
        lines += "", *_Writer(plugin).lines()
    return "\n".join(lines) + "\n"


class _Writer:
    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin

    def lines(self) -> Iterator[str]:
        plugin = self._plugin
        if named := declared.named_types(plugin):
            interfaces = (line for type in named for line in self._interface(type))
            yield from _block(f"declare namespace Corbie.{plugin.name}", interfaces)
        yield from _comment(inspect.cleandoc(plugin.doc).partition("\n\n")[0])
        head = f"declare const {plugin.name}:{_PRELUDE_MEMBERS.get(plugin.name, '')}"
        yield from _block(head, self._calls(plugin.calls))
        module = [f'const plugin: Corbie.Plugins["{plugin.name}"]', "export = plugin"]
        yield from _block(f'declare module "{plugin.name}"', module)

    def _interface(self, type: Any) -> Iterator[str]:
        head = f"interface {declared.name_of(type)}"
        if declared.is_object(type) and type.is_iterator:
            head += " extends IterableIterator<any>"
        body: list[str] = []
        for member in declared.members_of(type):
            body += _comment(member.doc)
            body.append(f"{_key(member.name, member.is_required)}: {self._type(member.type)}")
        yield from _comment(declared.own_doc(type))
        yield from _block(head, [*body, *self._calls(declared.methods_of(type))])

    def _calls(self, calls: dict[str, Call]) -> Iterator[str]:
        for name, call in calls.items():
            needs = (
                f"Needs {', '.join(f'`{entry}`' for entry in call.needs)}." if call.needs else ""
            )
            comment = list(_comment(f"{inspect.cleandoc(call.doc)}\n\n{needs}"))
            yield from (*comment, *self._call(_key(name), call).splitlines())
            if call.signature.is_variadic and (first := call.signature.first):
                values = f"...values: Array<{self._type(first.type)}>"
                result = _promised(call, self._result(call.signature.result))
                yield from comment
                yield f"{_key(name)}(template: TemplateStringsArray, {values}): {result}"

    def _call(self, name: str, call: Call) -> str:
        signature, generics, arguments = call.signature, [], []
        result = self._result(signature.result)
        if first := signature.first:
            word, type = first.name + "_" * (first.name in _RESERVED), self._given(first.type)
            plain = f"{word}{'' if first.is_required else '?'}: {type}"
            arguments.append(f"...{word}: Array<{type}>" if signature.is_variadic else plain)
        types = {key: self._given(option.type) for key, option in signature.options.items()}
        for key, option in signature.options.items():
            if re.fullmatch(_WORDS, types[key]):
                given = f"Given_{key}"
                default = json.dumps(option.default) if isinstance(option.default, str) else "never"
                generics.append(f"{given} extends string = {default}")
                types[key] = f"Corbie.OneOf<{given}, {types[key]}>"
                if key == "as" and _decides_result(option, signature.result):
                    result = f"Corbie.Formed<{given}>"
        if signature.options or (call.overlaps and not signature.is_variadic):
            body: list[str] = []
            for key, option in signature.options.items():
                default = declared.default_of(option)
                body += _comment(
                    "; ".join(filter(None, (option.doc, default and f"default {default}")))
                )
                body.append(f"{_key(key, option.is_required)}: {types[key]}")
            if call.overlaps:
                body += *_comment("cancels the call"), "signal?: AbortSignal"
            is_required = any(option.is_required for option in signature.options.values())
            arguments.append("\n".join(_block(f"{_key('options', is_required)}:", body)))
        generic = f"<{', '.join(generics)}>" if generics else ""
        return f"{name}{generic}({', '.join(arguments)}): {_promised(call, result)}"

    def _given(self, annotation: Any) -> str:
        """An argument that may be a list of lists may be a URLSearchParams, which gives pairs."""
        type = self._type(annotation)
        return f"{type} | URLSearchParams" if "| Array<Array<" in f"| {type}" else type

    def _result(self, annotation: Any) -> str:
        """Where the arguments decide between several types, a script need not test for which."""
        written = as_written(annotation)
        members = set(get_args(written)) - {NoneType}
        is_open = get_origin(written) in (Union, UnionType) and len(members) > 1
        return "any" if is_open else self._type(written)

    def _type(self, annotation: Any) -> str:
        written = as_written(annotation)
        origin, arguments = get_origin(written), get_args(written)
        if origin is Literal:
            return " | ".join(map(json.dumps, arguments))
        if origin is Union or origin is UnionType:
            return " | ".join(dict.fromkeys(map(self._type, arguments)))
        if origin is list:
            return f"Array<{self._type(arguments[0])}>"
        if origin is dict:
            return f"Record<string, {self._type(arguments[1])}>"
        if declared.is_named(written):
            return f"Corbie.{self._plugin.name}.{declared.name_of(written)}"
        return _NAMES.get(written, "any")


def _promised(call: Call, result: str) -> str:
    return f"Promise<{result}>" if call.overlaps else result


def _decides_result(option: Parameter, result: Any) -> bool:
    words = get_args(as_written(option.type))
    return as_written(result) is Any and option.default in words and set(words) <= _FORMS.keys()


def _key(name: str, is_required: bool = True) -> str:
    key = name if re.fullmatch(r"[A-Za-z_]\w*", name) and name != "new" else json.dumps(name)
    return key if is_required else f"{key}?"


def _block(head: str, body: Iterable[str]) -> Iterator[str]:
    yield f"{head} {{"
    yield from (textwrap.indent(line, "  ") for line in body)
    yield "}"


def _comment(text: str) -> Iterator[str]:
    lines = text.strip().replace("*/", "*\\/").splitlines()
    if len(lines) == 1:
        yield f"/** {lines[0]} */"
    elif lines:
        yield from ("/**", *(f" * {line}".rstrip() for line in lines), " */")
