"""What a plugin returns, seen from a script in the real guest."""

import enum
from collections import Counter, OrderedDict, namedtuple
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType
from uuid import UUID

import cbor2
import pytest

from corbie.core.limits import NESTING_MAX
from corbie.plugin import registry
from corbie.plugin.api import Exposed, Plugin, Value, method
from corbie.sandbox.host import Meter
from corbie.sandbox.script import run_script

READS = {
    "giver.value()": "giver.value",
    "giver.each(1, 2)": "giver.each",
    "giver.box().inside": "Box.inside",
    "giver.box().open()": "open",
}


@pytest.fixture(params=READS)
def give(request, open_session, monkeypatch):
    """Has a plugin return a value in one of the ways that it can. Gives what the script saw."""

    def give(value):
        plugin = Plugin("giver", "")

        class Box(Exposed):
            @property
            def inside(self) -> Value:
                return value

            @method()
            def open(self) -> Value:
                return value

        class SmallBox(Box):
            pass

        @plugin.call()
        def each(*numbers: int) -> Value:
            return value

        plugin.call(name="value")(lambda: value)
        plugin.call(name="box")(lambda: SmallBox())
        monkeypatch.setitem(registry._loaded, "giver", plugin)
        session = open_session(secrets={"K": "plum-plum"})
        session.now_ms = float
        source = f"try {{ return {request.param} }} catch (e) {{ return e.code + ' ' + e.message }}"
        seen = run_script(
            source, "a.js", input=None, job={}, host=session, meter=Meter(None, None), seed=0
        )
        start = f"failed {READS[request.param]} failed: the plugin's result "
        return seen.removeprefix(start) if isinstance(seen, str) else seen

    return give


class Level(enum.IntEnum):
    HIGH = 3


Colour = enum.Enum("Colour", {"RED": "red"}, type=str)


def nested(depth):
    return [nested(depth - 1)] if depth else 1


@pytest.mark.parametrize(
    ("value", "seen"),
    [
        ({"a": [None, True, 1.5, 2**70, b"x"]}, {"a": [None, True, 1.5, 2**70, b"x"]}),
        ((1, namedtuple("Point", "x")(2)), [1, [2]]),
        ({Colour.RED: [Colour.RED, Level.HIGH]}, {"red": ["red", 3]}),
        ([OrderedDict(a=1), Counter("a"), MappingProxyType({"a": 1})], [{"a": 1}] * 3),
        ([bytearray(b"a"), memoryview(b"b")], [b"a", b"b"]),
        (nested(NESTING_MAX), nested(NESTING_MAX)),
    ],
)
def test_plain_data_arrives(give, value, seen):
    assert give(value) == seen


@pytest.mark.parametrize(
    "odd",
    [
        *(datetime(2031, 1, 1), date(2031, 1, 1), Decimal("1.5"), UUID(int=1), Path("a")),
        *({1}, 1j, iter([1]), print, object(), cbor2.CBORTag(6, [0, 0]), cbor2.undefined),
    ],
    ids=lambda odd: type(odd).__name__,
)
def test_anything_else_is_a_failure_that_names_its_place(give, odd):
    assert give({"rows": [{"due date": odd}]}) == (
        f'at rows[0]["due date"] is of the type {type(odd).__name__}, which is not plain data'
    )


@pytest.mark.parametrize("key", [4000, None, b"a", ("a",), True])
def test_a_key_must_be_text(give, key):
    says = f"at [0] has a key of the type {type(key).__name__}; keys must be text"
    assert give([{key: 1}]) == says


def test_a_cycle_or_too_many_levels_is_a_failure(give):
    cycle = []
    cycle += [cycle, cycle]
    for value in (cycle, nested(NESTING_MAX + 1)):
        assert give(value) == "holds itself, or is nested deeper than 200 levels"
