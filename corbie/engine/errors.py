"""The errors that every backend gives in the same words."""

from corbie.core.errors import UnknownName, UsageError
from corbie.core.jsontext import quote
from corbie.core.limits import RESERVED_EVENTS


def check_event_name(event: str) -> None:
    if event in RESERVED_EVENTS:
        raise UsageError(f"the name {quote(event)} is kept for Corbie's own events")


def has_ended(id: str) -> UnknownName:
    return UnknownName(f"the run {id} has ended, so it takes no event")


def is_being_retried(retry: str) -> UsageError:
    return UsageError(f"the run has a retry already, {retry}; resume or cancel that one")


def no_such_ticket(id: str) -> UnknownName:
    return UnknownName(
        f"the run {id} has no open ticket with that value (not its name): it may have been"
        f" answered, or its state left. The open ones: corbie run show {id} --tickets"
    )
