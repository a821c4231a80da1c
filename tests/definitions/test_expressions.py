import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corbie.definitions.expressions import split
from corbie.sandbox.script import check_syntax

READS = {
    "input": "input",
    " stages['a-b'].output[0] ": "stages.a-b.output.0",
    "(stages.a)?.output?.['x']": "stages.a.output.x",
    "stages.a.output.map(f).length": "stages.a.output f",
    "input.a[item.k].b": "input.a item.k",
    "(input.a.b)()": "input.a",
    "Math.max(...input.ns)": "input.ns",
    "{ a: 1, b, [c]: 2, d() { return arguments } }": "b c",
    "[(x) => x.a, x.b]": "x.b",
    "({ a, b: [c = d], ...e }, f = g) => [a, b, c, e, f]": "d g b",
    "(function self(a) { if (a) { var b; let c } return [self, b, c] })()": "c",
    "() => { for (const a of b) a; for (let i = 0; ; ) i; try {} catch (e) { e } }": "b",
    "() => { for (a in b); for (var c in b); switch (c) { case 1: let d; d } }": "a b",
    "() => { f(); function f() {} class C { m() { C } } out: for (;;) break out }": "",
    "(({ a }) => a)(stages)": "stages",
    "({ a } = input)": "a input",
    "() => arguments": "arguments",
    "`}${input.a}{`": "input.a",
    "'}' + \"{\" + /[}']/.test(a) /* } */": "a",
    "/{/.test(a) // }\n": "a",
    "'é😀' + input.é": "input.é",
    "(a ?? b) || c": "a b c",
    r"[/[\w-.]\_{/gi, /(?<n>\p{L})\k<n>/u, /[\d--[0]]/v]": "",
    "(function a(a) { var a; { let a; a++ } })()": "",
}


@pytest.mark.parametrize("source", READS)
def test_reads(source):
    [expression] = split("${" + source + "}", "")
    assert expression.source == source
    assert " ".join(".".join(path) for path in expression.reads) == READS[source]


REFUSED = [
    *("", "1 +", "a; b", "a b", "1) + (2", "'a", "a // b", "if (a) b", "<a/>", "010", "'\\01'"),
    *("import('a')", "import.meta", "await a", "delete a", "a ?? b || c", "-a ** 2"),
    *("() => { with (a) b }", "1++", "(a, a) => 1", "() => { let a; const [a] = b }"),
    *("(eval) => 1", "a.map((public) => 1)", "/(/", "/a**/", "/[z-a]/", "/\\p{No!}/u"),
    *("/a/gg", "/a/x", "/a/uv"),
]


@pytest.mark.parametrize("source", REFUSED)
def test_what_is_no_strict_expression_is_refused(source):
    with pytest.raises(
        ValueError, match=r"syntax error|not allowed|brace|not valid|twice|reserved"
    ):
        split("${" + source + "}", "")


@pytest.mark.parametrize("source", [*READS, *REFUSED])
def test_the_loader_refuses_what_the_guest_cannot_compile(source):
    """Loading starts no guest, so it has its own list of syntax errors, which must not drift."""
    is_refused_by_guest = check_syntax(f"return `${{{source}}}`", "a.js", is_required=True)
    # The loader is stricter about `import`, of which an expression can make no use.
    assert bool(is_refused_by_guest) == (source in REFUSED and not source.startswith("import"))


def test_a_plain_path_reads_what_the_parser_would_find():
    [plain, parsed] = split("""${input.a["b c"][10]['d']}${(input.a["b c"][10]['d'])}""", "")
    assert (plain.is_path, parsed.is_path) == (True, False)
    assert plain.reads == parsed.reads == [["input", "a", "b c", "10", "d"]]


def test_many_unbalanced_braces_do_not_exhaust_the_search():
    assert len(split("${/{/.test({})}" * 2000, "")) == 2000


def test_deep_nesting_needs_no_recursion():
    [expression] = split("${" + "{a:[" * 5000 + "input" + "]}" * 5000 + "}", "")
    assert expression.reads == [["input"]]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.text("{}'\"`/\\ a"), st.sampled_from(list(READS))), max_size=4))
def test_no_text_around_expressions_moves_their_ends(parts):
    pieces = split("".join(text + "${" + source + "}" for text, source in parts), "")
    found = [piece if isinstance(piece, str) else piece.source for piece in pieces]
    assert found == [piece for part in parts for piece in part if piece]
