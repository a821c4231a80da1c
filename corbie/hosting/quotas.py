"""What each tenant may use. The name, unit, default and meaning of a quota are written once."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, NamedTuple, get_type_hints

import msgspec
from msgspec import Meta

from corbie.core.errors import QuotaExceeded, UsageError
from corbie.core.jsontext import quote
from corbie.core.limits import GIB, JOB_TIMEOUT_MS_DEFAULT, MIB
from corbie.core.units import format_duration, format_size, parse_duration, parse_size

_QUOTA_MAX = 2**62


def _parse_count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise ValueError(f"{quote(text)} is not a whole number")
    return int(text)


class _Unit(NamedTuple):
    parse: Callable[[str], int]
    format: Callable[[int], str]


_Bytes = Annotated[int, _Unit(parse_size, format_size)]
_Ms = Annotated[int, _Unit(parse_duration, format_duration)]
_Count = Annotated[int, _Unit(_parse_count, str)]


class Quotas(msgspec.Struct, frozen=True):
    """Sizes are in bytes, and time is in milliseconds."""

    memory: Annotated[_Bytes, Meta(description="a job's memory")] = 256 * MIB
    fuel: Annotated[_Count, Meta(description="a job's fuel")] = 10**12
    time: Annotated[_Ms, Meta(description="a job's time")] = JOB_TIMEOUT_MS_DEFAULT
    scratch: Annotated[_Bytes, Meta(description="a job's files and new blobs")] = 256 * MIB
    jobs: Annotated[_Count, Meta(description="jobs running at once")] = 4
    queued_runs: Annotated[_Count, Meta(description="unfinished top runs")] = 10_000
    record: Annotated[_Bytes, Meta(description="the record of a top run")] = 256 * MIB
    stored: Annotated[_Bytes, Meta(description="blobs, inputs and records together")] = GIB
    input: Annotated[_Bytes, Meta(description="an input, event, answer or schedule")] = MIB
    rate: Annotated[_Count, Meta(description="requests a second")] = 200
    messages: Annotated[_Count, Meta(description="a job's emits and log lines a second")] = 1000
    open_requests: Annotated[_Count, Meta(description="requests, waits and streams at once")] = 128
    uploads: Annotated[_Count, Meta(description="large requests at once")] = 8
    machines: Annotated[_Count, Meta(description="registered machines")] = 100
    machine_bytes: Annotated[_Bytes, Meta(description="registered machines together")] = 32 * MIB
    schedules: Annotated[_Count, Meta(description="schedules")] = 20
    secrets: Annotated[_Count, Meta(description="stored secrets")] = 100

    def changed(self, texts: dict[str, str]) -> "Quotas":
        """With some quotas set from text such as `512MB`."""
        units, values = _units(), {}
        for name, text in texts.items():
            if name not in units:
                raise UsageError(f"there is no quota {quote(name)}; there are {', '.join(units)}")
            try:
                values[name] = units[name].parse(text)
            except ValueError as error:
                raise UsageError(f"the quota {name}: {error}") from None
            if not 0 < values[name] <= _QUOTA_MAX:
                raise UsageError(f"the quota {name} must be more than 0, and at most 2^62")
        return msgspec.structs.replace(self, **values)

    def shown(self) -> dict[str, str]:
        return {name: unit.format(getattr(self, name)) for name, unit in _units().items()}

    def check(self, name: str, wanted: int) -> None:
        """Raises `QuotaExceeded` if `wanted` is more than the quota `name`."""
        if wanted > getattr(self, name):
            raise QuotaExceeded(self.exceeded(name))

    def exceeded(self, name: str) -> str:
        return f"this would exceed the quota {name}, which is {self.shown()[name]}"


@cache
def _units() -> dict[str, _Unit]:
    hints = get_type_hints(Quotas, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items()}
