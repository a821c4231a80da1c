"""Reads the options of a formatter, which the guest has converted to their types."""

import json
from typing import Any, Literal


class IntlError(Exception):
    """Thrown in the script as an error of the given type."""

    def __init__(self, message: str, type: Literal["RangeError", "TypeError"] = "RangeError"):
        super().__init__(message)
        self.type = type


def quoted(value: object) -> str:
    return json.dumps(value[:60] if isinstance(value, str) else value)


def present(**members: Any) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}


class IntlOptions(dict[str, Any]):
    def choice(self, name: str, choices: str) -> str:
        """One of the words of `choices`. The first is the default."""
        return self.optional(name, choices) or choices.partition(" ")[0]

    def optional(self, name: str, choices: str) -> str | None:
        value: str | None = self.get(name)
        if value is not None and value not in choices.split():
            listed = ", ".join(map(quoted, choices.split()))
            raise IntlError(f"{name} must be one of {listed}, not {quoted(value)}")
        return value

    def number(self, name: str, least: int, most: int) -> int | None:
        if name not in self:
            return None
        if self[name] is None or not least <= self[name] <= most:  # JSON has null for NaN.
            raise IntlError(f"{name} must be from {least} to {most}")
        return int(self[name])

    def matcher(self, name: str, other: str) -> None:
        """Check an option that picks an algorithm. Node has one algorithm for both values."""
        if self.get(name, other) not in (other, "best fit"):
            raise IntlError(f'{name} must be "{other}" or "best fit", not {quoted(self[name])}')
