"""The guard only decides: nothing here is resolved, opened or connected to."""

import os

import pytest

from corbie.core.errors import Denied, NotFound
from corbie.permissions import paths
from corbie.permissions.guard import Guard
from corbie.permissions.layers import Layer
from corbie.permissions.requests import ANYWHERE, Destination, to_host
from corbie.permissions.rules import parse_rule

PUBLIC, OTHER, LINK_LOCAL = "11.0.0.1", "11.0.0.2", "169.254.7.7"


def guard_of(allow, deny=(), *outer, protected=(), used=None):
    own = Layer(kind="job", name="the job", allow=allow, deny=list(deny))
    on_used = ([] if used is None else used).append
    return Guard([own, *outer], scratch="/no/s*", protected=list(protected), on_used=on_used)


def ceiling(*allow):
    return Layer(kind="ceiling", name="the ceiling", allow=list(allow), widen="grow {entry}")


def refusal(check, *args, **options):
    try:
        check(*args, **options)
    except Denied as denied:
        return denied.refusal
    return None


def never(name):
    pytest.fail(f"{name} was looked up")


@pytest.mark.parametrize(
    ("scope", "covered", "missed"),
    [
        ("/data", ["/data", "//data/", "/x/../data"], ["/data/a", "/data2", "/Data"]),
        ("/data/*", ["/data/a", "/data/.a"], ["/data", "/data/a/b"]),
        ("/data/**", ["/data", "/data/a/b"], ["/data2", "/data/../x"]),
        ("/d/**/*.t*t", ["/d/a.txt", "/d/a/b/.tt"], ["/d/a.txt/b", "/d"]),
        ("/d/a**b", ["/d/ab", "/d/axb"], ["/d/a/b"]),
        ("/d/[a]?", ["/d/[a]?"], ["/d/ax"]),
        ("/**", ["/", "/a", "b"], []),
        ("**", [".", "a/b", "/no/s*/a"], ["..", "/no/sx/a", "/a", "out/../../x"]),
        (".", ["."], ["a"]),
        ("./~/a", ["~/a"], [os.path.expanduser("~/a")]),
    ],
)
def test_a_path_scope_covers_the_same_in_every_list_and_a_deny_all_below_too(
    scope, covered, missed
):
    allowing = guard_of([f"fs.read:{scope}", f"secret:K@fs.write:{scope}"])
    denying = guard_of(["all"], [f"fs.read:{scope}"])
    for path in covered + missed:
        file = Destination("fs.write", denying.path("fs.write", path))
        assert bool(refusal(allowing.path, "fs.read", path)) == (path in missed), path
        assert bool(refusal(allowing.secret, "K", file)) == (path in missed), path
        is_below = any(path.startswith(f"{top}/") and ".." not in path for top in covered)
        is_denied = path in covered or is_below or scope == "."
        assert bool(refusal(denying.path, "fs.read", path)) == is_denied, path


@pytest.mark.parametrize(
    ("scope", "covered", "missed"),
    [
        ("Shop.Test.", ["shop.test", "SHOP.test."], ["shop.tests", "a.shop.test"]),
        ("*.shop.test", ["eu.shop.test"], ["shop.test", "a.eu.shop.test"]),
        ("shop.test:4*", ["shop.test"], []),
        ("shop.test:80", [], ["shop.test"]),
        ("*.bücher.test", ["a.xn--bcher-kva.test", "a.BÜCHER.test"], ["a.bucher.test"]),
        ("192.168.*", ["192.168.4.9"], ["192.168.evil.test", "192.169.0.1"]),
        ("*.*.*.test", [], ["10.1.2.3"]),
        ("127.0.0.1", ["2130706433", "0x7f.1", "0177.0.0.1", "[::ffff:7f00:1]"], ["127.0.0.2"]),
        ("[0:0::1]:443", ["::1", "[::1%lo]"], ["::2"]),
        ("10.2.0.0/16", ["10.2.9.9", "::ffff:10.2.0.1"], ["10.3.0.1", "::1"]),
        ("fd00::/8", ["fd12::1"], ["fc00::1"]),
        ("*", ["a.test", "10.0.0.1", "::1"], []),
    ],
)
def test_a_host_scope_means_the_same_in_every_list(scope, covered, missed):
    allowing = guard_of([f"net:{scope}", f"secret:K@net:{scope}"])
    denying = guard_of(["all"], [f"net:{scope}"])
    for host in covered + missed:
        asked = (host, 443, lambda _: [PUBLIC])
        to = to_host(host, 443, encrypted=True)
        assert bool(refusal(allowing.connect, *asked)) == (host in missed), host
        assert bool(refusal(allowing.secret, "K", to)) == (host in missed), host
        assert bool(refusal(denying.connect, *asked)) == (host in covered), host


