import struct
from datetime import UTC, datetime
from decimal import Decimal
from uuid import uuid4

import cbor2
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from corbie.core.limits import MIB, NESTING_MAX
from corbie.core.values import Blob
from corbie.sandbox.host import Meter, ScriptError
from corbie.sandbox.script import _Script
from corbie.sandbox.wire import MalformedMessage, Wire

quick = settings(derandomize=True, deadline=None, max_examples=150)

scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.builds(lambda power, step: 2**power + step, st.integers(0, 200), st.integers(-1, 1))
    | st.builds(lambda power, step: step - 2**power, st.integers(0, 200), st.integers(-1, 1))
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
    | st.binary()
    | st.builds(Blob, st.sampled_from(["a" * 64, "b" * 64]), st.integers(0, 2**40), st.text())
)
keys = st.text() | st.sampled_from(["__proto__", "0", "length", "toJSON", "$blob", "é", "Ã©"])
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner))


def nested(depth):
    return [nested(depth - 1)] if depth else 2**70


@quick
@given(values)
@example(nested(NESTING_MAX))
@example([{f"key{n}": n for n in range(300)}, "é" * 5000])
def test_values_survive_the_guest(shared_sandbox, value):
    assert shared_sandbox.run("return kit.echo(0, input)[1]", input=value) == value


def test_long_integers_arrive_as_bigints(sandbox):
    numbers = [2**53, -(2**53), 2**53 + 1, -(2**53) - 1]
    kinds = sandbox.run("return input.map((n) => typeof n)", input=numbers)
    assert kinds == ["number", "number", "bigint", "bigint"]


def test_maps_keep_their_order(sandbox):
    assert list(sandbox.run("return input", input={"b": 1, "a": 2})) == ["b", "a"]


@pytest.mark.parametrize(
    "message",
    [
        b"",
        b"\xf7",
        b"\xf0",
        b"\x81\xff",
        b"\x9f\xff",
        b"\x61\xff",
        b"\x9b" + b"\x7f" * 8,
        b"\x5b" + b"\x7f" * 8,
        b"\x81" * 100_000,
        *(cbor2.dumps([{key: 2}]) for key in (1, b"a", None, ("a",))),
        cbor2.dumps({"a": [cbor2.undefined]}),
        cbor2.dumps(2**20_000),
        *(cbor2.dumps(cbor2.CBORTag(tag, 0)) for tag in (1, 2, 6, 7, 28, 256, 55799, 123456)),
        cbor2.dumps(cbor2.CBORTag(35, "a+")),
    ],
    ids=lambda message: message[:12].hex(),
)
def test_a_message_that_is_not_ours_is_refused(message):
    with pytest.raises(MalformedMessage):
        Wire(Meter(None, None)).decode(message)


def serve(sandbox, message, header=None):
    """Puts a request in a real instance's mailbox, as a subverted guest could."""
    script = _Script(sandbox, Meter(8 * MIB, None))
    with script.instance as instance:
        instance.wire.encode([sandbox.call("kit", call, []) for call in ("tree", "secret")])
        memory = instance._sandbox.memory
        memory[: len(message)] = message
        struct.pack_into("<III", memory, instance._sandbox.mailbox, *header or (0, 0, len(message)))
        instance._serve()
        return instance._stopped_by


names = "read invoke plugin class emit log progress resolve url url_set encoding decode call done"
parts = st.sampled_from([0, 1, -1, "tag", "__class__", "href", "utf-8", b"\xff", True]) | values
requests = st.builds(
    lambda name, rest: [name, *rest], st.sampled_from(names.split()), st.lists(parts, max_size=5)
)


@quick
@given(st.binary() | requests.map(lambda request: Wire(Meter(None, None)).encode(request)))
def test_any_message_is_answered_or_refused(shared_sandbox, message):
    assert isinstance(serve(shared_sandbox, message), ScriptError | None)


@quick
@given(st.tuples(st.sampled_from([0, 1, 4, 2**31]), *[st.integers(0, 2**32 - 1)] * 2))
def test_a_bad_header_is_refused(shared_sandbox, header):
    refusal = serve(shared_sandbox, b"", header)
    assert isinstance(refusal, MalformedMessage) or header[::2] == (1, 0)


@pytest.mark.parametrize(
    "request_",
    [
        ["read", 0, "__class__", 1],
        ["invoke", 0, "__init__"],
        ["read", 1, "names", 1],
        ["read", 0, "tag", -1],
        ["emit", "a", [cbor2.CBORTag(6, 1)], None],
        ["emit", "a", cbor2.CBORTag(9, "a=1"), None],
        ["emit", "a", 1, 2],
    ],
)
def test_the_host_checks_what_the_guest_should_have(sandbox, request_):
    assert isinstance(serve(sandbox, cbor2.dumps(request_)), MalformedMessage)
    assert sandbox.told == []


def receive(sandbox, reply):
    """What a script sees when the host answers its call with these bytes."""
    script = _Script(sandbox, Meter(64 * MIB, None))
    sandbox.call = lambda *_: reply
    encode = script.instance.wire.encode
    script.instance.wire.encode = lambda value: value if value is reply else encode(value)
    source = "try { return ['got', typeof kit.echo()] } catch (e) { return [e.name, e.message] }"
    with script.instance as instance:
        return instance.perform("script", source, "main.js", None, {}, 0)


@pytest.mark.parametrize(
    "reply",
    [
        *(cbor2.dumps({key: 1}) for key in (4000, -1, b"a", None, 1.5, ("a",))),
        *map(cbor2.dumps, (datetime.now(UTC), Decimal("1.5"), uuid4(), {1}, cbor2.undefined)),
        *(cbor2.dumps(cbor2.CBORTag(tag, "a")) for tag in (2, 6, 7, 8, 9, 2**32 + 2)),
        *(cbor2.dumps(cbor2.CBORTag(6, parts)) for parts in ([], ["length", 0], [0, "a"])),
        *(head + b"\x7f\xff\xff\xff" for head in (b"\x5a", b"\x7a", b"\x9a", b"\xba")),
        b"\xa2\x61a\x01\x61a\x02",
        *(b"", b"\x19\x01", b"\x82\x01", b"\x01\x01", b"\x9f\xff", b"\xa1\x61a", b"\xfa\0\0\0\0"),
    ],
    ids=lambda reply: reply[:2].hex(),
)
def test_the_guest_refuses_a_reply_that_is_not_plain_data(sandbox, reply):
    name, message = receive(sandbox, reply)
    assert name == "TypeError"
    assert message.endswith("which is not plain data")


@pytest.mark.parametrize("level", [b"\x81", b"\xc6\x81", b"\xa1\x60"])
def test_the_guest_refuses_a_reply_that_is_too_deep(sandbox, level):
    assert receive(sandbox, level * 200_000 + b"\0")[0] == "RangeError"


@pytest.mark.parametrize("top", [b"\x7f\xf0", b"\x7f\xff", b"\xff\xf8", b"\xff\xff"])
def test_no_nan_is_taken_for_a_pointer(sandbox, top):
    assert receive(sandbox, b"\xfb" + top + b"\xff\xff\0\0\0\1") == ["got", "number"]


@quick
@given(values, st.data())
def test_a_cut_reply_is_refused(shared_sandbox, value, data):
    reply = Wire(Meter(None, None)).encode([value])
    cut = reply[: data.draw(st.integers(0, len(reply) - 1))]
    assert receive(type(shared_sandbox)(), cut)[0] == "TypeError"
