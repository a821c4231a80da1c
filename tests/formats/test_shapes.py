import json

import pytest

from corbie.core.encoding import unpack
from corbie.core.errors import InvalidDefinition
from corbie.core.values import Blob
from corbie.definitions.load import load_files
from corbie.definitions.uploads import load_packed
from corbie.formats.schema import json_schema
from corbie.formats.schema.json_schema import fit_schema
from corbie.formats.schema.shapes import as_json_schema, check_shape, fit_short
from corbie.jobs.model import LoadFiles
from tests.machines.shorthand import flow

BLOB = Blob("0" * 64, 3, "text/plain")
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
SAMPLES = {"string": "", "number": 1.5, "boolean": True, "list": [], "map": {}, "blob": BLOB}


def schema(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize("word", [*SAMPLES, "any"])
def test_each_word_accepts_only_its_kind(word):
    for kind, value in {**SAMPLES, "null": None}.items():
        assert (fit_short({"x": word + "?"}, {"x": value}) == []) == (word in (kind, "any"))


@pytest.mark.parametrize("closed", [False, True])
def test_both_forms_name_every_place(closed):
    shape, value = {"a": "string", "b": "number", "c": "list?"}, {"b": True, "extra": 1}
    for found in (
        fit_short(shape, value, closed=closed),
        fit_schema(as_json_schema(shape, closed=closed), value)[1],
    ):
        assert len(found) == 2 + closed
        assert {"a", "b"} <= {text.partition(":")[0] for text in found}
        assert any("extra" in text for text in found) == closed


def test_defaults_apply_at_any_depth_and_change_nothing_given():
    rows = {"items": schema(n={"default": 1}), "default": [{}]}
    shape = schema(given=rows, absent={**schema(rows=rows), "default": {}}, file={"type": "object"})
    value = {"given": [{"n": None}, {}], "file": BLOB}
    assert check_shape(shape) == []
    assert fit_schema(shape, value) == (
        {"given": [{"n": None}, {"n": 1}], "file": BLOB, "absent": {"rows": [{"n": 1}]}},
        [],
    )
    assert value["given"][1] == rows["default"][0] == {}


def test_a_recursive_schema_names_a_deep_place():
    shape = schema(n={"type": "number"}, kids={"items": {"$ref": "#"}})
    assert check_shape(shape) == []
    _, found = fit_schema(shape, {"kids": [{"kids": [{}, {"n": "x"}]}]})
    assert found == ["kids[0].kids[1].n: expected number, got text"]


@pytest.mark.parametrize("draft", [{}, {"$schema": DRAFT_7}])
@pytest.mark.parametrize(
    ("part", "fits", "does_not"),
    [
        ({"pattern": r"^\d+$"}, "12", "12\n"),
        ({"pattern": r"^\d+$"}, "12", "\u0661"),
        ({"pattern": r"^(?<word>\p{L}+)$"}, "Åsa", "a1"),
        ({"pattern": r"^[\w-.]+$"}, "a-b.c", "é"),
        ({"patternProperties": {r"^\p{Lu}": {"type": "null"}}}, {"é": 1}, {"É": 1}),
        ({"patternProperties": {"^a$": {}}, "additionalProperties": False}, {"a": 1}, {"a\n": 1}),
        ({"additionalProperties": {"enum": [None, "x"]}}, {"a": None}, {"a": 1}),
        ({"multipleOf": 0.01}, 19.99, 19.995),
    ],
)
def test_patterns_and_multiples_follow_the_standard(draft, part, fits, does_not):
    shape = {**draft, **schema(a=part, again={"$ref": "#"})}
    assert check_shape(shape) == []
    assert fit_schema(shape, {"again": {"a": fits}})[1] == []
    [found] = fit_schema(shape, {"again": {"a": does_not}})[1]
    assert found.startswith("again.a")


def test_defaults_are_tried_where_no_process_can_start(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.executable", str(tmp_path))
    [(_, text)] = check_shape(schema(a={"pattern": "^a", "default": "b"}))
    assert "does not fit" in text


def test_another_draft_is_followed():
    shape = schema(pair={"items": [{"type": "string"}]})
    assert check_shape(shape)
    shape["$schema"] = DRAFT_7
    assert check_shape(shape) == []
    assert fit_schema(shape, {"pair": [1]})[1] == ["pair[0]: expected string, got a number"]


def test_a_reference_to_a_file_is_not_followed(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    _, [found] = fit_schema(schema(a={"$ref": (tmp_path / "other.json").as_uri()}), {"a": 1})
    assert "not inside the shape" in found


@pytest.mark.parametrize(
    ("shape", "place", "cause"),
    [
        ("string", "", "expected a shape"),
        ({"a": "text"}, "a", "not one of"),
        ({"a": {"b": "string"}}, "a", "JSON Schema"),
        ({"a?": "string"}, "a?", "after the type"),
        (schema(a={"type": "text"}), "properties/a/type", "not valid"),
        (schema(a={"pattern": "("}), "properties/a/pattern", "unbalanced"),
        (schema(a={"pattern": "a|" * 100_000}), "properties/a/pattern", "longer than"),
        ({"type": "object", "$schema": "mine"}, "$schema", "unknown draft"),
        ({"type": "object", "$schema": DRAFT_7.replace("7", "3")}, "$schema", "unknown draft"),
        (
            {"type": "object", "$schema": DRAFT_7, "$defs": {"a": {"$id": 1}}},
            "$defs/a",
            "not valid",
        ),
        (schema(a={"$schema": DRAFT_7}), "properties/a", "draft"),
        (schema(a={"type": "string", "default": 1}), "properties/a/default", "does not fit"),
        (schema(a={"pattern": "^a", "default": "b"}), "properties/a/default", "does not fit"),
        (schema(a={"anyOf": [{"default": 1}]}), "properties/a/anyOf/0/default", "only along"),
        ({"type": "object", "$defs": {"a": {"default": 1}}}, "$defs/a/default", "only along"),
        (schema(a={"$ref": "other.json"}), "properties/a/$ref", "in this shape"),
        (schema(a={"$ref": "#/$defs/gone"}), "properties/a/$ref", "in this shape"),
        (schema(a={"$ref": "#/type"}), "properties/a/$ref", "in this shape"),
        ({"type": "object", "allOf": [{"$ref": "#"}]}, "allOf/0/$ref", "back to itself"),
    ],
)
def test_an_unsound_shape(shape, place, cause):
    [(path, text)] = check_shape(shape)
    assert "/".join(map(str, path)) == place
    assert cause in text


def test_a_slow_pattern_cannot_stall_checking(monkeypatch):
    monkeypatch.setattr(json_schema, "_DEFAULTS_TIMEOUT_SECONDS", 1)
    shape = schema(a={"pattern": "^(a+)+$", "default": "a" * 60 + "!"})
    with pytest.raises(InvalidDefinition, match="too much time"):
        load_files(
            {"f.json": json.dumps(flow(s={"job": "a.js"}) | {"input": shape}).encode()}, "f.json"
        )


def test_a_worker_checks_defaults_without_starting_a_process(monkeypatch):
    monkeypatch.delattr(json_schema, "subprocess")
    machine = flow(s={"job": "a.js"}) | {"input": schema(a={"pattern": "^a", "default": "b"})}
    files = {"f.json": json.dumps(machine).encode(), "a.js": b""}
    [problem] = unpack(load_packed(LoadFiles(files, "f.json")))
    assert "does not match the pattern" in problem.text
