import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corbie.core.errors import Denied
from corbie.permissions.decision import secret_names, visible_variables
from corbie.permissions.layers import Layer, may_use_network
from corbie.permissions.rules import Piece, fill_rule, parse_rule
from corbie.permissions.wildcards import matches, matches_segments


@pytest.mark.parametrize(
    ("entry", "says"),
    [
        ("fs:/data", "not a kind"),
        ("net", "scope is empty"),
        ("fs.read:", "scope is empty"),
        ("net:https://shop.test/a?b", "write net:shop.test"),
        ("net:http://shop.test:81", "write net:shop.test:81"),
        ("net:shop.test/news", "write net:shop.test"),
        ("net:shop.test:http", "not a port"),
        ("net:shop.test:65536", "not a port"),
        ("net:a b", "not a host"),
        ("net:shop.test%.other.test", "not a host"),
        ("net:10.0.0.0/33", "not an address range"),
        ("secret:K", "no destination"),
        ("secret:K@env:X", "not a destination"),
        ("secret:K@net", "not a destination"),
        ("secret:-K@*", "not a secret's name"),
        ("secret:K@net:https://shop.test", "write secret:K@net:shop.test"),
        ("env:${input.name}", "may hold ${...}"),
        ("fs.read:~", "~ is not expanded"),
        ("fs.read:~/.ssh/**", "~ is not expanded"),
        ("exec:~ann/bin/tool", "~ is not expanded"),
        ("secret:K@fs.write:~/key", "~ is not expanded"),
        ("fs.write:$HOME/notes", "a variable is not expanded"),
        ("fs.read:$(pwd)/private", "a command is not run"),
        ("fs.read: /etc/**", "starts with a space"),
        ("fs.read:/etc/** ", "ends in a space"),
        ("fs.read:'/etc/**'", "quotation mark"),
        ("fs.read:file:///etc", "is a URL"),
        ("fs.read:/d/*.{pem,key}", "{a,b} is not expanded"),
        ("fs.read:/a,/b", "several paths"),
        ("fs.read:/d/*.[ch]", "not a wildcard"),
    ],
)
def test_an_invalid_entry_is_named_with_its_cause(entry, says):
    with pytest.raises(ValueError, match=re.escape(says)) as raised:
        parse_rule(entry)
    assert entry in str(raised.value)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.sampled_from(["net:", "secret:", "secret:K@net:"]), st.text("[]:/.*%@1f0xé-", max_size=14)
)
def test_any_scope_is_read_or_reported(kind, scope):
    try:
        entry = parse_rule(kind + scope)
    except ValueError as error:
        assert "is not valid" in str(error)
    else:
        assert entry.text == kind + scope


@pytest.mark.parametrize(
    ("pieces", "filled"),
    [
        (["net:", Piece("shop.test"), ":", Piece(8080.0)], "net:shop.test:8080"),
        (["fs.read:", Piece("/data"), "/**"], "fs.read:/data/**"),
        (["fs.read:", Piece("."), "/**"], "fs.read:./**"),
        (["fs.read:../", Piece(7)], "fs.read:../7"),
        (["secret:K@net:", Piece("shop.test")], "secret:K@net:shop.test"),
    ],
)
def test_values_fill_a_scope(pieces, filled):
    assert fill_rule(pieces) == filled


@pytest.mark.parametrize(
    ("pieces", "says"),
    [
        (["net:", Piece(None)], "missing"),
        (["net:", Piece("")], "empty"),
        (["net:", Piece(True)], "neither text nor a number"),
        (["net:", Piece(["a"])], "neither text nor a number"),
        (["net:", Piece("*.test")], "widen"),
        (["net:", Piece("0.0.0.0/0")], "widen"),
        (["fs.read:/a/", Piece("b/../..")], "widen"),
        (["fs.read:/a/.", Piece("./b")], "widen"),
        (["fs.read:", Piece("a/."), Piece("./b")], "widen"),
        (["fs.read:/a/", Piece("."), "/**"], "widen"),
        (["env:$", Piece("{x}")], "widen"),
        (["secret:", Piece("K"), "@*"], "only the scope"),
        ([Piece("all")], "only the scope"),
    ],
)
def test_a_value_cannot_widen_an_entry(pieces, says):
    with pytest.raises(ValueError, match=says):
        fill_rule(pieces)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.one_of(st.just("**"), st.text("ab*", min_size=1, max_size=3)), max_size=4),
    st.lists(st.text("ab", min_size=1, max_size=3), max_size=4),
)
def test_wildcards_agree_with_a_regular_expression(patterns, segments):
    parts = ["(/[^/]+)*" if p == "**" else "/" + p.replace("*", "[^/]*") for p in patterns]
    expected = re.fullmatch("".join(parts), "".join(f"/{segment}" for segment in segments))
    assert matches_segments(patterns, segments) == bool(expected)


def test_many_wildcards_do_not_backtrack():
    assert not matches("*a" * 200 + "*b*", "a" * 4000)
    assert not matches_segments(["**", "a"] * 50 + ["b"], ["a"] * 200)


def layers(own, allow=None, deny=()):
    return [
        Layer(kind="job", name="own", allow=own),
        Layer(kind="start", name="outer", allow=allow, deny=list(deny)),
    ]


def test_only_secrets_named_literally_are_delivered():
    own = ["all", "secret:A*@*", "secret:B@*", "secret:B@exec:x", "secret:C@net:a.test"]
    assert secret_names(layers(own, deny=["secret:B@net:a.test"])) == ["B", "C"]


@pytest.mark.parametrize("outer", [{"allow": ["network"]}, {"deny": ["secret:*@*"]}])
def test_an_outer_layer_withholds_a_secret(outer):
    with pytest.raises(Denied) as raised:
        secret_names(layers(["secret:K@exec:x"], **outer))
    assert (raised.value.refusal.refused, raised.value.refusal.layer) == (
        "secret:K@exec:x",
        "outer",
    )


def test_a_job_is_sent_only_the_variables_it_may_read():
    environ = {"A_1": "1", "A_2": "2", "B": "3"}
    assert visible_variables(layers(["env:A_*"], deny=["env:A_2"]), environ) == {"A_1": "1"}
    assert visible_variables(layers(["env:B", "env:C"]), environ) == {"B": "3"}
    assert visible_variables(layers(["all"], allow=["disk"]), environ) == {}


def test_the_network_needs_every_layer():
    assert may_use_network(layers(["net:a.test"]))
    assert not may_use_network(layers(["network"], allow=["disk"]))


@pytest.mark.parametrize("host", ["*ü.test", "a\u200db.é", "é b.test"])
def test_an_international_name_that_could_match_nothing_is_refused(host):
    with pytest.raises(ValueError, match="is not a host name"):
        parse_rule(f"net:{host}")
