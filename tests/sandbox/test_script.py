import os
import subprocess
import sys

import pytest

from corbie.core.errors import Denied, LimitExceeded
from corbie.core.limits import MIB
from corbie.core.values import Blob
from corbie.sandbox.host import Meter
from corbie.sandbox.instance import Instance, Sandbox
from corbie.sandbox.script import ScriptError, check_syntax, warm

BLOB = Blob("ab" * 32, 3, "text/plain")
TREE = {"tag": "ul", "children": [{"tag": "li", "children": []}, {"tag": "hr", "children": []}]}
THROWS = "const throws = (f) => { try { f() } catch (e) { return e.code ?? e.name } };"

RESULTS = {
    "1 + 1": None,
    "return [undefined, -0, 2 ** 53, { a: undefined }]": [None, 0, 2**53, {}],
    "return [new Date(0), new Date(120)]": ["1970-01-01T00:00:00Z", "1970-01-01T00:00:00.120Z"],
    "return kit.echo(new Uint16Array([1, 2, 3]).subarray(1, 2))": [b"\2\0"],
    "return new DataView(new Uint8Array([1, 2, 3]).buffer, 1)": b"\2\3",
    "return new Uint8Array([7]).buffer": b"\7",
    "return ['a😀'.slice(0, 2), { ['\\udc00\\0']: 1 }]": ["a\ufffd", {"\ufffd\0": 1}],
    "return kit.name()": {"a\ufffd": "b\ufffd"},
    "return new (class { a = 1; #b = 2; get c() { return 3 } })()": {"a": 1},
    "return new Proxy([1], {})": [1],
    "const a = [1]; return [a, a]": [[1], [1]],
    "return JSON.stringify({ id: 2n ** 64n })": '{"id":18446744073709551616}',
    "return kit.echo`a${1}b${[2]}`": ["a", 1, "b", [2], ""],
    "return kit.echo(['a'], 1)": [["a"], 1],
    "const input = 1, log = 2, kit = 3; class job {}; return input + log + kit": 6,
    "var job = job; return job": {"name": "a"},
    "\ufeff#!/usr/bin/env corbie\r\nreturn `a\r\nb` // end": "a\nb",
    "return [typeof kit, typeof other, require('kit') === kit]": ["object", "undefined", True],
    "globalThis.kit = 1; return kit": 1,
    "return [this, typeof module, typeof corbie]": [None, "undefined", "undefined"],
    "return await Promise.all([1, (async () => 2)()])": [1, 2],
    "return Promise.resolve(1).then((n) => n + 1)": 2,
    "const p = Promise.reject(1); await 0; return await p.catch(() => 2)": 2,
    "const seen = []; { using a = { [Symbol.dispose]: () => seen.push(1) } } return seen": [1],
    "return [Date.now(), new Date().getHours()]": [1_933_488_000_250, 8],
    "try { kit.miss() } catch (e) { return [e instanceof Error, e.code, e.message] }": [
        *(True, "not_found", "it is missing")
    ],
    "return [() => require('other'), () => require('./no.js'), () => { x = 1 }].map(throws)": [
        *("not_found", "not_found", "ReferenceError")
    ],
    "return [() => kit.echo(() => 1), () => emit(1), () => progress('a')].map(throws)": [
        *("bad_input", "bad_input", "bad_input")
    ],
    "return [() => RegExp.$1, () => ''.localeCompare.call(null, 'a')].map(throws)": [
        *("TypeError", "TypeError")
    ],
    "return [...new TextDecoder('latin1').decode(Uint8Array.of(0x80, 0x81))]": ["€", "\x81"],
    "return structuredClone({ [Symbol.toStringTag]: 'Date', a: 1 })": {"a": 1},
    "Object.freeze(Object.prototype); return structuredClone({ valueOf: 1 })": {"valueOf": 1},
    "Object.prototype.raw = 1; return kit.echo(['a'], 1)": [["a"], 1],
    "BigInt.prototype.toLocaleString = () => 'a'; return [1n].toLocaleString()": "a",
    # Blobs, handles and host objects
    "const b = kit.blob(); return [b, { ...b }, kit.echo(b), structuredClone(b)]": [
        *(BLOB, {"type": "text/plain", "size": 3}, [BLOB], BLOB)
    ],
    "return Object.create(Object.getPrototypeOf(kit.blob()))": {},
    "const h = kit.secret(); return [h.length, Reflect.ownKeys(h)]": [None, []],
    """const h = kit.secret()
       return [() => String(h), () => h + "", () => `${h}`, () => h == "a", () => [h].join(),
               () => JSON.stringify({ h })].map(throws)""": ["TypeError"] * 6,
    "return kit.tree()": TREE,
    "return JSON.parse(JSON.stringify(kit.tree()))": TREE,
    "return [{ ...kit.tree() }, structuredClone(kit.tree())]": [TREE, TREE],
    "return [kit.tree().find('hr').tag, kit.tree().find('p')]": ["hr", None],
    "const c = kit.count(); return [c.next().value, [...c], [...c]]": [1, [2, 3], []],
    "return kit.count().map((n) => n * 2).toArray()": [2, 4, 6],
}


