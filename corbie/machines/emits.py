"""Telling a job's new emits from those that it has already delivered.

After a crash a job runs again from its top. An emit with a key of the script's own is delivered
once for the job, over all its attempts. Any other is known by a digest of its contents, and is
delivered once for each attempt. If a rerun gives other contents where the record already has an
emit, that may be a new emit or a changed duplicate, so the job is stopped.

    seen:<id>, seen:<id>:<key>      the digests that request <id> has delivered
    reached:<id>                    how many of those there are
    keyed:<job>, keyed:<job>:<key>  the script's own keys that a job has delivered

Each set is a linked list: its first cell names the latest key's cell, which names the one before.
"""

from collections.abc import Iterator
from typing import Literal

from corbie.core.jsontext import quote
from corbie.jobs.protocol import OWN_KEY_PREFIX
from corbie.machines.cells import OpenRequest
from corbie.machines.messages import Emitted, RunScript
from corbie.machines.state import State

Verdict = Literal["new", "repeat", "differs"]


def judge_emit(state: State, opened: OpenRequest, emit: Emitted) -> Verdict:
    """What `emit` is to the request in `opened`. A new one is remembered."""
    if emit.key is None:
        return "new"
    has_own_key = emit.key.startswith(OWN_KEY_PREFIX)
    head = _own_keys_of(opened) if has_own_key else f"seen:{emit.id}"
    cell = f"{head}:{emit.key}"
    if state.get(cell) is not None:
        return "repeat"
    if not has_own_key:
        # Format 1 kept the digests, but not their number.
        reached = state.get(f"reached:{emit.id}") or sum(1 for _ in _cells_of(state, head))
        if emit.position is not None and emit.position <= reached:
            return "differs"
        state.put(f"reached:{emit.id}", reached + 1)
    state.put(cell, state.get(head) or "")
    state.put(head, cell)
    return "new"


def difference_error(emit: Emitted) -> str:
    name = quote(emit.name)
    return (
        f"the job ran again after an interruption, and its emit number {emit.position} ({name})"
        " differs from the record, so it may be a duplicate; give each emit a key that is the"
        f" same in every run, as in emit({name}, value, {{ key: value.id }})"
    )


def forget_attempt(state: State, id: int) -> None:
    """Drop the digests of a request that has ended."""
    if cell := state.pop(f"seen:{id}"):
        state.pop(f"reached:{id}")
        _clear(state, cell)


def forget_job(state: State, opened: OpenRequest) -> None:
    """Drop the keys of a job that will have no further attempt. `opened` may be its timer."""
    if type(opened.ended_attempt or opened.request) is RunScript:
        _clear(state, _own_keys_of(opened))


def _own_keys_of(opened: OpenRequest) -> str:
    attempt = opened.ended_attempt or opened.request
    assert isinstance(attempt, RunScript)
    return f"keyed:{attempt.name.partition('@')[0]}"


def _cells_of(state: State, head: str) -> Iterator[str]:
    cell = state.get(head)
    while cell:
        yield cell
        cell = state.get(cell)


def _clear(state: State, cell: str) -> None:
    while cell:
        cell = state.pop(cell)
