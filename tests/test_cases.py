"""Runs tests/cases/*.yaml through the Python API.

A file maps a name to a case: a `script` or a `machine`, what surrounds it (`files`, `links`,
`env`), the options it starts with, and what to `expect`. @DIR@ stands for the case's directory,
and @A@ and @B@ for two loopback servers.
"""

import json
from pathlib import Path

import pytest
from tests.support.site import serve

import corbie
from corbie.base.jsontext import write_json
from corbie.reading.yaml import parse_yaml
from corbie.runs.orders import Options
from tests.support.files import lay_out

OPTIONS = Options.__annotations__.keys()
KEYS = {"script", "machine", "files", "links", "env", "expect", *OPTIONS}
FIELDS = {"output", "used", "refused", "layer"}
CASES = {
    f"{path.stem}/{name}": case
    for path in sorted(Path(__file__).parent.glob("cases/*.yaml"))
    for name, case in parse_yaml(path.read_bytes()).items()
}


@pytest.fixture(scope="module")
def sites():
    with serve() as a, serve() as b:
        yield {"@A@": a.address, "@B@": b.address}


@pytest.mark.parametrize("name", CASES)
def test_case(name, runs, sites, tmp_path, monkeypatch):
    text = json.dumps(CASES[name])
    for mark, place in {**sites, "@DIR@": str(tmp_path)}.items():
        text = text.replace(mark, place)
    case = json.loads(text)
    expect = case["expect"]
    assert expect
    assert case.keys() <= KEYS
    assert expect.keys() <= {"ends", "says", "never", *FIELDS}

    main = "main.js" if "script" in case else "main.yaml"
    lay_out(tmp_path, {main: case.get("script", case.get("machine")), **case.get("files", {})})
    for link, target in case.get("links", {}).items():
        (tmp_path / link).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / link).symlink_to(target)
    for variable, value in case.get("env", {}).items():
        monkeypatch.setenv(variable, value)
    monkeypatch.chdir(tmp_path)

    try:
        run = runs.run(main, **{key: case[key] for key in case.keys() & OPTIONS})
    except corbie.InvalidDefinition as error:
        ends, told = "invalid", str(error)
    else:
        ends = run.failure or run.status
        entries = [entry.fields for entry in runs.entries(run.id)]
        told = "\n".join(texts_in([run.as_data(), *entries]))
    assert ends == expect.get("ends", "done"), told
    for field in expect.keys() & FIELDS:
        assert write_json(getattr(run, field), sort_keys=True) == write_json(
            expect[field], sort_keys=True
        )
    for wanted in listed(expect.get("says", [])):
        assert wanted in told
    for unwanted in listed(expect.get("never", [])):
        assert unwanted not in told


def listed(texts):
    return [texts] if isinstance(texts, str) else texts


def texts_in(maps):
    for fields in maps:
        for value in fields.values():
            yield value if isinstance(value, str) else write_json(value)
