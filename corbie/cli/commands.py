"""Adds groups of flags to typer, so that several commands can share them.

A group is a function or class whose parameters are flags. A command's parameter that is annotated
with `FromFlags(group)` is replaced by those flags, and gets the group's result. If that is a
context manager, it is entered for the length of the command.
"""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, NamedTuple, get_args

import typer


class FromFlags(NamedTuple):
    group: Callable[..., Any]


class Commands(typer.Typer):
    def __init__(self, help: str, **options: Any) -> None:
        super().__init__(help=help, no_args_is_help=True, **options)

    def command(self, *name: Any, **options: Any) -> Callable[[Any], Any]:
        register = super().command(*name, **options)
        return lambda command: register(_with_groups(command))


def _with_groups(command: Callable[..., None]) -> Callable[..., None]:
    groups, parameters = {}, []
    for name, own in inspect.signature(command).parameters.items():
        flags = [own]
        if isinstance(mark := (None, *get_args(own.annotation))[-1], FromFlags):
            flags = list(inspect.signature(mark.group).parameters.values())
            groups[name] = mark.group, [flag.name for flag in flags]
        parameters += [flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags]

    @functools.wraps(command)
    def call(**given: Any) -> None:
        with ExitStack() as stack:
            for name, (group, flags) in groups.items():
                made = group(**{flag: given.pop(flag) for flag in flags})
                is_context = isinstance(made, AbstractContextManager)
                given[name] = stack.enter_context(made) if is_context else made
            command(**given)

    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    return call
