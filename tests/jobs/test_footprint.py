"""The estimate of a value's memory, against what decoding it really takes."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corbie.core.encoding import pack, unpack_untrusted
from corbie.core.values import Blob
from corbie.jobs.parent.footprint import footprint

COUNT = 20_000


@pytest.mark.parametrize(
    "value",
    [
        [{}] * COUNT,
        [[]] * COUNT,
        [[[[0]]]] * COUNT,
        [{"a": None}] * COUNT,
        ["ab"] * COUNT,
        [-7, 1000, 0.5, 1 << 70] * COUNT,
        [Blob("aa" * 32, 1, "text/plain")] * COUNT,
        [{f"column {n}": "some text" for n in range(10)}] * COUNT,
        {str(n): 0 for n in range(COUNT)},
        "x" * COUNT,
    ],
    ids=lambda value: repr(value)[:20],
)
def test_the_estimate_is_near_the_truth(value):
    packed = pack(value)
    tracemalloc.start()
    decoded = unpack_untrusted(packed, lambda _: None)
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert decoded == value
    assert 0.8 * taken < footprint(packed, 1 << 40) < 2 * taken


values = st.recursive(
    st.none() | st.integers() | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=1), inner),
)


@settings(derandomize=True, deadline=None)
@given(values)
def test_no_value_hides_what_follows_it(value):
    assert footprint(pack([value, [[]] * 10_000]), 1 << 40) > 640_000


def test_an_item_without_a_length_is_refused():
    with pytest.raises(ValueError, match="no length"):
        footprint(b"\x9f\xa0\xa0\xff", 1000)


def test_a_text_that_one_emoji_widens_weighs_more():
    assert (
        footprint(pack("x" * 10**6), 10**9)
        < 1.1e6
        < 4e6
        < footprint(pack("🌊" + "x" * 10**6), 10**9)
    )