@pytest.mark.parametrize(("source", "result"), RESULTS.items())
def test_result(sandbox, source, result):
    assert sandbox.run(THROWS + source if "throws" in source else source) == result


ERRORS = {
    "const a = 1\r\n\r\nreturn a + nope": "nope is not defined at line 3, column 12",
    "const é = '😀'; nope": "nope is not defined at line 1, column 16",
    "\nthrow 'plain'": "plain at line 2, column 7",
    "throw { a: 1 }": '{"a":1} at line 1',
    "await 1\nthrow 'later'": "later at line 2",
    "class A extends Error { constructor() { super('mine') } }\nclass B extends A {}\n"
    "throw new B()": "mine at line 3",
    "\nkit.miss()": "it is missing at line 2",
    "\nnew URL('nowhere')": 'Invalid URL: "nowhere" at line 2',
    "\nJSON.parse('{')": " at line 2",
    "\nlet 1": "at line 2, column 5",
    "XMLHttpRequest": "XMLHttpRequest is not defined (use fetch) at line 1",
    "const a = 'a'.repeat(2 ** 25)\nlet b = a\nfor (;;) b = b + a": "at line 3",
    "log(1)\n\nconst { a } = input": "at line 3, column 7",
    "log(1)\nlet a = 1,\n  [b] = 2": "at line 3, column 3",
    "log(1)\nreturn 1n / 0n": "at line 2",
    "log(1)\nclass A extends 1 {}": "at line 2",
    "\n\nconst a = /(/": "at line 3",
    "\nthrow Object.assign(new Error('a'), { stack: 'b' })": "a at line 2",
    "Error = String = null\nthrow 'a'": "a at line 2",
    "{\n  import a from 'b'\n}": "use await import()",
    "1\nPromise.reject(new Error('lost')); return 1": "lost at line 2",
    "await new Promise(() => {})": "never settles",
    "throw { get a() { throw 1 } }": "cannot be shown",
    "return { a: [{ 'b c'() {} }] }": 'the result at a[0]["b c"] is a function',
    "return { a: { b: kit.secret() } }": "the result at a.b is a handle to a secret",
    "emit('a', [kit.secret()])": "the emitted value at [0] is a handle to a secret",
    "return kit.count()": "the result is a document or an iterator",
    "const a = { b: [] }; a.b.push(a); return a": "the result at b[0] is a cycle",
    "kit.echo(1, { f() {} })": "kit.echo: argument 2 at f is a function",
    "return [Promise.resolve()]": "is a promise; await it",
    "return new Date(NaN)": "is an invalid Date",
    "return 10n ** 5000n": "digits",
    "let a = 1; for (let i = 0; i < 201; i++) a = [a]; return a": "deeper than 200 levels",
    "return 'x'.repeat(2 ** 26 + 1)": "larger than 64 MiB",
    "return new Uint8Array(2 ** 26 + 1)": "larger than 64 MiB",
    "let a = 1; for (let i = 0; i < 60; i++) a = [a, a]; return a": "too large",
    "return new Array(2 ** 31)": "too large",
}


