import csv
import io
import json
import re
import tracemalloc

import pytest
from corbie_plugins import _text
from hypothesis import given, settings
from hypothesis import strategies as st

from corbie.base.errors import BadInput, LimitPassed
from corbie.base.limits import MIB

ROWS = [{"item": "café", "price": "3,20"}, {"item": "jam", "price": "2"}]
CLEAN = 'item,price\ncafé,"3,20"\njam,2\n'
CSV, JSON, LINES = "text/csv", "application/json", "application/jsonl"


def items(session, contents, type, **options):
    blob = session.call("blobs", "make", [contents, {"type": type}])
    found = session.call("blobs", "items", [blob, options])
    return [
        item for batch in iter(lambda: session.invoke(found, "batch", []), []) for item in batch
    ]


@pytest.mark.parametrize(
    ("contents", "options"),
    [
        (CLEAN, {}),
        (CLEAN.replace("\n", "\r"), {}),
        ("\ufeffitem;price\r\ncafé;3,20\r\n\r\n;\r\njam;2", {}),
        ("\n,\nitem\tprice\ncafé\t3,20\n  \njam\t2\n", {}),
        ('item,price,,\ncafé,"3,20",,\njam,2,,\n,,,\n', {}),
        ('item , price\ncafé, "3,20"\njam, 2\n', {}),
        ("sep=|\nitem|price\ncafé|3,20\njam|2\n", {}),
        ("item|price\ncafé|3,20\njam|2\n", {"separator": "|"}),
        ('Prices "2031\n\n' + CLEAN, {"skip": 1}),
        (CLEAN.encode("cp1252"), {"encoding": "windows-1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_a_table_as_people_save_it(open_session, contents, options):
    assert items(open_session(), contents, CSV, **options) == ROWS


@pytest.mark.parametrize(
    ("contents", "type", "says"),
    [
        ("Prices\n" + CLEAN, CSV, "line 2 has 2 fields, but the header on line 1 has 1 field"),
        ("Prices,\n" + CLEAN, CSV, "{ skip: 1 }"),
        ("Prices\nitem;price\njam;2\n", CSV, "{ skip: 1 }"),
        ("Prices,,\nMay,,\na,b,c\n", CSV, "{ skip: 2 }"),
        (CLEAN + "2 rows\n", CSV, "a note or a total below the table"),
        ("a|b\n1|2\n", CSV, '{ separator: "|" }'),
        pytest.param("a" * 2000 + "\n1\n", CSV, "a column name of over", id="long name"),
        ("a,b,a\n1,2,3\n", CSV, 'line 1 repeats the column name "a"'),
        ('a,b\n"1\n1",2\n3\n', CSV, "line 4 has 1 field"),
        ('a,b\n1,2\n"3,4\n5,6\n', CSV, "line 3: a quoted field is never closed"),
        ("item;price, EUR\njam;3,20\n", CSV, "could be the separator"),
        (CLEAN.encode("cp1252"), CSV, "line 2 is not UTF-8"),
        (CLEAN.encode("utf-16"), CSV, '{ encoding: "utf-16" }'),
        ("a,b\n1,2\n".encode("utf-16-le"), CSV, '{ encoding: "utf-16" }'),
        ("[1,\n2,]", JSON, "line 2"),
        ("[1,\n2", JSON, "line 2"),
        ("[1]\n[2]", JSON, "line 2"),
        ("[1,\nNaN]", JSON, "line 2"),
        ("[" * 5000, JSON, "nested deeper"),
        ("", JSON, "not valid JSON"),
        ("1\n\n{\n", LINES, "line 3"),
        ("x", "image/png", "has no items"),
    ],
)
def test_an_unclear_file_is_refused_with_its_line(open_session, contents, type, says):
    with pytest.raises(BadInput, match=re.escape(says)):
        items(open_session(), contents, type)


@pytest.mark.parametrize(
    ("contents", "type", "options", "expected"),
    [
        ("\ufeffa\r\n\nb\rc\n", "text/markdown", {}, ["a", "", "b\rc"]),
        ("", "text/plain", {}, []),
        ("", CSV, {}, []),
        ("name\nAl\nBo; Cy\nDi\n", CSV, {"from": 1}, [{"name": "Bo; Cy"}, {"name": "Di"}]),
        ("a,b\tc\n1\t2\n", "text/tab-separated-values", {}, [{"a,b": "1", "c": "2"}]),
        ("a,b\n1,2\n3\n", "Text/CSV; charset=utf-8", {"count": 1}, [{"a": "1", "b": "2"}]),
        ("a;b\n1;2\n", "text/tab-separated-values", {}, [{"a": "1", "b": "2"}]),
        ("a\n1,2\n", "text/tab-separated-values", {}, [{"a": "1,2"}]),
        (CLEAN + "Total,3", CSV, {"from": 2}, [{"item": "Total", "price": "3"}]),
        (' {"a": [1]}', JSON, {}, [{"a": [1]}]),
        ("\ufeff[ ]\r\n", JSON, {}, []),
        ("1\r\n\r\nnull\n", LINES, {}, [1, None]),
        (list(range(5000)), JSON, {"from": 2999, "count": 1002}, list(range(2999, 4001))),
        ([1], JSON, {"from": 2}, []),
        ([1], JSON, {"count": 0}, []),
    ],
)
def test_items_by_type(open_session, contents, type, options, expected):
    assert items(open_session(), contents, type, **options) == expected


CELLS = st.text('aé,;"\r\n 😀', max_size=5)
VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | CELLS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(CELLS, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(CELLS, CELLS).filter(any)), st.lists(VALUES), st.integers(1, 9))
def test_items_survive_being_cut_anywhere(open_session, rows, values, piece_bytes):
    table = io.StringIO()
    csv.writer(table).writerows([("x", "y"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_text, "_PIECE_BYTES", piece_bytes)
        session = open_session()
        expected = [{"x": x, "y": y} for x, y in rows]
        assert items(session, "\ufeff" + table.getvalue(), CSV) == expected
        assert items(session, json.dumps(values, indent=1), JSON) == values
        assert items(session, "\n".join(map(json.dumps, values)), LINES) == values


@pytest.mark.parametrize(
    ("type", "start", "row", "end"),
    [(CSV, "a,b\n", "1,{}\n", "2,3"), (JSON, "[", '"{}",', "1]"), (LINES, "", '"{}"\n', "1")],
)
def test_counting_takes_little_memory(open_session, type, start, row, end):
    session = open_session(memory=2 * MIB)
    blob = session.blobs.make_bytes((start + row.format("x" * 999) * 12_000 + end).encode(), type)
    tracemalloc.start()
    count = session.call("blobs", "count", [blob])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 12_001
    assert peak < 3 * MIB


@pytest.mark.parametrize(("memory", "error"), [(None, BadInput), (8 * MIB, LimitPassed)])
def test_one_huge_item_is_refused(open_session, memory, error):
    session = open_session(memory=memory)
    blob = session.blobs.make([b"x" * MIB] * 65, "text/plain")
    with pytest.raises(error):
        session.call("blobs", "count", [blob])
