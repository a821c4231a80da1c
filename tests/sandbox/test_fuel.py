"""Fuel counts the guest's instructions, so unlike a clock it shows a small slowdown reliably."""

import pytest

from corbie.sandbox.engine import RESIDENT_BYTES

TOLERANCE = 0.03

# A script, and its fuel. After a change that is meant to move a figure, write the new one here.
SCRIPTS = {
    "nothing": ("return 1", 41_200),
    "arithmetic": (
        "let n = 0; for (let i = 0; i < 1e5; i++) n = (n * 31 + i) % 65521; return n",
        54_600_000,
    ),
    "calls": ("const f = (n) => (n < 2 ? n : f(n - 1) + f(n - 2)); return f(20)", 15_600_000),
    "objects": (
        """const rows = Array.from({ length: 2e4 }, (_, id) => ({ id, group: id % 7, tags: [id] }))
        const sums = new Map()
        for (const { id, group } of rows) sums.set(group, (sums.get(group) ?? 0) + id)
        return sums""",
        153_600_000,
    ),
    "strings": (
        """const text = "the tide turns at noon; ".repeat(2000)
        let n = 0
        for (let i = 0; i < text.length; i++) n += text.charCodeAt(i)
        return [n, text.split(" ").sort().length, text.indexOf("!")]""",
        97_500_000,
    ),
    "regexps": (
        r"return 'write to a@b.org or not '.repeat(2000).match(/\w+@[\w.]+/g).length",
        38_400_000,
    ),
    "json": (
        """const rows = Array.from({ length: 5000 }, (_, id) => ({ id, name: "row", at: id / 4 }))
        return JSON.parse(JSON.stringify(rows)).length""",
        78_000_000,
    ),
    "event loop": (
        "for (let i = 0; i < 1000; i++) await new Promise((resolve) => setImmediate(resolve))",
        43_700_000,
    ),
    "plugin calls": (
        "for (let i = 0; i < 1000; i++) kit.echo({ i, list: [1.5, 'text'] })",
        22_900_000,
    ),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_fuel(sandbox, name):
    source, fuel = SCRIPTS[name]
    sandbox.run(source)
    assert sandbox.meter.fuel_used == pytest.approx(fuel, rel=TOLERANCE)


def test_a_new_instance_stays_resident(sandbox):
    """Past this size, every job faults pages in again, and a trivial one takes twice as long."""
    sandbox.run("return 1")
    assert sandbox.meter.peak_bytes <= RESIDENT_BYTES
