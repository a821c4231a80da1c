import csv
import io
import json
import re
import tracemalloc

import pytest
from corbie_plugins.blobs import _text
from hypothesis import given, settings
from hypothesis import strategies as st

from corbie.core.errors import BadInput, LimitExceeded
from corbie.core.limits import MIB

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
        (CLEAN.encode("utf-16"), {}),
        (CLEAN.encode("utf-16-be"), {"encoding": "utf-16be"}),
        ("item;price\ncafé;3,20;\njam;2;\n", {}),
        ("item;price\ncafé;3,20\njam;2; ;\n", {}),
        ("item;price;\ncafé;3,20\njam;2\n", {}),
    ],
)
def test_a_table_as_people_save_it(open_session, contents, options):
    assert items(open_session(), contents, CSV, **options) == ROWS


@pytest.mark.parametrize(
    ("contents", "type", "says"),
    [
        ("Prices\n" + CLEAN, CSV, 'if "item,price" is the header, give { skip: 1 }'),
        ("Prices,\n" + CLEAN, CSV, "{ skip: 1 }"),
        ("Prices\nitem;price\njam;2\n", CSV, "{ skip: 1 }"),
        ("Prices,,\nMay,,\na,b,c\n1,2,3\n", CSV, "{ skip: 2 }"),
        (CLEAN + "2 rows\n", CSV, "line 4 has 1 field"),
        ("a|b\n1|2\n", CSV, '{ separator: "|" }'),
        pytest.param("a" * 2000 + "\n1\n", CSV, "a column name of over", id="long name"),
        ("Report,May\na,b,c\n1,2,3\n4,5,6\n", CSV, "{ skip: 1 }"),
        ("Report,,,May\na,b,c,d\n1,2,3,4\n", CSV, "{ skip: 1 }"),
        ("Prices, May\nitem;price\njam;3,20\ntea;4,10\n", CSV, "{ skip: 1 }"),
        ('{"a": 1}\n{"a": 2}\n', JSON, "application/jsonl"),
        ('a,b\n"1\n1",2\n3\n', CSV, "line 4 has 1 field"),
        ('a,b\n1,2\n"3,4\n5,6\n', CSV, "line 3: a quoted field is never closed"),
        ("item;price, EUR\njam;3,20\n", CSV, "could be the separator"),
        (CLEAN.encode("cp1252"), CSV, "line 2 is not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16-le"), CSV, '{ encoding: "utf-16" }'),
        ("[1,\n2,]", JSON, "line 2"),
        ("[1,\n2", JSON, "line 2"),
        ("[1]\n[2]", JSON, "line 2"),
        ("[1,\nNaN]", JSON, "line 2"),
        ("[" * 5000, JSON, "nested deeper"),
        ("", JSON, "not valid JSON"),
        ("1\n\n{\n", LINES, "line 3"),
        ('[\n "a",\n "b"\n]', LINES, '"application/json"'),
        *[("[1]".encode("utf-16-le"), type, '{ encoding: "utf-16" }') for type in (JSON, LINES)],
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
        ("a\r\rb\r", "text/plain", {}, ["a", "", "b"]),
        ("1\r2", LINES, {}, [1, 2]),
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
        ([1, 2], "application/vnd.api+json", {}, [1, 2]),
        *[
            ("1\n[2]\n", f"application/{name}", {}, [1, [2]])
            for name in ("x-ndjson", "ndjson", "jsonlines", "x-jsonlines", "json-lines", "x-ldjson")
        ],
        (b"a\n5\xa4", "application/csv; charset=iso-8859-15", {}, [{"a": "5€"}]),
        ("a,a,a_2,a\n1,2,3,4", CSV, {}, [{"a": "1", "a_3": "2", "a_2": "3", "a_4": "4"}]),
        ("a,,,b\n1,,,2", CSV, {}, [{"a": "1", "": "", "_2": "", "b": "2"}]),
        ("a,b\n1,\n", CSV, {}, [{"a": "1", "b": ""}]),
        ("1;1\n\n2;\n3\n", CSV, {"header": False}, [["1", "1"], ["2", ""], ["3"]]),
        ("May\n1;2\n3;4\n", CSV, {"header": False}, [["May"], ["1", "2"], ["3", "4"]]),
        ("May\n1;2\n", CSV, {"header": False, "skip": 1}, [["1", "2"]]),
        ("a,b\n1\n2,3\n4\n", CSV, {"from": 1, "count": 1}, [{"a": "2", "b": "3"}]),
        ([1], JSON, {"count": 0}, []),
    ],
)
def test_items_by_type(open_session, contents, type, options, expected):
    assert items(open_session(), contents, type, **options) == expected


