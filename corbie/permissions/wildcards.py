"""`*` and `**`. Matching never backtracks, so no pattern can stall it."""

from collections.abc import Sequence


def matches(pattern: str, text: str) -> bool:
    """Whether `text` fits `pattern`, in which `*` is any run of characters."""
    if "*" not in pattern:
        return pattern == text
    first, *middle, last = pattern.split("*")
    start, end = len(first), len(text) - len(last)
    if start > end or not text.startswith(first) or not text.endswith(last):
        return False
    for piece in middle:
        found = text.find(piece, start, end)
        if found < 0:
            return False
        start = found + len(piece)
    return True


def matches_segments(patterns: Sequence[str], segments: Sequence[str]) -> bool:
    """Whether a path's segments fit `patterns`, in which `**` is any run of segments."""
    return len(patterns) in positions_after(patterns, segments)


def positions_after(patterns: Sequence[str], segments: Sequence[str]) -> set[int]:
    """How many of `patterns` can be used up by `segments`. Empty if nothing below can fit."""
    positions = _skipping_trees(patterns, {0})
    for segment in segments:
        reached = {
            at if patterns[at] == "**" else at + 1
            for at in positions
            if at < len(patterns) and matches(patterns[at], segment)
        }
        positions = _skipping_trees(patterns, reached)
    return positions


def _skipping_trees(patterns: Sequence[str], positions: set[int]) -> set[int]:
    for at, pattern in enumerate(patterns):
        if pattern == "**" and at in positions:
            positions.add(at + 1)
    return positions
