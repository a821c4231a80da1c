"""The cases in tests/cases/*.yaml, and how to run one on any `Runs`.

A file maps a name to a case: a `script` or a `machine`, what surrounds it (`files`, `links`,
`env`), the options it starts with, and what to `expect`. @DIR@ stands for the case's directory,
and @A@ and @B@ for two loopback servers. A script gets its files as on the command line, where
`given` would be `--file`.
"""

import json
from contextlib import contextmanager
from pathlib import Path

import corbie
from corbie.core.jsontext import write_json
from corbie.engine.starting import FileFlags, Options
from corbie.formats.yaml.reader import parse_yaml
from tests.support.files import lay_out
from tests.support.site import serve

OPTIONS = Options.__annotations__.keys() - {"files"}
MAIN_FILES = {"script": "main.js", "machine": "main.yaml"}
KEYS = {"script", "machine", "files", "given", "links", "env", "expect", *OPTIONS}
FIELDS = {"output", "used", "refused", "layer"}
CASES = {
    f"{path.stem}/{name}": case
    for path in sorted(Path(__file__).parents[1].glob("cases/*.yaml"))
    for name, case in parse_yaml(path.read_bytes()).items()
}


@contextmanager
def two_sites():
    with serve() as a, serve() as b:
        yield {"@A@": a.address, "@B@": b.address}


def start_case(name, runs, sites, directory, monkeypatch):
    """Start the case's run; give the function that waits for it and checks it."""
    text = json.dumps(CASES[name])
    for mark, place in {**sites, "@DIR@": str(directory)}.items():
        text = text.replace(mark, place)
    case = json.loads(text)
    expect = case["expect"]
    assert expect
    assert case.keys() <= KEYS
    assert expect.keys() <= {"ends", "says", "never", *FIELDS}

    (kind,) = case.keys() & MAIN_FILES.keys()
    main = MAIN_FILES[kind]
    lay_out(directory, case.get("files", {}) | {main: case[kind]})
    for link, target in case.get("links", {}).items():
        (directory / link).parent.mkdir(parents=True, exist_ok=True)
        (directory / link).symlink_to(target)
    for variable, value in case.get("env", {}).items():
        monkeypatch.setenv(variable, value)
    monkeypatch.chdir(directory)

    try:
        options = {key: case[key] for key in case.keys() & OPTIONS}
        started = runs.start(main, files=FileFlags(case.get("given", ())), **options)
    except corbie.InvalidDefinition as error:
        started = error
    return lambda: check(expect, runs, started)


def check(expect, runs, started):
    if isinstance(started, corbie.InvalidDefinition):
        ends, told = "invalid", str(started)
    else:
        run = runs.wait(started)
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