@pytest.mark.parametrize(
    "guard",
    [
        guard_of(["net:other.test"]),
        guard_of(["network"], ["net:*.test"]),
        guard_of(["net:other.test"], [], ceiling("network", "net:10.0.0.0/8")),
    ],
)
def test_a_name_that_cannot_pass_is_not_looked_up(guard):
    assert refusal(guard.connect, "A.test", 80, never).refused == "net:a.test:80"


def test_only_usable_addresses_are_given():
    used = []
    guard = guard_of(["net:11.*"], [f"net:{OTHER}"], used=used)
    assert guard.connect("a.test", 80, lambda _: ["10.0.0.1", OTHER, PUBLIC]) == [PUBLIC]
    assert refusal(guard.connect, "b.test", 80, lambda _: [OTHER]).refused == "net:b.test:80"
    with pytest.raises(NotFound):
        guard.connect("c.test", 80, lambda _: [])
    assert used == ["net:a.test:80", "net:c.test:80"]


@pytest.mark.parametrize(
    ("entry", "passes"),
    [
        *((entry, False) for entry in ("all", "net:*", "net:a.test", "net:0.0.0.0/0", "net:1*")),
        *((f"net:{scope}", True) for scope in (LINK_LOCAL, "169.254.0.0/16", "169.254.*")),
    ],
)
def test_a_link_local_address_must_be_named(entry, passes):
    found = refusal(guard_of([entry]).connect, "a.test", 80, lambda _: [LINK_LOCAL])
    assert (found is None) == passes
    assert passes or f"add the line net:{LINK_LOCAL}:80 " in found.fix


@pytest.mark.parametrize(
    "address",
    ["127.0.0.1", "0.0.0.0", "10.0.0.1", "100.64.0.1", "::1", "::", "fd00::1", "64:ff9b::a00:1"],
)
def test_a_ceiling_must_name_a_private_address(address):
    asked = ("a.test", 80, lambda _: [address])
    assert guard_of(["network"]).connect(*asked) == [address]
    found = refusal(guard_of(["all"], [], ceiling("network", "net:a.test")).connect, *asked)
    assert (found.refused, found.layer) == ("net:a.test:80", "the ceiling")
    assert guard_of(["all"], [], ceiling(f"net:{address}")).connect(*asked) == [address]


@pytest.mark.parametrize(
    ("allow", "deny", "passes"),
    [
        ("secret:K@net:a.test", [], ["tls"]),
        ("secret:K@net.unencrypted:a.test", [], ["tls", "plain"]),
        ("secret:K*@*", [], ["tls", "plain", "program", "key"]),
        ("secret:K@*", ["secret:K@net:a.test"], ["program", "key"]),
        ("secret:K@exec:jq", [], ["program"]),
        ("secret:k@*", [], []),
        ("network", [], []),
        ("all", ["secret:*@*"], []),
    ],
)
def test_where_a_secret_may_go(allow, deny, passes):
    places = {
        "tls": to_host("a.test", 443, encrypted=True),
        "plain": to_host("a.test", 80, encrypted=False),
        "program": Destination("exec", "jq"),
        "key": ANYWHERE,
    }
    guard = guard_of([allow], deny)
    assert [name for name, to in places.items() if not refusal(guard.secret, "K", to)] == passes


def test_names_and_paths_of_programs_never_cover_each_other():
    assert refusal(guard_of(["exec:*"]).program, "./jq").refused == "exec:./jq"
    assert refusal(guard_of(["exec:./*", "exec:/**"]).program, "jq").refused == "exec:jq"
    assert guard_of(["exec:./jq"]).program("a/../jq") == "/no/s*/jq"


def test_a_refusal_names_the_first_layer_and_fixes_them_all():
    start = Layer(kind="start", name="the start", allow=None, deny=["env:A*"])
    found = refusal(guard_of([], [], start, ceiling()).variable, "AB")
    assert (found.refused, found.layer) == ("env:AB", "the job")
    for change in ("add the line env:AB to", "remove --deny 'env:A*'", "grow env:AB"):
        assert change in found.fix


def test_an_unparsable_deny_entry_refuses_everything():
    assert "nonsense" in refusal(guard_of(["all"], ["nonsense"]).variable, "A").fix


