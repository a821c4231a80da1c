"""What the guard allowed or refused is judged the same afterwards. Nothing is connected to."""

import os
import random

import pytest

from corbie.core.errors import Denied
from corbie.permissions.decision import visible_variables
from corbie.permissions.guard import Guard
from corbie.permissions.hindsight import is_allowed
from corbie.permissions.hosts import canonical_host
from corbie.permissions.layers import Layer
from corbie.permissions.requests import ANYWHERE, Destination, to_host

PATHS = ["a", "a/b.key", ".", "~/x", "/no/d", "/no/d/2024/x", "/no/d/.env", "/no/e"]
PATH_SCOPES = [*PATHS, "**", "a/*", "**.key", "**/.env", "/no/**", "/no/d/", "/no/d/20??"]
HOSTS = ["a.test", "b.a.test", "localhost", "11.0.0.1", "10.1.2.3", "169.254.7.7", "::", "::1"]
HOST_SCOPES = [*HOSTS, "*", "*.a.test", "a.test:80", "10.*", "128.0.0.0/1", "169.254.0.0/16"]
PROGRAMS = ["git", "rm", "./git", "/no/bin/git"]
PROGRAM_SCOPES = [*PROGRAMS, "g*", "git push", "rm,curl", "/no/bin/*", "/no/bin"]
VARIABLES = ["A", "AB", "B"]
SCOPES = {
    "fs.read": PATH_SCOPES,
    "fs.write": PATH_SCOPES,
    "net": HOST_SCOPES,
    "exec": PROGRAM_SCOPES,
    "env": [*VARIABLES, "A*", "$B"],
    "secret:K@net": HOST_SCOPES,
    "secret:*@net.unencrypted": HOST_SCOPES,
    "secret:K@exec": PROGRAM_SCOPES,
    "secret:K@fs.write": PATH_SCOPES,
}
RULES = [f"{kind}:{scope}" for kind, scopes in SCOPES.items() for scope in scopes]
GROUPS = ["all", "disk", "network", "exec", "env", "secret:K@*"]


def random_layers(chance):
    def layer(kind):
        allow = chance.sample(RULES, 20) + chance.sample(GROUPS, chance.randrange(3))
        deny = chance.sample(RULES + GROUPS, chance.randrange(8))
        is_open = kind == "start" and chance.random() < 0.5
        return Layer(kind=kind, name=kind, allow=None if is_open else allow, deny=deny)

    return [layer(kind) for kind in ("job", *chance.sample(["start", "ceiling"], 1))]


def resolve(name):
    return ["127.0.0.1" if name == "localhost" else "11.9.9.9"]


def run_program(guard, program):
    guard.executable(guard.program(program), [os.path.basename(program)])


def checks():
    yield Guard.secret, "K", ANYWHERE
    for path in PATHS:
        yield from ((Guard.path, kind, path) for kind in ("fs.read", "fs.write"))
        real = os.path.normpath(os.path.join("/nil/scratch", path))
        yield Guard.secret, "K", Destination("fs.write", real)
    for host in HOSTS:
        # Afterwards a name's address is unknown, so names resolve to none that a rule has.
        yield Guard.connect, host, 80, resolve
        yield from ((Guard.secret, "K", to_host(host, 80, encrypted=tls)) for tls in (True, False))
    for program in PROGRAMS:
        yield run_program, program
        yield Guard.secret, "K", Destination("exec", program.replace("./", "/nil/scratch/"))
    yield from ((Guard.variable, name) for name in VARIABLES)


@pytest.mark.parametrize("seed", range(60))
def test_the_guard_and_hindsight_agree(seed):
    layers = random_layers(random.Random(seed))
    visible = visible_variables(layers, dict.fromkeys(VARIABLES, ""))
    for check, *args in checks():
        used = []
        guard = Guard(layers, scratch="/nil/scratch", protected=[], on_used=used.append)
        try:
            check(guard, *args)
        except Denied as denied:
            assert not is_allowed(layers, denied.refusal.refused), args
        else:
            assert used and all(is_allowed(layers, line) for line in used), args
        if check is Guard.variable:
            assert (args[0] in visible) == bool(used)


def test_a_masked_line_is_not_allowed():
    assert not is_allowed([Layer(kind="job", name="", allow=["all"])], "net:[secret K].test:80")


def test_a_name_is_not_cut_at_a_nul():
    with pytest.raises(ValueError, match="is not a host name"):
        canonical_host("é.test\0.other.test")
