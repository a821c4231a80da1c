import datetime
import re

import cbor2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corbie.core.encoding import blobs_packed, pack, unpack, unpack_untrusted
from corbie.core.errors import BadInput, Problem
from corbie.core.jsontext import parse_json, write_json
from corbie.core.units import format_duration, format_size, parse_duration, parse_size
from corbie.core.values import Blob

data = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None)
@given(data)
def test_data_survives_both_forms(value):
    assert parse_json(write_json(value)) == value
    assert unpack(pack(value)) == value


def test_records_and_blobs_survive_packing():
    blob = Blob("ab" * 32, 3, "text/csv")
    value = [Problem("a.yaml", 3, "stages", "wrong"), {"deep": [blob]}]
    assert unpack(pack(value)) == value
    assert blobs_packed(pack(value)) == [blob]


@pytest.mark.parametrize(
    "value",
    [re.compile("a"), {1}, datetime.date(2030, 1, 1), Problem("", 0, "", ""), {(1, 2): 3}],
)
def test_untrusted_bytes_give_only_plain_data(value):
    with pytest.raises(cbor2.CBORDecodeError):
        unpack_untrusted(pack(value), lambda blob: None)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('\ufeff{"a": 1}\r\n', {"a": 1}),
        ("123456789012345678901234567890", 123456789012345678901234567890),
        (r'["\ud83d", "\\ud83d", "\ud83d\ude00"]', ["\ufffd", "\\ud83d", "😀"]),
    ],
)
def test_json_as_it_is_really_saved(text, value):
    assert parse_json(text) == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"a": 1,\n}', "trailing comma in object at line 3"),
        ("[" * 201 + "]" * 201, "deeper than 200"),
        ("[" * 100_000, "deeper than 200"),
        ("{}".encode("utf-16"), "UTF-16"),
        (b'"caf\xe9"', "invalid utf-8"),
        ("NaN", "line 1"),
    ],
    ids=range(6),
)
def test_bad_json_names_the_cause(text, cause):
    with pytest.raises(BadInput, match=cause):
        parse_json(text)


def test_json_is_compact_and_whole_numbers_are_whole():
    value = {"b": [2.0, 0.5, "1.0,"], "a": "é"}
    assert write_json(value, sort_keys=True) == '{"a":"é","b":[2,0.5,"1.0,"]}'


@pytest.mark.parametrize(
    ("text", "ms"), [("250ms", 250), ("1h30m", 5_400_000), ("1.5h", 5_400_000), ("3d", 259_200_000)]
)
def test_durations(text, ms):
    assert parse_duration(text) == ms == parse_duration(format_duration(ms))


@pytest.mark.parametrize("text", ["", "5", 5, "-1s", "1d2h", "1 s", "1S", "1s\n", "99999d"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "size"), [(512, 512), ("2kb", 2048), ("32MB", 32 << 20), ("1.5GiB", 3 << 29)]
)
def test_sizes(text, size):
    assert parse_size(text) == size == parse_size(format_size(size))


@pytest.mark.parametrize("text", ["", "-1", "1TB", "MB", True])
def test_what_is_no_size(text):
    with pytest.raises(ValueError, match="not a size"):
        parse_size(text)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text('[]{}"\\a')))
def test_brackets_in_text_do_not_count_as_nesting(texts):
    value = texts
    for level in range(199):
        value = [*texts, value] if level % 2 else {"".join(texts): value}
    assert parse_json(write_json(value)) == value
    with pytest.raises(BadInput, match="deeper than 200"):
        parse_json(write_json([value]))