def test_no_entry_opens_corbies_own_files(tmp_path):
    (tmp_path / "home/store").mkdir(parents=True)
    (tmp_path / "way").symlink_to("home")
    guard = guard_of(["all"], protected=[f"{tmp_path}/way/store", f"{tmp_path}/later/key"])
    for path in ("home/store", "way/store/runs.db", "later/key"):
        assert refusal(guard.path, "fs.read", f"{tmp_path}/{path}")
    for above in ("home", "way", "later", ""):
        assert refusal(guard.path, "fs.write", f"{tmp_path}/{above}", follow_last=False)
        assert not refusal(guard.path, "fs.read", f"{tmp_path}/{above}")
    for inside in ("mem", "environ", "fd", f"root{tmp_path}/home/store"):
        assert refusal(guard.path, "fs.read", f"/proc/self/{inside}")


def test_a_link_made_later_does_not_move_an_allowed_scope(tmp_path):
    guard = guard_of([f"fs.read:{tmp_path}/open/**"])
    guard.path("fs.read", f"{tmp_path}/open")
    (tmp_path / "open").symlink_to("closed")
    assert refusal(guard.path, "fs.read", f"{tmp_path}/open/a")


@pytest.mark.parametrize("ignores_case", [False, True])
def test_another_spelling_is_denied_where_case_is_ignored(monkeypatch, ignores_case):
    monkeypatch.setattr(paths, "ignores_case", lambda _: ignores_case)
    found = refusal(guard_of(["disk"], ["fs.read:/d/*.key"]).path, "fs.read", "/D/a.KEY")
    assert bool(found) == ignores_case


def test_a_second_spelling_of_one_file_shows_that_case_is_ignored(tmp_path):
    (tmp_path / "a").touch()
    assert not paths.ignores_case(f"{tmp_path}/a")
    (tmp_path / "A").hardlink_to(tmp_path / "a")
    assert paths.ignores_case(f"{tmp_path}/a")
    assert paths.ignores_case(f"{tmp_path}/new")


@pytest.mark.parametrize(
    ("scope", "denied", "spared"),
    [
        ("/d/private/", "/d/private/a/b", "/d/private2"),
        ("/d/private", "/d/private/a", "/d"),
        ("/d//private/.", "/d/private/a", "/d/a"),
        ("/d/*/", "/d/a/b", "/d"),
        ("/d/**.key", "/d/a/b.key", "/d/a/b.txt"),
        ("/d/id_rs?", "/d/id_rsa", "/d/id"),
        ("/d/20[0-9][0-9]", "/d/2031/a", "/d/1999"),
        ("/d/[user-id]", "/d/[user-id]/a", "/d/a"),
        ("/home/$USER/.ssh", "/home/ann/.ssh/id", "/home/ann/a"),
        ("**/.env", "/d/a/.env", "/d/a/env"),
        ("**/*.key", "/d/a.key", "/d/a"),
        ("~/.ssh/**", os.path.expanduser("~/.ssh/id"), "/d/.ssh/id"),  # As in a stored run.
    ],
)
def test_a_deny_holds_however_it_is_spelled(scope, denied, spared):
    guard = guard_of(["all"], [f"fs.read:{scope}"])
    assert refusal(guard.path, "fs.read", denied).fix.count(scope) == 1
    assert not refusal(guard.path, "fs.read", spared)


@pytest.mark.parametrize("scope", ["$TOKEN", " TOKEN", "KEY, TOKEN", "'TOKEN'", "TOKEN=HOME"])
def test_a_deny_of_a_variable_holds_however_it_is_spelled(scope):
    guard = guard_of(["env"], [f"env:{scope}"])
    assert refusal(guard.variable, "TOKEN")
    assert not refusal(guard.variable, "HOME")


@pytest.mark.parametrize("scope", ["git push", "rm,git", "rm -r, git", "git/"])
def test_a_deny_of_a_program_holds_however_it_is_spelled(scope):
    guard = guard_of(["exec"], [f"exec:{scope}"])
    assert refusal(guard.program, "git")
    assert not refusal(guard.program, "push")


@pytest.mark.parametrize(
    "path",
    [
        "~/a",
        "$HOME/a",
        "$(a)",
        " a",
        "'a",
        "/d/a ",
        "/d/{a,b}",
        "/d/a,/b",
        "file:/a",
        "/d/[a]\udc80",
    ],
)
def test_a_used_entry_can_be_pasted_whatever_the_name(path):
    used = []
    guard_of(["all"], used=used).path("fs.read", path)
    assert not refusal(guard_of([parse_rule(used[0]).text]).path, "fs.read", path)
