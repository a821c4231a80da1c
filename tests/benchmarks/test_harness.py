import json
import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from benchmarks import report
from benchmarks.catalogue import ROWS
from benchmarks.model import Bound, Lead, Measured, Ratio, Row, Sample, Side
from benchmarks.rounds import SideFailed, measure_row
from benchmarks.verdicts import judge

ROOT = Path(__file__).parents[2]


def measured(measures, *, rounds=3, needs=(), share=1, **fields):
    """A row of the sides Corbie and peer, at the size 100."""
    sides = [Side("Corbie", None), Side("peer", None, needs, share)]
    row = Row(
        name="sums",
        title="Sums",
        unit="ms",
        counts="sums",
        size=100,
        quick_size=1,
        sides=sides,
        targets=[Lead("peer", 2)],
        **fields,
    )
    return measure_row(row, lambda side: nullcontext(measures[side.name]), size=100, rounds=rounds)


def giving(*figures, answer=42):
    left = iter(figures)
    return lambda _: Sample(next(left), answer)


def test_sides_warm_up_and_then_take_turns_to_go_first():
    calls = []

    def noting(name):
        return lambda size: calls.append((name, size)) or Sample(1, 42)

    measured({"Corbie": noting("a"), "peer": noting("b")}, share=0.5)
    a, b = ("a", 100), ("b", 50)
    assert calls == [("a", 10), ("b", 5), a, b, b, a, a, b]


def test_the_ratio_is_of_medians_and_leaves_out_the_warm_up():
    result = measured({"Corbie": giving(999, 1, 2, 90), "peer": giving(999, 6, 7, 5)})
    assert result.sides["Corbie"].figures == [1, 2, 90]
    assert [(verdict.value, verdict.status) for verdict in result.verdicts] == [(3, "met")]
    assert not result.has_failed


@pytest.mark.parametrize(
    ("answers", "fields", "mismatch"),
    [
        ([0, 42, 42, 41], {}, "peer gave 41, but Corbie gave 42"),
        ([0, 42, 42, 42], {"expect": lambda _: 7}, "Corbie gave 42, but it should be 7"),
        ([0, 42, 42, 41], {"share": 0.5}, "peer gave 41, but peer gave 42"),
    ],
)
def test_one_wrong_answer_fails_the_row_and_voids_its_figures(answers, fields, mismatch):
    left = iter(answers)
    peer = lambda _: Sample(9, next(left))  # noqa: E731
    result = measured({"Corbie": giving(1, 1, 1, 1), "peer": peer}, **fields)
    assert (result.mismatch, result.has_failed) == (mismatch, True)
    assert result.verdicts[0].status == "not measured"
    assert not result.sides["Corbie"].figures


def test_a_missing_peer_is_named_and_never_started():
    result = measured({"Corbie": giving(1, 1, 1, 1)}, needs=("no-such-peer",))
    assert result.sides["peer"].missing == "no-such-peer"
    assert (result.verdicts[0].status, result.has_failed) == ("not measured", False)


def test_a_side_that_fails_late_keeps_no_figures():
    figures = [5, 5]

    def failing(_):
        if not figures:
            raise SideFailed("it broke")
        return Sample(figures.pop(), 42)

    result = measured({"Corbie": giving(1, 1, 1, 1), "peer": failing})
    assert result.sides["peer"] == Measured(100, error="it broke")
    assert (result.verdicts[0].status, result.has_failed) == ("not measured", True)


@pytest.mark.parametrize(
    ("target", "unit", "value", "status", "lead"),
    [
        (Lead("peer", 4), "ms", 4, "met", 4),
        (Lead("peer", 5), "ms", 4, "short", 4),
        (Lead("peer", 1), "items/s", 0.25, "short", 0.25),
        (Lead("peer"), "ms", 4, "shown", 4),
        (Ratio("peer", "Corbie", 3), "ms", 4, "short", None),
        (Ratio("peer", "Corbie", 3, or_under=50), "ms", 4, "met", None),
        (Ratio("peer", "Corbie", 3, or_under=30), "ms", 4, "short", None),
        (Ratio("Corbie", "peer", 3, is_of_peer=True), "ms", 0.25, "met", 4),
        (Bound(10), "s", 10, "met", None),
        (Bound(100, detail="peak MB"), "s", 101, "short", None),
    ],
)
def test_targets(target, unit, value, status, lead):
    sides = {"Corbie": Measured(1, [10], {"peak MB": [101]}), "peer": Measured(1, [40])}
    verdict = judge(target, unit, sides)
    assert (verdict.value, verdict.status, verdict.lead) == (value, status, lead)


@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
def test_a_row_names_only_its_sides_and_checks_every_answer(row):
    for target in row.targets:
        judge(target, row.unit, {side.name: Measured(1) for side in row.sides})
    shares = [side.share for side in row.sides]
    assert row.expect or all(shares.count(share) > 1 for share in shares)
    assert f"`{row.name}`" in (ROOT / "docs/performance.md").read_text().split("## Method")[1]


def test_only_what_is_between_the_markers_is_rewritten(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- results -->\nold\n<!-- end of results -->\nAfter\n")
    result = measured({"Corbie": giving(0, 4, 4, 4), "peer": giving(0, 1, 2, 3)})
    report.rewrite_page(page, [result], "chart.svg")
    text = page.read_text()
    assert text.startswith("Before\n<!-- results -->\n![") and text.endswith("-->\nAfter\n")
    assert "\nold\n" not in text
    assert "| speed over peer | 0.500x | at least 2x | short |" in text
    assert "| peer | 100 sums | 2.00 ms | 1.00 to 3.00 |" in text
    report.rewrite_page(page, [result], "chart.svg")
    assert page.read_text() == text


def bench(*words):
    return subprocess.run(
        [sys.executable, "-m", "benchmarks", *map(str, words)],
        cwd=ROOT,
        env={**os.environ, "COLUMNS": "200"},
        capture_output=True,
        text=True,
    )


def test_a_real_row(tmp_path):
    done = bench("call", "--quick", "--out", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    [result] = json.loads((tmp_path / "results.json").read_text())
    assert len(result["sides"]["Corbie"]["figures"]) == 1
    assert result["mismatch"] is None


@pytest.mark.parametrize(
    ("source", "status", "says"),
    [
        ("return input.n * 2 // twice", 0, "Corbie, whole run"),
        ("return Math.random()", 1, "The answers differ"),
        ("throw new Error('no luck')", 1, "no luck"),
    ],
)
def test_a_script_of_the_users_own(tmp_path, source, status, says):
    (script := tmp_path / "mine.js").write_text(source)
    done = bench("--script", script, "--input", '{"n": 2}', "--quick", "--out", tmp_path)
    assert (done.returncode, says in done.stdout) == (status, True), done.stdout + done.stderr


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["nothing"], "there is no row nothing"),
        (["--input", "1"], "--input needs --script"),
        (["--script", "benchmarks/workloads/calls.js", "--input", "{"], "--input is not JSON"),
    ],
)
def test_usage_mistakes(words, says):
    done = bench(*words)
    assert (done.returncode, says in done.stderr) == (2, True), done.stderr
