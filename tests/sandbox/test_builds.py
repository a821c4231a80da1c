"""The guest against its plain build, which is QuickJS without wasm/speed, on generated programs."""

import os
from importlib.util import find_spec

import pytest

from tests.sandbox.programs import KINDS, OPERATIONS, program, steps_of
from tests.support.guests import both_builds, outcome

PROGRAMS = int(os.environ.get("CORBIE_TEST_PROGRAMS", "60"))  # Of each kind.
STEPS = 250

pytestmark = [pytest.mark.xdist_group("builds"), pytest.mark.timeout(600 + PROGRAMS)]


@pytest.fixture(scope="module")
def builds():
    if not (find_spec("ziglang") and find_spec("patch_ng")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)('pip install --editable ".[dev]"')
    with both_builds() as processes:
        yield processes


def test_the_builds_differ_in_speed(builds):
    source = "return JSON.stringify(Array(1e4).fill({ a: 1 })).length"
    (fast, fast_fuel), (plain, plain_fuel) = (b.submit(outcome, source).result() for b in builds)
    assert fast == plain == 80001
    assert fast_fuel < plain_fuel / 2


@pytest.mark.parametrize("kind", KINDS)
def test_the_builds_agree(builds, kind):
    seeds = range(len(OPERATIONS) if kind == "operators" else PROGRAMS)
    programs = [steps_of(kind, seed, STEPS) for seed in seeds]
    outcomes = [build.map(outcome, map(program, programs)) for build in builds]
    for seed, steps, (fast, _), (plain, _) in zip(seeds, programs, *outcomes, strict=True):
        for result in (plain, fast):
            assert result.count("\n") == len(steps), f"seed {seed} did not reach its end: {result}"
        for step, found, expected in zip(steps, fast.split("\n"), plain.split("\n"), strict=False):
            assert found == expected, f"seed {seed}: {step}"