@pytest.mark.parametrize(("source", "message"), ERRORS.items())
def test_error(sandbox, source, message):
    with pytest.raises(ScriptError) as caught:
        sandbox.run(source)
    assert message in caught.value.message
    assert "<corbie>" not in caught.value.stack


def test_log_emit_and_progress(sandbox):
    sandbox.run("""
        const loop = { n: 1n }; loop.self = loop
        log("a", 1, undefined, { b: ["c", new Date(0)] }, loop)
        console.log(kit.secret(), [kit.secret()], new TypeError("x"), new Uint8Array(2))
        emit("e", { bytes: new Uint8Array([1]) })
        progress(1); progress(1, 2)
    """)
    assert sandbox.told == [
        'a 1 undefined {"b":["c","1970-01-01T00:00:00Z"]} {"n":1,"self":"[cycle]"}',
        '[secret A B] ["[secret A B]"] TypeError: x [2 bytes]',
        ("e", {"bytes": b"\1"}),
        (1, None),
        (1, 2),
    ]


def test_a_property_is_read_once_and_only_when_wanted(sandbox):
    assert sandbox.run("const tree = kit.tree(); return tree.tag + tree.tag") == "ulul"
    assert sandbox.told == ["tag"]


@pytest.mark.parametrize("order", ["nodes", "nodes.toReversed()", "nodes.filter((_, n) => n % 3)"])
def test_reading_ahead_gives_each_object_its_own_property(sandbox, order):
    source = f"""const nodes = kit.list(1000)
        return {order}.every((node) => node.tag === "n" + nodes.indexOf(node))"""
    assert sandbox.run(source) is True
    assert len(sandbox.told) <= 2000


def test_an_error_in_reading_ahead_waits_for_its_object(sandbox):
    sandbox.unreadable = ["n5"]
    source = "return kit.list(7).map((node) => { try { return node.tag } catch { return 0 } })"
    assert sandbox.run(source) == ["n0", "n1", "n2", "n3", "n4", 0, "n6"]


@pytest.mark.parametrize(
    "words",
    [
        "¿a «a» © $5 £5 €5 5 a a-b a\u2013b a'b a\u2019b a“b aab z 中",
        "á à â å ä ã e é É è ê ě ë ė ę ē i \u0131 j",
        "Ёж ёлка ель жук иск ия йод як",
    ],
)
def test_locale_compare_follows_unicode(sandbox, words):
    source = "return input.reverse().sort((a, b) => a.localeCompare(b))"
    assert sandbox.run(source, input=words.split()) == words.split()


@pytest.mark.parametrize(
    ("start", "result"),
    [
        ("typeof module", [True, "undefined"]),
        ("'use strict'; typeof module", [False, "undefined"]),
        ("", [False, "undefined"]),
    ],
)
def test_only_a_library_may_be_sloppy(sandbox, start, result):
    sandbox.files = {
        "lib.js": f"{start}; var own; module.exports = (function () {{ return !!this }})()"
    }
    assert sandbox.run("return [require('./lib.js'), typeof own]") == result
    assert sandbox.run("require('./lib.js'); return 'own' in globalThis") is False


def test_required_files(sandbox):
    sandbox.files = {
        "a.js": "exports.early = 1; exports.b = require('./b.js'); log = typeof log; var log",
        "b.js": "\ufeffmodule.exports = [require('./a.js').early, typeof input, typeof kit]",
        "c.yaml": {"n": 1},
    }
    source = "return [require('./a.js').b, require('./c.yaml') === require('./c.yaml')]"
    assert sandbox.run(source) == [[1, "undefined", "object"], True]


