"""The guest's quick paths, against the paths of QuickJS that they stand in for."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

EDGES = """[0, -0, 1, -1, 2, 7, 31, 32, 255, 256, 65536, 0.5, -1.5, 0.5 + 1.5, 2 ** 31 - 1, 2 ** 31,
    -(2 ** 31), 2 ** 32 + 5, 2 ** 53, 2 ** 63, -(2 ** 63), 1e300, NaN, Infinity, -Infinity]"""
OPERATORS = "+ - * / % & | ^ << >> >>> < <= > >="


@pytest.mark.parametrize(
    "body",
    [
        *(f"return a {op} b" for op in OPERATORS.split()),
        *(f"return a {op} +b" for op in ("==", "!=")),
        *(f"if (a {op} b) return 1; return 2" for op in ("<", ">=")),
        *(f"let x = a; {step}; return x" for step in ("x++", "x--", "++x", "--x", "x += b")),
        *(f"var x = a; {step}; return x" for step in ("x++", "x += b")),
        *(
            f"const t = new {kind}Array(1); t[0] = a; return t[0]"
            for kind in ("Uint8", "Uint8Clamped", "Int32", "Uint32", "Float32", "Float64")
        ),
        "return Math.floor(a)",
        "return 'abc'.charCodeAt(a)",
        "return [[5, 6][a], 'abc'[a], new Int32Array(2)[a]].join()",
    ],
)
def test_numbers_behave_as_boxed_ones_do(sandbox, body):
    source = f"""
        const f = (a, b) => {{ {body} }}, edges = {EDGES}
        const differs = ([a, b]) => !Object.is(f(a, b), f(Object(a), Object(b)))
        return edges.flatMap((a) => edges.map((b) => [a, b])).filter(differs)"""
    assert sandbox.run(source) == []


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("return [NaN === NaN, 0 === -0, 1 === 0.5 + 0.5, 1n === 1n]", [False, True, True, True]),
        ("const a = 'x'.repeat(9000); return [a + 'y' === a + 'y', 'a' === 'b']", [True, False]),
        (
            "const a = { x: 1, y: 2 }, b = { ...a }; delete a.x; return [a, b, { x: 3, y: 4 }]",
            [{"y": 2}, {"x": 1, "y": 2}, {"x": 3, "y": 4}],
        ),
        (
            "Object.freeze({ x: 1 }); const b = { x: 1 }; b.x = 2; b.y = 3; return b",
            {"x": 2, "y": 3},
        ),
        ("let n; const a = Object.create({ set x(v) { n = v } }); a.x = 1; return [n, a]", [1, {}]),
        ("const a = Object.preventExtensions({}); try { a.x = 1 } catch { return a }", {}),
        ("const a = Object.freeze([1]); try { a[0] = 2 } catch { return a }", [1]),
        (
            "const a = [1, 2, 3], seen = []; for (const n of a) seen.push(n, a.pop()); return seen",
            [1, 3, 2, 2],
        ),
        (
            "Array.prototype[1] = 'up'; const a = [0]; a.length = 2; return [...a, a[1]]",
            [0, "up", "up"],
        ),
        ("return new (class extends Uint8Array { get length() { return 9 } })(1).length", 9),
        (
            "const t = new Uint8Array(2); t.buffer.transfer(); t[0] = 1; return [t.length, t[0]]",
            [0, None],
        ),
        ("try { x = 1; let x } catch (e) { return e.name }", "ReferenceError"),
        (
            "function* g() { try { yield 1 } catch (e) { yield e } };"
            "const i = g(); i.next(); return i.throw(5).value",
            5,
        ),
        ("return [0, 1, 2].map((n) => { let s = 'ab'[0]; s += n; return s })", ["a0", "a1", "a2"]),
        (
            "return JSON.stringify({ b: 1, 2: [undefined], 4e9: 1, c: new Date(0), d: undefined })",
            '{"2":[null],"4000000000":1,"b":1,"c":"1970-01-01T00:00:00.000Z"}',
        ),
        (
            "let n = 0; return JSON.stringify([{ get a() { return ++n } }, { toJSON: () => ++n }])",
            '[{"a":1},2]',
        ),
        (
            "const a = []; a.push(a, a); try { JSON.stringify(a) } catch (e) { return e.name }",
            "TypeError",
        ),
        (
            "return [Object.is(JSON.parse('-0'), -0), JSON.parse('{\"a\":1,\"a\":2}')]",
            [True, {"a": 2}],
        ),
    ],
)
def test_the_unusual_case_is_left_to_quickjs(sandbox, source, result):
    assert sandbox.run(source) == result


numbers = st.integers(-(2**53), 2**53) | st.floats(allow_nan=False, allow_infinity=False)
decimals = st.decimals(-(10**9), 10**9, places=5).map(float)
documents = st.recursive(
    st.none() | st.booleans() | numbers | decimals | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(documents, st.booleans())
def test_json(shared_sandbox, value, ensure_ascii):
    source = """const value = JSON.parse(input)
        return [value, JSON.stringify(value) === JSON.stringify(value, (_, item) => item)]"""
    text = json.dumps(value, ensure_ascii=ensure_ascii)
    assert shared_sandbox.run(source, input=text) == [value, True]


atoms = st.sampled_from(["a", "b", "K", "[😀]", ".", r"\s", r"\S", r"\w", "[^a]", "[^]"])
repeats = st.sampled_from(["", "*", "+", "*?", "+?", "?"])
links = st.sampled_from(["", "", "|", "^", "$", r"\b", "()", "(?=a)", "(?:a|b)"])


@settings(derandomize=True, deadline=None, max_examples=500)
@given(
    st.lists(st.tuples(links, atoms, repeats), min_size=1, max_size=3),
    st.sets(st.sampled_from("imsu")),
    st.lists(st.text("aabk \n😀", max_size=8), min_size=5, max_size=5),
)
def test_regular_expressions(shared_sandbox, parts, flags, texts):
    """Nothing is skipped in a sticky search whose loops hold more than one instruction."""
    source = """const [quick, slow, flags, texts] = input
        const search = (text) => {
          const sticky = new RegExp(slow, flags + "y")
          for (let at = 0; at <= text.length; at++) {
            sticky.lastIndex = at
            const found = sticky.exec(text)
            if (found) return found
          }
        }
        const shown = (found) => found && [found.index, ...found]
        return [texts.map((text) => new RegExp(quick, flags).exec(text)), texts.map(search)]
          .map((all) => all.map(shown))"""
    quick = "".join("".join(part) for part in parts)
    slow = "".join(f"{link}(?:{atom}(?=)){repeat}" for link, atom, repeat in parts)
    found, expected = shared_sandbox.run(source, input=[quick, slow, "".join(flags), texts])
    assert found == expected
