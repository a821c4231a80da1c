"""Reads what a call takes and gives from its function, and refuses a declaration that cannot work.

Every refusal is a `TypeError`. A `NameError` means that an annotation names something that is not
defined yet.
"""

from collections.abc import Callable, Iterator, Mapping
from types import CodeType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import msgspec

from corbie.core.values import Blob, Handle, HostObject, Value
from corbie.plugin.checking import (
    Between,
    Check,
    Doc,
    Via,
    as_written,
    check_for,
    grant_of,
    marks_of,
)
from corbie.plugin.contents import Contents
from corbie.plugin.context import Context
from corbie.plugin.results import RESULT_TYPES

# The flags of a code object, as in `inspect`, which is slow to import.
_HAS_VARARGS, _HAS_VARKEYWORDS, _IS_GENERATOR_OR_ASYNC = 0x04, 0x08, 0x20 | 0x80 | 0x200

_NUMBERS = (int, float, type(None))
_ARGUMENT_TYPES = (*_NUMBERS, str, bool, bytes, list, dict, Blob, Contents)


class Parameter(msgspec.Struct, frozen=True):
    """A call's first argument, or one of its options."""

    name: str
    """As a script writes it: `as` for the Python parameter `as_`."""
    keyword: str
    type: Any
    doc: str
    is_required: bool
    default: Any
    """As the body gets it, so a `Seconds` default is a number."""
    check: Check
    grant: Via | None


class Signature(msgspec.Struct, frozen=True):
    """What a call takes and gives."""

    first: Parameter | None
    is_variadic: bool
    """It takes any number of `first`, and no options."""
    options: dict[str, Parameter]
    result: Any
    takes_context: bool


def read_signature(function: Any, *, skip: int) -> Signature:
    """`skip` counts the leading parameters that are not the script's, such as `self`."""
    while hasattr(function, "__wrapped__"):  # Another decorator came first.
        function = function.__wrapped__
    if not hasattr(function, "__code__") or hasattr(function, "__self__"):
        raise TypeError("it must be a function, written with def")
    code = function.__code__
    _check_code(code)
    hints = get_type_hints(function, include_extras=True)
    positional = code.co_varnames[skip : code.co_argcount]
    options_end = code.co_argcount + code.co_kwonlyargcount
    keywords = code.co_varnames[code.co_argcount : options_end]
    defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
    defaults |= function.__kwdefaults__ or {}
    takes_context = bool(positional) and hints.get(positional[0]) is Context
    is_variadic = bool(code.co_flags & _HAS_VARARGS)
    firsts = positional[takes_context:] + code.co_varnames[options_end : options_end + is_variadic]
    for keyword in (*firsts, *keywords):
        if keyword not in hints:
            raise TypeError(f"its parameter {keyword} has no type")
        if hints[keyword] is Context:
            raise TypeError(f"{keyword}: Context must be its first parameter")
    if code.co_argcount < skip:
        raise TypeError("a method must take self")
    if len(firsts) > 1:
        raise TypeError("it must take one value, and its options by keyword, after a *")
    if is_variadic and keywords:
        raise TypeError(f"it takes any number of {firsts[0]}, so a script could give it no option")
    if code.co_posonlyargcount > skip + takes_context:
        raise TypeError(f"its parameter {firsts[0]} must not be positional-only")

    options: dict[str, Parameter] = {}
    for keyword in keywords:
        option = _parameter(keyword, hints[keyword], defaults)
        if options.setdefault(option.name, option) is not option:
            raise TypeError(f"two of its options are named {option.name}")
    result = hints.get("return", Any)
    check_result_type(result)
    return Signature(
        first=_parameter(firsts[0], hints[firsts[0]], defaults) if firsts else None,
        is_variadic=is_variadic,
        options=options,
        result=result,
        takes_context=takes_context,
    )


def check_result_type(annotation: Any) -> None:
    """Refuse a type, or a part of one, of which no value could be given to a script."""
    for part, _ in _parts_of(annotation, lambda hint: marks_of(hint)[0], set()):
        kind = get_origin(part) or part
        if part is Any or kind is UnionType or not isinstance(kind, type) or is_typeddict(kind):
            continue
        is_abstract = kind is object or kind.__module__ == "collections.abc"
        if is_abstract and any(issubclass(known, kind) for known in (*RESULT_TYPES, dict)):
            continue  # Such as Sequence, which a list is.
        if not issubclass(kind, RESULT_TYPES) and not getattr(kind, "_is_protocol", False):
            raise TypeError(
                f"its result holds the type {kind.__name__}, which is not plain data; "
                "return text, numbers, bytes, lists, maps, blobs or an Exposed object"
            )


