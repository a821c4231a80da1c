import contextlib
import json
import math

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from corbie.core.errors import BadInput
from corbie.formats.yaml.reader import (
    YamlError,
    parse_json_file,
    parse_nodes,
    parse_yaml,
)
from corbie.formats.yaml.scalars import reads_as_text

QUICK = settings(derandomize=True, deadline=None, max_examples=150, database=None)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


def laughs(levels):
    rows = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, levels)]
    return "\n".join(["a0: &a0 [x]", *rows])


@pytest.mark.parametrize(
    "text", ["on", "no", "tRue", "2031-04-09", "07:30", "01234", "01.5", "1_000", "1e999", "0b1"]
)
def test_look_alikes_stay_text(text):
    assert parse_yaml(f"k: {text}") == {"k": text}
    assert not reads_as_text(text)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("", None),
        ("# only a comment", None),
        (
            "[0o644, 0x1f, 1e3, -7, +.5, 0, -.inf, true, false, ~]",
            [420, 31, 1e3, -7, 0.5, 0, -math.inf, True, False, None],
        ),
        (
            "[True, TRUE, False, FALSE, Null, NULL, !!bool True]",
            [True, True, False, False, None, None, True],
        ),
        ("---\n# nothing\n---\na: 1\n---\n", {"a": 1}),
        ("- &a {x: 1}\n- {!!merge <<: *a}", [{"x": 1}, {"x": 1}]),
        ("['1', !!str 2, !!int '3', ! 4]", ["1", "2", 3, "4"]),
        ("{1: a, 1.0: b, true: c, ~: d}", {"1": "a", "1.0": "b", "true": "c", "~": "d"}),
        ("- &a {x: 1, y: 1}\n- {y: 2, <<: *a}", [{"x": 1, "y": 1}, {"x": 1, "y": 2}]),
        ("<<: [{x: 1}, {x: 2, y: 2}]", {"x": 1, "y": 2}),
        ("'<<': 1", {"<<": 1}),
        ("- &k 07\n- {*k : 1}", ["07", {"07": 1}]),
        ('\t{\n\t"a\\/b": "\\ud83d\\ude00\x7f"\n}', {"a/b": "😀\x7f"}),
        (b"\xef\xbb\xbfa: |\r\n  x\r\n  y\r\n", {"a": "x\ny\n"}),
        ("a: é".encode("utf-16"), {"a": "é"}),
        ("9" * 5000, "9" * 5000),
    ],
    ids=lambda value: str(value)[:30],
)
def test_reads(text, value):
    assert parse_yaml(text) == value


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("a: 1\nb: 2\na: 3", 3, 'duplicate key "a"'),
        ('{"a": 1,\n"a": 2}', 2, "duplicate key"),
        ("<<: {a: 1}\n<<: {b: 1}", 2, "duplicate key"),
        ("a: 1\n---\nb: 2", 2, "second document"),
        ("a: 1\n[b]: 2", 2, "key must be text"),
        ("a: &a [1]\n*a : 2", 2, "key must be text"),
        ("a: &a\n  - *a", 2, "inside the value"),
        ("a: *b", 1, "no anchor"),
        ("a:\n  <<: 3", 2, "<< takes"),
        ("a: !!python/name:os.system x", 1, "tag"),
        ("a: !!set {b}", 1, "tag"),
        ("!Ref a: 1", 1, "key cannot have the tag !Ref"),
        ("a: !!str [1]", 1, "does not fit"),
        ("a: !!int x", 1, "does not fit"),
        ("a: 1\nb: { c: ${input.x} }", 2, "quotes"),
        ("a: ${b ? 1 : 2}", 1, "quotes"),
        ("a:\n\tb: 1", 2, "tabs"),
        (b"a: 1\nb: \xe9t\xe9", 2, "UTF-8"),
        ("```yaml\na: 1\n```", 1, "code fence"),
        ("a:\xa01\nb: 2", 2, "non-breaking space"),
        ("a: \0", 1, "control character"),
        ("[" * 1_000_000, 1, "deeper than 200"),
        ("[" * 201 + "]" * 201, 1, "deeper than 200"),
        (f"- &a {'[' * 150}{']' * 150}\n- {'[' * 60}*a{']' * 60}", 2, "deeper than 200"),
        (laughs(5), 5, "aliases"),
        (laughs(50), 8, "aliases"),
        (f"- &a {'x' * 100_000}\n- [{'*a, ' * 300}]", 2, "aliases"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refuses(text, line, cause):
    with pytest.raises(YamlError, match=cause) as caught:
        parse_yaml(text)
    assert caught.value.line == line


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a":\n[NaN]}', "line 2: JSON has no NaN"),
        ('{"a": 1 // one\n}', "line 1: JSON has no comments"),
        ('{/* one */ "a": 1}', "line 1: JSON has no comments"),
        ('// one\n{"a": 1}', "comments"),
        ('{\n// one\n"a": 1}', "// comments"),
    ],
)
def test_a_slip_in_a_json_file_does_not_become_text(text, cause):
    with pytest.raises(YamlError, match=cause):
        parse_json_file(text.encode())


def test_a_json_file_may_be_as_loose_as_yaml():
    assert parse_json_file(b'{a: "// NaN", "b": [http://c,],}') == {
        "a": "// NaN",
        "b": ["http://c"],
    }


def test_what_is_just_inside_the_limits_is_read():
    assert str(parse_yaml("- " * 200 + "a")).count("[") == 200
    assert len(parse_yaml(laughs(3))["a2"]) == 9


def test_nodes_know_their_lines_and_every_duplicate():
    top, duplicates = parse_nodes("a:\n  - x\n  - {y: 1, y: 2}\na: 2", "f")
    items = top.value["a"]
    assert (items.line, items.start_line, items.start_column) == (1, 2, 3)
    assert [item.line for item in items.value] == [2, 3]
    assert [(error.line, error.place) for error in duplicates] == [(3, "a[1].y"), (4, "a")]


def test_nodes_read_json_surrogate_pairs():
    top, _ = parse_nodes(json.dumps({"a": "😀 \\ud83d"}), "f")
    assert top.value["a"].value == "😀 \\ud83d"


@QUICK
@given(DATA, st.sampled_from([None, "\t"]), st.booleans())
def test_json_reads_as_itself(value, indent, is_ascii):
    assert parse_yaml(json.dumps(value, indent=indent, ensure_ascii=is_ascii)) == value


@QUICK
@given(st.text("0123456789.eE+-_:xob", min_size=1, max_size=6).filter(reads_as_text))
def test_text_is_text_to_both_versions_of_yaml(text):
    with contextlib.suppress(yaml.YAMLError, BadInput):
        assert yaml.safe_load(f"k: {text}") == parse_yaml(f"k: {text}") == {"k": text}


@QUICK
@given(st.lists(st.sampled_from([*"[]{},\n'a", ": ", "- ", "? ", "&a ", "*a ", "<<", "! "])))
def test_both_forms_agree_on_any_text(pieces):
    def plain(node):
        if isinstance(node.value, dict):
            return {key: plain(item) for key, item in node.value.items()}
        return [plain(item) for item in node.value] if isinstance(node.value, list) else node.value

    text = "".join(pieces)
    try:
        value = parse_yaml(text)
    except YamlError:
        with contextlib.suppress(YamlError):
            assert parse_nodes(text, "f")[1]
    else:
        top, _ = parse_nodes(text, "f")
        assert (top and plain(top)) == value