@pytest.mark.parametrize("fault", ["nope", "throw 'text'", "let 1", "exports.f = () => nope"])
def test_an_error_names_the_required_file(sandbox, fault):
    sandbox.files = {"lib (1).js": f"\n\n{fault}"}
    with pytest.raises(ScriptError, match=r"at line 3, column \d+ in lib \(1\).js$"):
        sandbox.run("require('./lib (1).js').f()")


@pytest.mark.parametrize(
    ("body", "limits", "error", "text"),
    [
        ("kit.deny()", {}, Denied, "net:a"),
        ("for (;;) {}", {"fuel": 10**7}, LimitExceeded, "fuel limit"),
        ("/^(a+)+$/.test('a'.repeat(50) + '!')", {"fuel": 10**7}, LimitExceeded, "fuel limit"),
        ("for (const a = []; ; ) a.push({})", {"memory": 8 * MIB}, LimitExceeded, "memory limit"),
        ("new Uint8Array(2 ** 30)", {"memory": 8 * MIB}, LimitExceeded, "memory limit"),
        ("for (;;) kit.secret()", {"memory": MIB}, LimitExceeded, "memory limit"),
        ("for (const a = []; ; ) a.push(new ArrayBuffer(2 ** 30))", {}, LimitExceeded, "4GB"),
    ],
)
def test_a_stop_runs_no_catch_or_finally(sandbox, body, limits, error, text):
    with pytest.raises(error, match=text):
        sandbox.run(f"try {{ {body} }} catch {{ log(1) }} finally {{ log(2) }}", **limits)
    assert sandbox.told == []
    assert sandbox.meter.fuel_used > 0
    assert sandbox.run("return 1") == 1


def test_freed_memory_is_used_again(sandbox):
    source = """
        for (let i = 0; i < 300; i++) new Uint8Array(i * 10000).fill(1)
        for (let i = 0; i < 200000; i++) { const a = { i }; a.self = a }
        return new Uint8Array(3e6).includes(1)"""
    assert sandbox.run(source, memory=8 * MIB) is False
    assert 3e6 < sandbox.meter.peak_bytes - sandbox.meter.start_bytes <= 8 * MIB


def test_a_prototype_is_freed_with_its_objects(sandbox):
    source = """for (let i = 0; i < 100; i++) {
          const rows = new Uint8Array(1e6)
          Object.create({ rows }).at = i
        }"""
    assert sandbox.run(source, memory=16 * MIB) is None


def test_the_starting_memory_is_in_the_peak_but_not_the_limit(sandbox):
    assert sandbox.run("return 1", memory=1000) == 1
    assert MIB < sandbox.meter.peak_bytes < 4 * MIB


def test_the_meter_is_one_budget():
    meter = Meter(100, None)
    meter.hold(80)
    meter.release(30)
    with pytest.raises(LimitExceeded, match="memory limit"):
        meter.hold(51)
    assert (meter.room(), meter.peak_bytes) == (50, 80)


@pytest.mark.parametrize(
    "recursion",
    [
        "const f = () => f() + 1; f()",
        "const f = () => [1].map(f); f()",
        "class A { constructor() { new A() } }; new A()",
        "const o = { get a() { return this.a } }; o.a",
        "function* g() { yield* g() }; g().next()",
        "const f = () => [2, 1].sort(f); f()",
        "let p = {}; for (let i = 0; i < 1e5; i++) p = new Proxy(p, {}); p.a",
        "JSON.parse('['.repeat(1e6))",
        "let a = []; for (let i = 0; i < 1e5; i++) a = [a]; a.flat(Infinity)",
        "eval('('.repeat(1e6))",
    ],
)
def test_deep_recursion_can_be_caught(sandbox, recursion):
    assert sandbox.run(f"try {{ {recursion} }} catch (e) {{ return e.name }}") == "RangeError"


def test_recursion_through_built_ins_goes_2000_deep(sandbox):
    assert sandbox.run("const f = (n) => n && [n - 1].map(f)[0] + 1; return f(2000)") == 2000


