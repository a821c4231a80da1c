"""Declares a plugin's calls. Validation, the manual and the TypeScript types all read this."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, wraps
from typing import Any, ClassVar, TypeVar, get_type_hints

from corbie.core.errors import BadInput, CallError
from corbie.core.values import HostObject, Value
from corbie.plugin.checking import Mismatch, Via, kind_of
from corbie.plugin.context import Context
from corbie.plugin.results import checked_result
from corbie.plugin.signatures import Parameter, Signature, check_result_type, read_signature

__all__ = ["Call", "Errors", "Exposed", "Parameter", "Plugin", "Signature", "method"]

F = TypeVar("F", bound=Callable[..., Any])
Errors = Mapping[Any, str]
"""From a kind of `CallError` to when it is thrown."""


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
        overlaps: bool = False,
    ) -> None:
        self.overlaps = overlaps
        self.label = label
        self.function = function
        self.doc = function.__doc__ or ""
        self.errors = errors
        self._needs = needs
        self._is_method = is_method
        self.has_plain_result = False
        """Skips `checked_result`, for a bundled call whose large result is built-in types only."""

    @cached_property
    def signature(self) -> Signature:
        with _declaring(self.label):
            return read_signature(self.function, skip=self._is_method)

    def usage(self, name: str, options_max: int | None = None) -> str:
        """How a script writes it, as in `read(path, { as })`."""
        first, options = (
            self.signature.first,
            [*self.signature.options, *["signal"] * self.overlaps],
        )
        arguments = ["..." * self.signature.is_variadic + first.name] if first else []
        if options_max and len(options) > options_max:
            arguments.append("options")
        elif options:
            arguments.append(f"{{ {', '.join(options)} }}")
        return f"{name}({', '.join(arguments)})"

    def check_declaration(self) -> None:
        """Raise `TypeError` if the call could not work, or `NameError` for an undefined type."""
        with _declaring(self.label):
            for kind in self.errors:
                if not (isinstance(kind, type) and issubclass(kind, CallError)):
                    raise TypeError(f"errors lists {kind!r}, which is no error that a script gets")
            if isinstance(self._needs, str):
                raise TypeError("needs is a list of entries")
            if self.overlaps and "signal" in self.signature.options:
                raise TypeError('the option "signal" of an overlapping call is Corbie\'s own')
        self.needs  # noqa: B018 (it reads the signature)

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
        """Check a script's arguments and its permissions, run the body, and check the result."""
        signature = self.signature
        lead = (*target, job) if signature.takes_context else target
        first = signature.first
        if first and signature.is_variadic:
            values = [self._checked(job, first, value) for value in args]
            if first.grant:
                values = [None if v is None else first.grant.convert(job, v) for v in values]
            return checked_result(self.label, self.function(*lead, *values))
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
            if given.get(parameter.keyword) is not None:
                given[parameter.keyword] = grant.convert(job, given[parameter.keyword])
        result = self.function(*lead, **given)
        return result if self.has_plain_result else checked_result(self.label, result)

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
        if not isinstance(name, str) or not name or name.startswith(("/", "./", "../")):
            raise TypeError(f"a script could not require a plugin named {name!r}")
        self.name = name
        self.doc = doc or ""
        self.calls: dict[str, Call] = {}

    def call(
        self,
        *,
        name: str = "",
        errors: Errors | None = None,
        needs: Sequence[str] = (),
        overlaps: bool = False,
    ) -> Callable[[F], F]:
        """Declare `def call(job: Context, first: T, *, option: T = default) -> R`.

        `job` may be left out, and `*first` takes any number of values. A trailing `_` is dropped
        from every name. `needs` lists the permissions that the body itself asks the guard for.
        With `overlaps`, the script gets a promise, and goes on while the body is in `job.waiting`.
        Raises `TypeError` for a declaration that cannot work.
        """

        def declare(function: F) -> F:
            called = name or getattr(function, "__name__", "").removesuffix("_")
            call = Call(f"{self.name}.{called}", function, errors or {}, needs, overlaps=overlaps)
            if called in self.calls:
                raise TypeError(f"{call.label} is declared twice")
            with contextlib.suppress(NameError):  # Checked again once the module has loaded.
                call.check_declaration()
            self.calls[called] = call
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
    """An object that stays in the host. A script sees each public `@property` and `@method`.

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
        _check_members(cls, members)
        for name in cls.properties:
            setattr(cls, name, _checking_result(f"{cls.__name__}.{name}", members[name]))


def _check_members(cls: type[Exposed], members: dict[str, Any]) -> None:
    """A type that is defined later, such as the class itself, is checked when it is first used."""
    if cls.is_iterator and "batch" not in cls.calls:
        raise TypeError(f"{cls.__name__} is an iterator, so it must declare the method batch")
    for call in cls.calls.values():
        with contextlib.suppress(NameError):
            call.check_declaration()
    for name in cls.properties:
        with contextlib.suppress(NameError), _declaring(f"{cls.__name__}.{name}"):
            if (getter := members[name].fget) is None:
                raise TypeError("the property has no getter")
            if hasattr(getter, "__code__"):
                check_result_type(get_type_hints(getter).get("return", Any))


def _checking_result(label: str, member: Any) -> property:
    """The property `member`, with its value checked like a call's result."""
    getter = member.fget
    if getattr(getter, "checks_result", False):  # It is inherited.
        return member  # type: ignore[no-any-return]

    @wraps(getter)
    def get(self: Exposed) -> Value:
        return checked_result(label, getter(self))

    get.__dict__["checks_result"] = True
    return property(get, member.fset, member.fdel, member.__doc__)


@contextlib.contextmanager
def _declaring(label: str) -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        raise TypeError(f"cannot declare {label}: {error}") from None
