"""Names what a script called that is not a function, and the nearest thing that is."""

import re
from collections.abc import Callable

_NAME = r"[\w$#]{1,80}"
_CALLED = re.compile(rf"({_NAME})\s*(?:\?\.\s*)?[(`]")
_OWNERS = re.compile(rf"(?:{_NAME}\??\.){{1,4}}$")
_OWNERS_CHARACTERS_MAX = 120

Usage = Callable[[str, str], str]
"""Given a plugin and one of its calls, how that call is written."""


def not_callable(
    line: str, column: int, methods: list[str], plugins: dict[str, list[str]], usage: Usage
) -> str:
    """The message for a call whose callee ends with the token at `column` of `line`.

    `methods` are those of the object that it was called on. `plugins` has the calls of the plugin
    that this object is or, if there is no object, of each plugin that the script has used.
    """
    if not (called := _CALLED.match(line, column - 1)):
        return "the value that is called is not a function"
    name = called[1]
    owners = _OWNERS.search(line[max(column - 1 - _OWNERS_CHARACTERS_MAX, 0) : column - 1])
    message = f"{owners[0] if owners else ''}{name} is not a function"
    for plugin, calls in plugins.items():
        if near := _nearest(name, calls):
            return f"{message} (did you mean {plugin}.{usage(plugin, near)}?)"
    if methods and plugins:
        ((plugin, calls),) = plugins.items()
        return f"{message} ({plugin} has {', '.join(usage(plugin, call) for call in calls)})"
    near = _nearest(name, methods)
    return f"{message} (did you mean {near}?)" if near else message


def _nearest(name: str, known: list[str]) -> str | None:
    """A slip of the pen, or else what `name` starts with, as `readFileSync` does with `read`."""
    from difflib import get_close_matches

    others = {each.lower(): each for each in known if each != name}
    if close := get_close_matches(name.lower(), others, 1, 0.8):
        return others[close[0]]
    starts = (each for each in others.values() if name.startswith(each) and name[len(each)] < "a")
    return max(starts, key=len, default=None)
