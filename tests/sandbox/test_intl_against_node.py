"""`Intl` gives Node's answers. `CORBIE_TEST_INTL=20000` runs that many cases of each class."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import icu4py
import pytest

from tests.sandbox.intl_cases import Cases

COUNT = int(os.environ.get("CORBIE_TEST_INTL", 300))
SOURCE = Path(__file__).with_name("intl_cases.js").read_text("utf-8")
KINDS = (
    "Collator DateTimeFormat DisplayNames ListFormat Locale NumberFormat PluralRules "
    "RelativeTimeFormat Segmenter"
)


def node(source, input=None):
    read = "JSON.parse(require('fs').readFileSync(0, 'utf8'))"
    done = subprocess.run(
        [shutil.which("node"), "-p", f"JSON.stringify(((input) => {{{source}}})({read}))"],
        input=json.dumps(input).encode(),
        env={"TZ": "UTC", "LC_ALL": "en_US.UTF-8"},
        capture_output=True,
        check=True,
    )
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def has_same_data():
    if not shutil.which("node"):
        pytest.skip("needs Node")
    versions, icu = node("return process.versions"), icu4py.icu_version.partition(".")[0]
    if not (versions["node"].startswith("20.") and versions["icu"].startswith(f"{icu}.")):
        pytest.skip(f"needs Node 20 with ICU {icu}")
    return versions["icu"] == icu4py.icu_version


def was_revised(case):
    """Whether it reads locale data that changed between ICU 78.2 and 78.3."""
    _, method, locale, options, _ = case
    is_hour_revised = "hour" in options and (
        "timeZoneName" in options or method == "resolvedOptions"
    )
    return locale in ("ko", "fr-CH") or is_hour_revised


def is_bug_of_node(case):
    """Node loses "latn" in a range, and misreports roundingPriority beside "stripIfInteger"."""
    _, method, _, options, _ = case
    return (method == "formatRange" and options.get("numberingSystem") == "latn") or (
        method == "resolvedOptions" and options.get("trailingZeroDisplay") == "stripIfInteger"
    )


@pytest.mark.parametrize("kind", KINDS.split())
def test_generated_calls_give_nodes_answers(sandbox, has_same_data, kind):
    generate = getattr(Cases(kind), kind)
    cases = [case for _ in range(COUNT) if not is_bug_of_node(case := generate())]
    cases = [case for case in cases if has_same_data or not was_revised(case)]
    expected = node(SOURCE, cases)
    found = sandbox.run(SOURCE, input=cases)
    assert [row for row in zip(cases, found, expected, strict=True) if row[1] != row[2]] == []
    assert sum(answer.endswith("Error") for answer in expected) < COUNT / 3
