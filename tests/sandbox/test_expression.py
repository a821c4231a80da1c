import pytest

from corbie.core.values import Blob
from corbie.sandbox.expression import ExpressionError, evaluate
from corbie.sandbox.host import Meter
from corbie.sandbox.instance import Instance, Thrown

BLOB = Blob("ab" * 32, 3, "text/plain")
SCOPE = {"input": {"list": list(range(50, 0, -1)), "small": {"n": 2**60}, "blob": BLOB}}

# One row is evaluated alone, and many share an instance.
sizes = pytest.mark.parametrize("count", [1, 20])


def run(sources, count, seed=1):
    return evaluate(sources, SCOPE, [{"item": {"tags": [n, -1]}} for n in range(count)], 1000, seed)


@sizes
@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("input", SCOPE["input"]),
        ("input.missing", None),
        ("input.small.n + 1n", 2**60 + 1),
        ("\\u0069nput.blob", BLOB),
        ("{ a: input.blob.size } // a comment", {"a": 3}),
        ("[Date.now(), new Date()]", [1000, "1970-01-01T00:00:01Z"]),
        ("[typeof fs, typeof require]", ["undefined", "undefined"]),
        ("input.list.sort((a, b) => a - b)[0]", 1),
        ("(() => { try { return input.list.pop() } catch { return 0 } })()", 1),
        ("Object.assign({}, { toString: 1 })", {"toString": 1}),
    ],
)
def test_value(source, value, count):
    assert run([source], count) == [[value]] * count


@sizes
@pytest.mark.parametrize(
    ("change", "look"),
    [
        ("input.list.pop()", "input.list.length"),
        ("input.small.n++", "input.small.n"),
        ("item.tags.pop()", "item.tags.length"),
        ("(input = 1)", "typeof input"),
        ("(Math.PI2 = 1)", "Math.PI2"),
        ("(Object.prototype.a = 1)", "[].a"),
        ("(Error.stackTraceLimit = 1)", "Error.stackTraceLimit"),
        ("(Object.getPrototypeOf([].values()).a = 1)", "[].values().a"),
        ("Object.constructor('leak = 1')()", "typeof leak"),
        ("(input.blob.toString.a = 1)", "input.blob.toString.a"),
    ],
)
def test_no_expression_changes_what_another_sees(change, look, count):
    rows = run([look, change, look], count)
    assert rows == [[rows[0][0], rows[0][1], rows[0][0]]] * count


def test_random_differs_by_place_and_repeats_by_seed():
    sources = ["Math.random()"] * 2
    rows = run(sources, 20)
    assert len({value for row in rows for value in row}) == 40
    assert run(sources, 1) == rows[:1] != run(sources, 1, seed=2)


@sizes
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("input.no.such", "cannot read property 'such' of undefined"),
        ("() => 1", "is a function"),
        ("'x'.repeat(3e8).length", "memory limit of 256MB"),
    ],
)
def test_a_failure_says_where(source, message, count):
    with pytest.raises(ExpressionError, match=message) as caught:
        run(["1", f"item.tags[0] < {count - 1} ? 1 : ({source})"], count)
    assert (caught.value.row, caught.value.source) == (count - 1, 1)


def test_limits_are_for_each_expression(monkeypatch):
    monkeypatch.setattr("corbie.sandbox.expression.EXPRESSION_FUEL", 10**7)
    count = "(() => {{ let i = 0; while (i < {}) i++; return i }})()".format
    assert run([count(10_000)], 100) == [[10_000]] * 100
    with pytest.raises(ExpressionError, match="fuel limit"):
        run([count("Infinity")], 20)


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("new Array(2 ** 25)", "too_large"),
        ("[NaN]", ""),
        ("(() => { throw new Error('the result is too large to hold whole') })()", ""),
        ("eval('let 1')", "syntax"),
    ],
)
def test_the_host_is_told_the_kind_of_an_error_by_a_code(source, code):
    with Instance(Meter(None, None), None, float) as guest, pytest.raises(Thrown) as caught:
        guest.perform("expression", source, {}, 0)
    assert caught.value.code == code


def test_the_data_read_is_not_counted(monkeypatch):
    monkeypatch.setattr("corbie.sandbox.expression.EXPRESSION_MEMORY_BYTES", 2**20)
    scope = {"input": {"pages": ["x" * 100_000] * 50}}
    assert evaluate(["input.pages.length"], scope, [{}], 0, 0) == [[50]]
