"""Declares a plugin's calls. Validation, the manual and the TypeScript types all read this."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, TypeVar, get_type_hints

import msgspec

from corbie.base.errors import BadInput
from corbie.base.values import HostObject, Value
from corbie.plugin.checking import Check, Doc, Mismatch, Via, check_for, grant_of, kind_of, marks_of
from corbie.plugin.context import Context

F = TypeVar("F", bound=Callable[..., Any])
Errors = Mapping[Any, str]
"""From a kind of `CallError` to when it is thrown."""

_HAS_VARARGS = 0x04  # inspect.CO_VARARGS; that module is slow to import.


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


class Call:
    """One call of a plugin, or one method of an `Exposed` object."""

    def __init__(
        self,
        label: str,
        function: Callable[..., Value],
        errors: Errors,
        needs: Sequence[str],
        *,
        is_method: bool = False,
    ) -> None:
        self.label = label
        self.function = function
        self.doc = function.__doc__ or ""
        self.errors = errors
        self._needs = needs
        self._is_method = is_method

    @cached_property
    def signature(self) -> Signature:
        return _read_signature(self.function, skip=self._is_method)

    @cached_property
    def needs(self) -> list[str]:
        """The permissions that it needs, such as `fs.read:path`."""
        return [*(grant.needs.format(name=p.name) for p, grant in self._granted), *self._needs]

    @cached_property
    def _parameters(self) -> list[Parameter]:
        return [p for p in (self.signature.first, *self.signature.options.values()) if p]

    @cached_property
    def _granted(self) -> list[tuple[Parameter, Via]]:
        return [(parameter, parameter.grant) for parameter in self._parameters if parameter.grant]

    @cached_property
    def _required(self) -> list[Parameter]:
        return [parameter for parameter in self._parameters if parameter.is_required]

    def run(self, job: Context, args: list[Value], *target: HostObject) -> Value:
        """Validate a script's arguments, check its permissions, and only then run the body."""
        signature = self.signature
        lead = (*target, job) if signature.takes_context else target
        first = signature.first
        if first and signature.is_variadic:
            return self.function(*lead, *[self._checked(job, first, value) for value in args])
        given = {}
        if first and args and (args[0] is not None or first.is_required):
            given[first.keyword] = self._checked(job, first, args[0])
        if rest := args[1:] if first else args:
            self._add_options(job, rest, given)
        for parameter in self._required:
            if parameter.keyword not in given:
                what = "its argument" if parameter is first else "the option"
                raise BadInput(f'{self.label} needs {what} "{parameter.name}"')
        for parameter, grant in self._granted:
            if parameter.keyword in given:
                given[parameter.keyword] = grant.convert(job, given[parameter.keyword])
        return self.function(*lead, **given)

    def _add_options(self, job: Context, rest: list[Value], given: dict[str, Value]) -> None:
        known, options = self.signature.options, rest[0]
        if len(rest) > 1:
            raise BadInput(f"{self.label} has too many arguments; write {self._usage()}")
        if options is None:
            return
        if type(options) is not dict:
            raise BadInput(
                f"{self.label} takes a map of options, not {kind_of(job, options)}; "
                f"write {self._usage()}"
            )
        for name, value in options.items():
            if (option := known.get(name)) is None:
                takes = ", ".join(f'"{known_name}"' for known_name in known) or "none"
                raise BadInput(f"{self.label} has no option {kind_of(job, name)}; it takes {takes}")
            if value is not None:
                given[option.keyword] = self._checked(job, option, value)

    def _checked(self, job: Context, parameter: Parameter, value: Value) -> Value:
        try:
            return parameter.check(job, value)
        except Mismatch as mismatch:
            place = parameter.name + mismatch.place
            raise BadInput(f"{self.label}: {place} {mismatch.text}") from None

    def _usage(self) -> str:
        first, options = self.signature.first, self.signature.options
        parts = (first.name if first else "", f"{{ {', '.join(options)} }}" if options else "")
        return f"{self.label}({', '.join(filter(None, parts))})"


class Plugin:
    """A named set of calls. A plugin's module keeps one in the variable `plugin`.

    `doc` is the prose of its manual page, in Markdown.
    """

    def __init__(self, name: str, doc: str | None) -> None:
        self.name = name
        self.doc = doc or ""
        self.calls: dict[str, Call] = {}

    def call(
        self, *, name: str = "", errors: Errors | None = None, needs: Sequence[str] = ()
    ) -> Callable[[F], F]:
        """Declare `def call(job: Context, first: T, *, option: T = default) -> R`.

        `job` may be left out, and `*first` takes any number of values. A trailing `_` is dropped
        from every name. `needs` lists the permissions that the body itself asks the guard for.
        """

        def declare(function: F) -> F:
            called = name or function.__name__.removesuffix("_")
            self.calls[called] = Call(f"{self.name}.{called}", function, errors or {}, needs)
            return function

        return declare


def method(*, errors: Errors | None = None) -> Callable[[F], F]:
    """Declare a method of an `Exposed` class, written like a plugin's call after its `self`."""

    def declare(function: F) -> F:
        name = function.__name__.removesuffix("_")
        function.__dict__["call"] = Call(name, function, errors or {}, (), is_method=True)
        return function

    return declare


class Exposed(HostObject):
    """An object that a script uses from afar: it sees each public `@property` and each `@method`.

    Set `is_data` if it may be returned as a map of its properties. Set `is_iterator` and declare
    the method `batch` to make it iterable.
    """

    calls: ClassVar[dict[str, Call]] = {}

    def __init_subclass__(cls) -> None:
        members = {
            name: member
            for base in reversed(cls.__mro__)
            for name, member in vars(base).items()
            if not name.startswith("_")
        }
        declared = [getattr(member, "call", None) for member in members.values()]
        cls.calls = {call.label: call for call in declared if isinstance(call, Call)}
        cls.properties = tuple(name for name in members if isinstance(members[name], property))
        cls.methods = tuple(name for name in cls.calls if not (cls.is_iterator and name == "batch"))


def _read_signature(function: Callable[..., Value], *, skip: int) -> Signature:
    hints = get_type_hints(function, include_extras=True)
    code = function.__code__
    positional = code.co_varnames[skip : code.co_argcount]
    options_end = code.co_argcount + code.co_kwonlyargcount
    defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
    defaults |= function.__kwdefaults__ or {}
    takes_context = bool(positional) and hints.get(positional[0]) is Context
    is_variadic = bool(code.co_flags & _HAS_VARARGS)
    firsts = positional[takes_context:] + code.co_varnames[options_end : options_end + is_variadic]
    if len(firsts) > 1:
        raise TypeError(f"{function.__name__} must take one value, and its options by keyword")

    def parameter(keyword: str) -> Parameter:
        hint = hints[keyword]
        _, marks = marks_of(hint)
        return Parameter(
            name=keyword.removesuffix("_"),
            keyword=keyword,
            type=hint,
            doc=next((mark.text for mark in reversed(marks) if isinstance(mark, Doc)), ""),
            is_required=keyword not in defaults,
            default=defaults.get(keyword),
            check=check_for(hint),
            grant=grant_of(hint),
        )

    options = map(parameter, code.co_varnames[code.co_argcount : options_end])
    return Signature(
        first=parameter(firsts[0]) if firsts else None,
        is_variadic=is_variadic,
        options={option.name: option for option in options},
        result=hints.get("return", Any),
        takes_context=takes_context,
    )