def test_nothing_passes_from_one_script_to_the_next(sandbox):
    sandbox.run("Array.prototype.mark = globalThis.mark = 1; new Uint8Array(1e6).fill(7)")
    warm()
    source = "return [[].mark, typeof mark, new Uint8Array(1e6).includes(7)]"
    assert sandbox.run(source) == [None, "undefined", False]


@pytest.mark.parametrize("pages", [0, 2, 100])
def test_every_byte_of_memory_is_reset(pages):
    Instance(Meter(None, None), None, float).__exit__()  # Takes the spare instance, if any.
    seen = []
    for _ in range(3):
        fresh = Sandbox()
        fresh.grow(pages)
        seen.append(fresh.memory.tobytes())
        fresh.memory[:] = b"\xa5" * len(fresh.memory)
        fresh.close()
    assert seen[0] == seen[1] == seen[2]
    assert b"\xa5" * 16 not in seen[2]


def test_random_follows_the_seed(sandbox):
    first, again, other = (
        sandbox.run("return Math.random()", seed=seed) for seed in (0, 0, 2**70 + 1)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("source", "place"),
    [
        ("return await kit.deny()", None),
        ("for (;;) {}", None),
        ("})(); (function(){", (1, 1)),
        ("const é = 1\nlet ü = 2; let 3", (2, 16)),
        ("if (a) {", (1, 9)),
        ("with (a) {}", (1, 1)),
    ],
)
def test_check_syntax(source, place):
    problem = check_syntax(source, "a.js")
    assert (problem and problem[:2]) == place


def test_check_syntax_of_a_required_file():
    assert check_syntax("await 1", "a.js") is None
    assert check_syntax("\nawait 1", "a.js", is_required=True)[:2] == (2, 1)
    assert check_syntax("typeof module; with (a) {}", "a.js", is_required=True) is None


@pytest.mark.parametrize(
    "source",
    [
        *(f"if (1) return{end}" for end in ("", " ", " // end", " /* end */")),
        "await 0; return",
        "using a = null; return",
        "do ; while (0) return",
        "for (;;) break",
        "a: for (;;) break a",
        "for (const a of [1]) continue",
        "debugger",
        "let a = 0; a++",
        "'use strict'",
        "return new.target",
        "<!-- as old libraries begin\n--> and end",
    ],
)
def test_a_source_is_parsed_as_a_functions_body(sandbox, source):
    assert sandbox.run(source) is None
    sandbox.files = {"a.js": source.removeprefix("await ")}
    assert sandbox.run("return require('./a.js')") == {}


@pytest.mark.parametrize("call", ["toReversed()", "toSorted()", "toSpliced()", "with(0, 1)"])
def test_an_array_too_large_to_address_is_refused(sandbox, call):
    with pytest.raises(ScriptError, match=r"^out of memory at line 1"):
        sandbox.run(f"new Array(2 ** 29 + 1).{call}", memory=8 * MIB)


@pytest.mark.parametrize(
    "source",
    [
        "throw new ReferenceError('XMLHttpRequest is not defined')",
        "typeof XMLHttpRequest; nope",
        "process; let process",
    ],
)
def test_advice_does_not_follow_from_a_message(sandbox, source):
    with pytest.raises(ScriptError, match=r"^\w+ is not \w+ at line 1"):
        sandbox.run(source)


def test_the_compiled_module_is_cached_only_in_private(tmp_path):
    program = (
        "import os; from corbie.sandbox.script import check_syntax;"
        "assert check_syntax('let 1', 'a') and len(os.listdir('/proc/self/task')) == 1"
    )

    def run():
        environment = os.environ | {"CORBIE_CACHE": str(tmp_path)}
        subprocess.run([sys.executable, "-c", program], env=environment, check=True)

    run()
    [cached] = (tmp_path / "compiled").iterdir()
    assert cached.parent.stat().st_mode & 0o077 == 0
    cached.write_bytes(b"cut short")
    cached.parent.chmod(0o777)
    run()
    assert cached.read_bytes() == b"cut short"
    cached.parent.chmod(0o700)
    run()
    assert cached.stat().st_size > MIB
