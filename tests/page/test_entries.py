"""The page's scripts read entries as plain JSON. This holds them to the entries' types."""

import re
from pathlib import Path

import pytest

import corbie
from corbie.machines.entries import KINDS

PAGE = Path(corbie.__file__).parent / "server/page/run"
KIND = r'(?:case|kind [!=]==) "(\w+)"'
FIELD = r'(?:\bfields\.|"(?=\w+" in fields))(\w+)'


def fields_of(kinds):
    return {field for kind in kinds for field in KINDS[kind].__struct_fields__}


@pytest.mark.parametrize("name", ["lines.js", "record.js", "job.js"])
def test_each_kind_and_field_exists(name):
    source = (PAGE / name).read_text()
    kinds, fields = set(re.findall(KIND, source)), set(re.findall(FIELD, source))
    assert kinds or fields
    assert kinds <= KINDS.keys()
    assert fields <= fields_of(KINDS)


@pytest.mark.parametrize(
    ("name", "branch", "count"),
    [
        ("lines.js", r'(?m)^ +(case "\w+"):\n(.*)', 9),
        ("record.js", r"(?m)^    (?:} else )?if \((kind ===.*)\) {\n((?:      .*\n)+)", 4),
    ],
)
def test_a_branch_reads_only_the_fields_of_its_kinds(name, branch, count):
    branches = re.findall(branch, (PAGE / name).read_text())
    assert len(branches) >= count
    for condition, body in branches:
        assert set(re.findall(FIELD, body)) <= fields_of(re.findall(KIND, condition)), condition


def test_what_is_read_outside_a_branch():
    lines, record = ((PAGE / name).read_text() for name in ("lines.js", "record.js"))
    [progress] = re.findall(r"function progressText\({ (.*) }\)", lines)
    assert set(progress.split(", ")) <= fields_of(["progress"])
    [lists] = re.findall(r"LIST_OF_KIND = {(.*)}", record)
    assert set(re.findall(r"(\w+):", lists)) <= KINDS.keys()
    [start] = re.findall(r"(?ms)^  #start\(.*?^  }", record)
    assert set(re.findall(FIELD, start)) <= fields_of(["job_started"])