def _check_code(code: CodeType) -> None:
    if code.co_flags & _IS_GENERATOR_OR_ASYNC:
        raise TypeError("it must return its result, so it can be neither async nor a generator")
    if code.co_flags & _HAS_VARKEYWORDS:
        raise TypeError("it must name each of its options, not take them with **")


def _parameter(keyword: str, hint: Any, defaults: dict[str, Value]) -> Parameter:
    grant = grant_of(hint)
    try:
        _check_argument_type(hint, grant)
        if grant and defaults.get(keyword) is not None:
            raise TypeError("its default would skip the check of permissions; make it None")
        if isinstance(defaults.get(keyword), str) and _is_number(hint):
            raise TypeError("its default reaches the body unconverted, so it must be a number")
        check = check_for(hint)
    except TypeError as error:
        raise TypeError(f"{keyword}: {error}") from None
    _, marks = marks_of(hint)
    return Parameter(
        name=keyword.removesuffix("_"),
        keyword=keyword,
        type=hint,
        doc=next((mark.text for mark in reversed(marks) if isinstance(mark, Doc)), ""),
        is_required=keyword not in defaults,
        default=defaults.get(keyword),
        check=check,
        grant=grant,
    )


def _check_argument_type(annotation: Any, grant: Via | None) -> None:
    """`grant` is the one check of permissions that the call will make for this parameter."""
    grants = 0
    for part, marks in _parts_of(annotation, as_written, set()):
        kind = get_origin(part) or part
        is_reference = isinstance(kind, type) and issubclass(kind, Handle | HostObject)
        is_known = kind in (Any, object, Literal, Union, UnionType, *_ARGUMENT_TYPES)
        if not (is_known or is_reference or is_typeddict(kind)):
            raise TypeError(f"a script cannot give a value of the type {_name_of(kind)}")
        is_converted = False
        for mark in marks:
            if isinstance(mark, Via):
                grants, is_converted = grants + bool(mark.needs), not mark.needs
            elif isinstance(mark, Between):
                members = get_args(part) if kind in (Union, UnionType) else (part,)
                if not (is_converted or all(_is_number(member) for member in members)):
                    raise TypeError("Between is for a number")
                if not mark.least <= mark.most:
                    raise TypeError(f"no number is between {mark.least} and {mark.most}")
    if grants > bool(grant):
        raise TypeError(
            "permissions are checked only for a parameter's own type, such as ReadPath or "
            "ReadPath | None, and not inside a list, a map or another union"
        )


def _is_number(annotation: Any) -> bool:
    bare = marks_of(annotation)[0]
    if get_origin(bare) in (Union, UnionType):
        return all(map(_is_number, get_args(bare)))
    return bare in _NUMBERS


def _parts_of(
    annotation: Any, bare: Callable[[Any], Any], seen: set[type]
) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """A type and every type inside it, each as `bare` gives it, with its marks."""
    part = bare(annotation)
    yield part, marks_of(annotation)[1]
    origin, inner = get_origin(part), get_args(part)
    if origin is Literal:
        return
    if is_typeddict(part) and part not in seen:
        seen.add(part)
        inner = tuple(get_type_hints(part, include_extras=True).values())
    is_map = isinstance(origin, type) and issubclass(origin, Mapping)
    if is_map and inner and not _may_be_text(bare(inner[0])):
        raise TypeError(f"the keys of a map are text, not {_name_of(inner[0])}")
    for hint in inner:
        if hint is not Ellipsis:
            yield from _parts_of(hint, bare, seen)


def _may_be_text(key: Any) -> bool:
    if get_origin(key) in (Union, UnionType):
        return any(map(_may_be_text, get_args(key)))
    if get_origin(key) is Literal:
        return all(isinstance(word, str) for word in get_args(key))
    return key in (Any, object) or not isinstance(key, type) or issubclass(key, str)


def _name_of(annotation: Any) -> str:
    return getattr(annotation, "__name__", None) or repr(annotation)