def outcomes(session, contents, type, calls=8, **options):
    """Each item's first value, or each error's start, in as many calls as it takes or `calls`."""
    blob = session.call("blobs", "make", [contents, {"type": type}])
    found, seen = session.call("blobs", "items", [blob, options]), []
    for _ in range(calls):
        try:
            batch = session.invoke(found, "batch", [])
        except BadInput as error:
            seen.append(re.match(r"lines? [\d ]*(to \d+|, entry \d+)?", str(error))[0].strip())
            continue
        if not batch:
            break
        seen += [next(iter(item.values())) if isinstance(item, dict) else item for item in batch]
    return seen


@pytest.mark.parametrize(
    ("contents", "type", "expected"),
    [
        ("a,b\n1,2,3\n4\n5,6\n7\n", CSV, ["line 2", "line 3", "5", "line 5"]),
        ('a,b\n"1"x,2\n3,4\n', CSV, ["line 2", "3"]),
        ('a,b\n"1,2\n3,4\n5\n6,7\n', CSV, ["line 2", "3", "line 4", "6"]),
        ('a,b\n"1,2\n3,4\n5,"x\ny"\n6\n', CSV, ["line 2", "3", "5", "line 6"]),
        ('a,b\n1,"x\ny,z" w\n3,4\n', CSV, ["lines 2 to 3", "3"]),
        ("a,b,note\n1,2,\nDoe, J,4,\n5,6,\n", CSV, ["1", "line 3", "5"]),
        ("1\n{\n{\n\n4\n", LINES, [1, "line 2", "line 3", 4]),
        ("[1,NaN,NaN,4]", JSON, [1, "line 1, entry 2", "line 1, entry 3", 4]),
    ],
)
def test_a_bad_row_spoils_only_itself(open_session, contents, type, expected):
    session = open_session()
    assert outcomes(session, contents, type) == expected
    blob = session.blobs.make_bytes(contents.encode(), type)
    assert session.call("blobs", "count", [blob]) == len(expected)


@pytest.mark.parametrize(
    ("contents", "type", "good", "error"),
    [
        (b"a\n\xe9\nb\n", "text/plain", ["a"], "line 2"),
        (b"a\n" + b"1\n" * 60 + b"\xe9\n2\n", CSV, ["1"] * 60, "line 62"),
        ("[1,\n}, 3]", JSON, [1], "line 2"),
        ("Prices\n" + CLEAN, CSV, [], "line 1"),
        ('"a"b,c\n1,2\n', CSV, [], "line 1"),
    ],
)
def test_a_spoiled_blob_never_ends_cleanly(open_session, contents, type, good, error):
    seen = outcomes(open_session(), contents, type)
    assert seen[: len(good)] == good
    assert set(seen[len(good) :]) == {error}
    assert len(seen) > len(good) + 3


@pytest.mark.parametrize(
    "contents",
    [
        "a,b\n1,2,3\n4,5\n",
        "a,b\n1\n4,5\n",
        "a,b\nx,y,z\n4,5\n",
        "a,b\n1,2,3\n4,5,6\n7,8,9\n",
        "Prices\njam,2\ntea,3\n",
        "name\nDoe, J\nRoe, A\n",
        "1,,,4\n5,6,7,8\n",
    ],
)
def test_no_advice_makes_a_header_of_a_row(open_session, contents):
    session = open_session()
    with pytest.raises(BadInput, match="header: false") as raised:
        items(session, contents, CSV)
    assert not re.search("skip:|count", str(raised.value))
    assert items(session, contents, CSV, header=False, separator=",") == [
        line.split(",") for line in contents.splitlines()
    ]


def test_open_quotes_take_linear_time(open_session):
    contents = "a,b\n" + 'x","y\n' * 100_000
    session = open_session()
    assert session.call("blobs", "count", [session.blobs.make_bytes(contents.encode(), CSV)]) == 2


@pytest.mark.parametrize("piece_bytes", [1, 7, 64])
@pytest.mark.parametrize("charset", ["utf-8", "utf-16-le", "cp1252"])
def test_a_secret_is_not_divided_among_fields(open_session, monkeypatch, piece_bytes, charset):
    monkeypatch.setattr(_text, "_PIECE_BYTES", piece_bytes)
    session = open_session(secrets={"KEY": "tidé-4711,moon"})
    blob = session.blobs.make_bytes(("é,tidé-4711,moon\n" * 30).encode(charset), CSV)
    found = session.call("blobs", "items", [blob, {"header": False, "encoding": charset}])
    rows = [row for batch in iter(lambda: session.invoke(found, "batch", []), []) for row in batch]
    assert rows == [["é", "[secret KEY]"]] * 30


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


@pytest.mark.parametrize(("memory", "error"), [(None, BadInput), (8 * MIB, LimitExceeded)])
def test_one_huge_item_is_refused(open_session, memory, error):
    session = open_session(memory=memory)
    blob = session.blobs.make([b"x" * MIB] * 65, "text/plain")
    with pytest.raises(error):
        session.call("blobs", "count", [blob])
