"""A path that `step` reads itself gives what the guest would."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from corbie.core.values import Blob
from corbie.definitions.model import Expression
from corbie.jobs.model import Expressions
from corbie.jobs.worker.compute import compute
from corbie.machines.templates import UNKNOWN, look_up, part_read

KEYS = st.sampled_from(
    ["a", "b", "0", "1", "01", "length", "size", "type", "hash", "constructor", "__proto__", "map"]
)
LEAVES = st.sampled_from(
    [None, True, 0, 1.5, 2**70, "", "ab", "å😀", Blob("0" * 64, 3, "text/csv")]
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=8),
    max_leaves=12,
)


def in_guest(source, scope):
    return compute(Expressions([source], scope, [{}], 0, 0))


@settings(derandomize=True, deadline=None, max_examples=600)
@given(VALUES, st.lists(KEYS, max_size=3))
def test_a_path_reads_as_in_javascript(value, keys):
    source = "input" + "".join(f"[{json.dumps(key)}]" for key in keys)
    expression = Expression(source, "here", [["input", *keys]], True)
    scope = {"input": value}
    expected = in_guest(source, scope)
    assert in_guest(source, part_read(scope, expression.reads)) == expected
    found = look_up(expression, scope)
    assert found is UNKNOWN or expected.values == [[found]]


def test_no_inherited_name_is_taken_for_a_missing_one():
    ((names,),) = in_guest("Object.getOwnPropertyNames(Object.prototype)", {}).values
    assert "toString" in names
    for name in names:
        assert look_up(Expression("", "", [["input", name]], True), {"input": {}}) is UNKNOWN
