import os
import subprocess
import sys

import pytest

from corbie.sandbox import web
from corbie.sandbox.expression import evaluate
from corbie.sandbox.wire import MalformedMessage


def python(source, **variables):
    command = [sys.executable, "-c", f"from corbie.sandbox.expression import evaluate\n{source}"]
    return subprocess.check_output(command, env=os.environ | variables, text=True).strip()


def test_the_hosts_locale_and_zone_change_nothing():
    sources = [
        "new Date(0).toLocaleString()",
        "(1234.5).toLocaleString()",
        "'ä'.localeCompare('z')",
        "Intl.DateTimeFormat().resolvedOptions().timeZone",
    ]
    shown = python(
        f"print(evaluate({sources}, {{}}, [{{}}], 0, 0))", LC_ALL="sv_SE", TZ="Asia/Tokyo"
    )
    assert shown == str([["1/1/1970, 12:00:00 AM", "1,234.5", -1, "UTC"]])


def test_sorting_plain_text_does_not_load_icu():
    source = "['b', 'A'].sort((a, b) => a.localeCompare(b))"
    check = (
        f"import sys; print(evaluate([{source!r}], {{}}, [{{}}], 0, 0), 'icu4py' in sys.modules)"
    )
    assert python(check) == "[[['A', 'b']]] False"


@pytest.mark.parametrize("count", [1, 40])
def test_expressions_have_intl_alone_and_in_a_frozen_batch(count):
    source = "new Intl.NumberFormat('de').format(n + 0.5)"
    rows = [{"n": n} for n in range(count)]
    assert evaluate([source], {}, rows, 0, 0) == [[f"{n},5"] for n in range(count)]


def test_the_default_date_is_from_the_jobs_clock(sandbox):
    assert sandbox.run("return new Intl.DateTimeFormat('sv').format()") == "2031-04-09"


def test_long_text_and_more_formatters_than_are_kept(sandbox):
    source = """
        const first = new Intl.ListFormat("en"), long = "é".repeat(10000)
        for (let i = 0; i < 600; i++) (1).toLocaleString("en", {
          style: "currency", currency: String.fromCharCode(65 + i % 26, 65 + i / 26, 65) })
        return [first.format([long, "b"]) === `${long} and b`, long.toLocaleUpperCase("fr").length]
    """
    assert sandbox.run(source) == [True, 10000]


@pytest.mark.parametrize(
    ("key", "method", "args"),
    [
        ("[", "format", []),
        ('["Clock",[],{}]', "format", []),
        ('["NumberFormat",[],{}]', "__init__", [[], {}]),
        ('["NumberFormat",[],{}]', "format", [1]),
        ('["Collator",[],{}]', "compare", [1, 2]),
        ('["DateTimeFormat",[],{}]', "format", ["1"]),
    ],
)
def test_a_malformed_request_is_refused(key, method, args):
    with pytest.raises(MalformedMessage):
        web.answer(["intl", key, method, *args])
