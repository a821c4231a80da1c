"""What a JavaScript value becomes when it leaves a script."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corbie.core.values import SearchParams
from corbie.sandbox.expression import ExpressionError, evaluate
from corbie.sandbox.script import EMIT_KEY_CHARACTERS_MAX, ScriptError

CONVERTED = {
    "{ a: undefined, b: [undefined, { c: undefined }], d: null }": {"b": [None, {}], "d": None},
    "[1, , 3]": [1, None, 3],
    "{ toJSON: () => 'own' }": "own",
    "{ toJSON: 1 }": {"toJSON": 1},
    "{ k: { toJSON: (key) => key }, l: [{ toJSON: (key) => key }] }": {"k": "k", "l": ["0"]},
    "{ a: { toJSON() {} }, b: [{ toJSON() {} }] }": {"b": [None]},
    "{ toJSON: () => ({ toJSON: 2, at: new Date(0) }) }": {
        "toJSON": 2,
        "at": "1970-01-01T00:00:00Z",
    },
    "new (class { #cents = 450; toJSON() { return this.#cents / 100 } })()": 4.5,
    "new (class extends Date { toJSON() { return 'day' } })(0)": "day",
    "new (class extends Set { toJSON() { return this.size } })('ab')": 2,
    "Object.assign(() => 1, { toJSON: () => 'function' })": "function",
    "Object.assign(Uint8Array.of(1), { toJSON: () => 'buffer' })": b"\1",
    "new Set(['b', 'a', undefined, new Set([1])])": ["b", "a", None, [1]],
    "new Map([['a', new Map([['b', 1]])], ['gone', undefined]])": {"a": {"b": 1}},
    "new Map([[1.5, 0], [2n, 0], [true, 0], ['__proto__', 0]])": dict.fromkeys(
        ("1.5", "2", "true", "__proto__"), 0
    ),
    "new RangeError('far')": {"name": "RangeError", "message": "far"},
    "Object.assign(new Error('a'), { code: 7 })": {"name": "Error", "message": "a", "code": 7},
    "new DOMException('a', 'AbortError')": {"name": "AbortError", "message": "a"},
    "Object.create(TypeError.prototype)": {"name": "TypeError", "message": ""},
    "[Object(1), Object('a'), Object(false), Object(2n ** 70n)]": [1, "a", False, 2**70],
    "[Float64Array.of(1.5), Int8Array.of(-1), BigInt64Array.of(2n ** 60n)]": [[1.5], [-1], [2**60]],
    "[JSON.rawJSON('9007199254740993'), JSON.rawJSON('\"a\"')]": [2**53 + 1, "a"],
    "[new URL('http://a/b'), new URLSearchParams('a=1&a=2')]": ["http://a/b", "a=1&a=2"],
    "[Object.create(null), new (class {})(), { [Symbol()]: 1 }]": [{}, {}, {}],
}

REFUSED = {
    "NaN": "is NaN",
    "1 / 0": "is Infinity",
    "Object(-1 / 0)": "is -Infinity",
    "{ toJSON: () => NaN }": "is NaN",
    "new Date(NaN)": "is an invalid Date",
    "Symbol()": "is a symbol",
    "Object(Symbol())": "is a symbol",
    "/a/": "is a RegExp",
    "Promise.resolve()": "is a promise",
    "new WeakMap()": "is a WeakMap",
    "new WeakSet()": "is a WeakSet",
    "new WeakRef({})": "is a WeakRef",
    "(async function* () {})()": "is an AsyncGenerator",
    "(function* () {})()": "is an iterator",
    "new Map().keys()": "is an iterator",
    "'a'.matchAll(/a/g)": "is an iterator",
    "[1].values().map((n) => n)": "is an iterator",
    "{ *[Symbol.iterator]() {} }": "is an iterator or an iterable",
    "new Proxy(new Set([1]), {})": "is an iterator or an iterable",
    "new (class { #n = 1 })()": "has only private fields",
    "new Map([[1, 0], ['1', 0]])": 'is a Map with two keys that both become "1"',
    "new Map([[{}, 0]])": "is a Map with a key that is an object",
    "new Map([[undefined, 0]])": "is a Map with a key that is undefined",
    "new Map([[NaN, 0]])": "is a Map with a key that is NaN",
}


def by_result(sandbox, source):
    return sandbox.run(f"return {source}")


def by_emit(sandbox, source):
    sandbox.run(f"emit('a', {source})")
    return sandbox.told[0][1]


def by_call(sandbox, source):
    sandbox.call = lambda plugin, call, args: sandbox.told.append(args)
    sandbox.run(f"kit.echo(0, {{ data: {source} }})")
    return sandbox.told[0][1]["data"]


def by_expression(_, source):
    """Enough rows that they share an instance, in which the built-in objects are frozen."""
    return evaluate([source], {}, [{}] * 12, 0, 0)[-1][0]


every_way_out = pytest.mark.parametrize("leave", [by_result, by_emit, by_call, by_expression])


@every_way_out
@pytest.mark.parametrize(("source", "value"), CONVERTED.items())
def test_converted(sandbox, leave, source, value):
    assert leave(sandbox, f"[{source}]") == [value]


@every_way_out
@pytest.mark.parametrize(("source", "reason"), REFUSED.items())
def test_refused_with_its_place(sandbox, leave, source, reason):
    with pytest.raises((ScriptError, ExpressionError)) as caught:
        leave(sandbox, f"{{ rows: [{{ total: {source} }}] }}")
    assert f"rows[0].total {reason}" in caught.value.message


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("return NaN", "the result is NaN"),
        ("return new Map([['a b', new Set([1, NaN])]])", 'at ["a b"][1] is NaN'),
        ("return { v: Float32Array.of(1, NaN) }", "at v[1] is NaN"),
        ("const s = new Set(); return s.add(s)", "at [0] is a cycle"),
        ("const m = new Map(); return m.set('m', m)", "at m is a cycle"),
        ("const e = new Error(); e.e = e; return e", "at e is a cycle"),
        ("const a = { toJSON: () => [a] }; return a", "deeper than 200"),
        ("return new Set([kit.secret()])", "at [0] is a handle to a secret"),
        ("return { toJSON: () => kit.secret() }", "is a handle to a secret"),
        ("return { toJSON() {\nthrow new Error('mine') } }", "mine at line 2"),
        ("const a = Int32Array.of(1); a.buffer.transfer(); return a", "is a detached buffer"),
        ("progress(0 / 0)", "progress: done must be a number, not NaN"),
        ("progress(1, 1 / 0)", "progress: total must be a number, not Infinity"),
    ],
)
def test_error(sandbox, source, message):
    with pytest.raises(ScriptError) as caught:
        sandbox.run(source)
    assert message in caught.value.message


sources = st.recursive(
    st.sampled_from(["undefined", "null", "1.5", "'a'", "7n", "true", "Object(2)"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                "[{}, , {}]",
                "({{ b: {}, a: {} }})",
                "({{ hidden: {}, toJSON: () => {} }})",
                "({{ toJSON: (key) => [key, {}, {}] }})",
            ]
        ),
        inner,
        inner,
    ),
).filter(lambda source: "=> ({ hidden" not in source and "=> ({ toJSON" not in source)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(sources)
def test_it_agrees_with_json_stringify(shared_sandbox, source):
    text = shared_sandbox.run(f"return JSON.stringify({source}) ?? 'null'")
    assert shared_sandbox.run(f"return {source}") == json.loads(text)


def test_a_map_keeps_its_order(sandbox):
    assert list(sandbox.run("return new Map([['b', 0], [2, 0], [1, 0]])")) == ["b", "2", "1"]


def test_a_collection_may_change_while_it_is_written(sandbox):
    source = """const map = new Map()
        return map.set("a", { toJSON: () => (map.clear(), kit.echo(1)) }).set("b", 2)"""
    assert sandbox.run(source) == {"a": [1], "b": 2}


def test_to_json_on_a_prototype_changes_values_but_not_requests(sandbox):
    source = """Array.prototype.toJSON = function () { return this.join("+") }
        BigInt.prototype.toJSON = function () { return `${this}` }
        return { list: kit.echo(1, 2), id: 3n }"""
    assert sandbox.run(source) == {"list": "1+2", "id": "3"}


def test_a_log_line_shows_what_is_not_a_number(sandbox):
    sandbox.run("log({ a: NaN, b: [1 / 0] })")
    assert sandbox.told == ['{"a":NaN,"b":[Infinity]}']


def arguments_of(sandbox, source):
    sandbox.call = lambda plugin, call, args: sandbox.told.append(
        (args, args.in_format_1() if hasattr(args, "in_format_1") else None)
    )
    sandbox.run(f"kit.echo({source})")
    return sandbox.told[0]


def test_search_params_reach_a_call_as_pairs(sandbox):
    pairs = [["b", "1 +&é"], ["a", ""], ["", ""], ["b", "=;"]]
    params = f"new URLSearchParams({json.dumps(pairs)})"
    (first, options), _ = arguments_of(sandbox, f"{params}, {{ form: {params}, json: {params} }}")
    assert type(first) is SearchParams
    assert first == options["form"] == pairs
    assert first.text == options["json"] == "b=1+%2B%26%C3%A9&a=&=&b=%3D%3B"


def test_a_typed_array_is_bytes_only_as_an_argument_or_an_option(sandbox):
    array = "Uint16Array.of(1)"
    args, _ = arguments_of(sandbox, f"{{ a: {array} }}, {{ body: {array}, json: {array} }}")
    assert args == [{"a": [1]}, {"body": b"\1\0", "json": [1]}]


def test_arguments_give_the_form_that_old_recordings_digested(sandbox):
    source = "{ a: [{ b: undefined }] }, { as: undefined, body: new URLSearchParams('a=1') }"
    assert arguments_of(sandbox, source) == (
        [{"a": [{}]}, {"body": [["a", "1"]]}],
        [{"a": [{"b": None}]}, {"as": None, "body": "a=1"}],
    )


def test_an_emits_key_is_text(sandbox):
    sandbox.run("""
        for (const key of ["a", "", 7, 1.5, 2n ** 64n, null, undefined]) emit("e", 0, { key })
        emit("e", 0, { other: undefined })
        emit("e", 0, null)
    """)
    keys = [("a",), ("",), ("7",), ("1.5",), (str(2**64),), (), (), (), ()]
    assert sandbox.told == [("e", 0, *key) for key in keys]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("'a'", "emit takes a map of options"),
        ("['a']", "emit takes a map of options"),
        ("{ id: 1 }", 'emit has no option "id"; it takes "key"'),
        ("{ key: NaN }", "key must be text or a number, not NaN"),
        ("{ key: [1] }", "key must be text or a number, not [1]"),
        ("{ key: kit.secret() }", "key must be text or a number"),
        (f"{{ key: 'a'.repeat({EMIT_KEY_CHARACTERS_MAX + 1}) }}", "the key exceeded 2048"),
    ],
)
def test_a_wrong_option_of_emit_is_refused(sandbox, options, message):
    code, text = sandbox.run(
        f"try {{ emit('e', 0, {options}) }} catch (e) {{ return [e.code, e.message] }}"
    )
    assert (code, sandbox.told) == ("bad_input", [])
    assert message in text


def test_a_nul_character_does_not_hide_an_await(sandbox):
    assert sandbox.run("const a = '\0'; return await a") == "\0"
