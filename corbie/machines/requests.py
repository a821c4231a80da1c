"""A run's outstanding requests, its agenda and its inbox."""

from collections import deque
from typing import Any

from corbie.machines.cells import OpenRequest, Owner, Signal, Tally
from corbie.machines.emits import forget_attempt, forget_job
from corbie.machines.messages import Cancel, Command, Request, Send, SetTimer
from corbie.machines.state import State


def open_requests(state: State) -> list[OpenRequest]:
    """Oldest first."""
    return [state.get(f"request:{id}") for id in sorted(_open_ids(state))]


def _open_ids(state: State) -> set[int]:
    def search() -> set[int]:
        return {cell.request.id for key, cell in state.cells.items() if key.startswith("request:")}

    return state.cached("open requests", search)


class Requests:
    """Issues and withdraws requests, and gathers the step's commands."""

    def __init__(self, state: State, tally: Tally) -> None:
        self._state = state
        self._tally = tally
        self._open_ids = _open_ids(state)
        self._last_issued_id = tally.last_id
        self._commands: list[Command] = []
        self._never_issued: set[int] = set()

    def new_id(self) -> int:
        self._tally.last_id += 1
        return self._tally.last_id

    def open(self, opened: OpenRequest) -> None:
        self._state.put(f"request:{opened.request.id}", opened)
        self._open_ids.add(opened.request.id)
        if opened.owner and opened.owner.handle:
            self._state.put(f"handle:{opened.owner.handle}", opened.request.id)
        self._count(opened, 1)
        self._commands.append(opened.request)

    def set_timer(self, due_ms: int, owner: Owner | None) -> None:
        self.open(OpenRequest(SetTimer(self.new_id(), due_ms), owner))

    def get(self, id: int) -> OpenRequest | None:
        opened: OpenRequest | None = self._state.get(f"request:{id}")
        return opened

    def by_handle(self, handle: str) -> Request | None:
        opened = self.get(self._state.get(f"handle:{handle}") or 0)
        return opened.request if opened else None

    def close(self, id: int) -> OpenRequest | None:
        """Remove a request and give it, or None if it was not outstanding."""
        opened: OpenRequest | None = self._state.pop(f"request:{id}")
        if opened is None:
            return None
        if opened.owner and opened.owner.handle:
            self._state.pop(f"handle:{opened.owner.handle}")
        self._count(opened, -1)
        self._open_ids.remove(id)
        forget_attempt(self._state, id)
        return opened

    def cancel(self, id: int) -> None:
        """Withdraw a request. If it was made in this step, the driver never sees it."""
        if opened := self.close(id):
            forget_job(self._state, opened)
        if id > self._last_issued_id:
            self._never_issued.add(id)
        else:
            self._commands.append(Cancel(id))

    def give(self, command: Command) -> None:
        self._commands.append(command)

    def commands(self) -> list[Command]:
        if not self._never_issued:
            return self._commands
        return [command for command in self._commands if _about(command) not in self._never_issued]

    def _count(self, opened: OpenRequest, change: int) -> None:
        if type(opened.request) is not SetTimer:
            self._tally.busy += change
        elif opened.ended_attempt:
            self._tally.in_backoff += change


def _about(command: Command) -> int | None:
    if isinstance(command, Send):
        return command.child
    return command.id if isinstance(command, Request) else None


class Agenda:
    """A stack of units of work. Only those left over at the end of a step go into cells."""

    def __init__(self, state: State, tally: Tally) -> None:
        self._state = state
        self._tally = tally
        self._fresh: list[list[Any]] = []

    def add(self, units: list[list[Any]]) -> None:
        """Put `units` on top, so that they are taken next and in this order."""
        self._fresh += reversed(units)

    def take(self) -> list[Any] | None:
        if self._fresh or not self._tally.agenda_size:
            return self._fresh.pop() if self._fresh else None
        self._tally.agenda_size -= 1
        unit: list[Any] = self._state.pop(f"agenda:{self._tally.agenda_size}")
        return unit

    def save(self) -> None:
        for unit in self._fresh:
            self._state.put(f"agenda:{self._tally.agenda_size}", unit)
            self._tally.agenda_size += 1


class Inbox:
    """Signals in order of arrival. Only those left over at the end of a step go into cells."""

    def __init__(self, state: State, tally: Tally) -> None:
        self._state = state
        self._tally = tally
        self._fresh: deque[Signal] = deque()

    def add(self, signal: Signal) -> None:
        self._fresh.append(signal)

    def take(self) -> Signal | None:
        tally = self._tally
        if tally.inbox_first == tally.inbox_next:
            return self._fresh.popleft() if self._fresh else None
        signal: Signal = self._state.pop(f"inbox:{tally.inbox_first}")
        tally.inbox_first += 1
        return signal

    def save(self) -> None:
        for signal in self._fresh:
            self._state.put(f"inbox:{self._tally.inbox_next}", signal)
            self._tally.inbox_next += 1
