import contextlib
import json
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corbie.core.encoding import pack, unpack
from corbie.core.errors import InvalidDefinition
from corbie.definitions.load import load_files
from corbie.definitions.schema import definition_schema
from corbie.formats.yaml.reader import parse_yaml

HERE = Path(__file__).parent
FILES = {
    "a.js": b"return input",
    "data.yaml": b"list: [1]",
    "kid.yaml": b"{ flow: kid, stages: { k: { job: a.js } } }",
}
PROBLEMS = {
    frame.replace("@", filling): [wanted] if isinstance(wanted, str) else wanted
    for frame, cases in parse_yaml((HERE / "problems.yaml").read_bytes()).items()
    for filling, wanted in cases.items()
}
SOUND = parse_yaml((HERE / "sound.yaml").read_bytes())
EDITOR = jsonschema.Draft7Validator(definition_schema())


def load(text):
    return load_files({**FILES, "main.yaml": text.encode()}, "main.yaml")


def places(value):
    """Every container in `value`, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize("text", PROBLEMS)
def test_each_problem_is_reported_once_at_its_place(text):
    with pytest.raises(InvalidDefinition) as caught:
        load(text)
    wanted = [line.split(": ", 1) for line in PROBLEMS[text]]
    assert [problem.place for problem in caught.value.problems] == [place for place, _ in wanted]
    for problem, (_, words) in zip(caught.value.problems, wanted, strict=True):
        assert words in problem.text


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_definition_loads_and_suits_the_editor(name):
    definition = load(json.dumps(SOUND[name]))
    assert unpack(pack(definition)) == definition
    jsonschema.Draft7Validator.check_schema(EDITOR.schema)
    EDITOR.validate(SOUND[name])


@pytest.mark.parametrize("name", SOUND)
def test_the_editor_and_the_checker_refuse_the_same_misspellings(name):
    document = json.loads(json.dumps(SOUND[name]))
    refused = 0
    for holder, key in list(places(document)):
        if isinstance(holder, dict):
            holder[key + "x"] = holder.pop(key)
            try:
                load(json.dumps(document))
            except InvalidDefinition as error:
                if "is not a field" in str(error):
                    assert not EDITOR.is_valid(document), key
                    refused += 1
            else:
                assert EDITOR.is_valid(document), key
            holder[key] = holder.pop(key + "x")
    assert refused > 20


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.sampled_from(list(SOUND)), st.randoms(use_true_random=False))
def test_any_value_anywhere_is_loaded_or_refused_cleanly(name, random):
    document = json.loads(json.dumps(SOUND[name]))
    odd = [None, True, -1, 1e300, "", "${", "a", [], [[]], [None], {}, {"a": None}]
    odd += [{"include": target} for target in (None, [], "a.js", "data.yaml#list", "main.yaml")]
    for holder, key in random.sample(list(places(document)), 3):
        holder[key] = random.choice(odd)
    with contextlib.suppress(InvalidDefinition):
        definition = load(json.dumps(document))
        assert unpack(pack(definition)) == definition
