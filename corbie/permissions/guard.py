"""The one place that says yes or no to what a plugin wants to touch.

Each public method puts its request in the one form that is judged, and hands `_objections` a test
of whether an entry covers it. What a method returns is what the caller must act on.
"""

import os
import re
from collections.abc import Callable, Iterable
from typing import Literal, Protocol

import msgspec

from corbie.core.errors import BadInput, Denied, NotFound, Refusal
from corbie.core.jsontext import quote
from corbie.permissions.hosts import canonical_host, is_address, reach_of, with_port
from corbie.permissions.layers import Layer, Objection, covers_variable, denial, rules_of
from corbie.permissions.paths import PathScope, path_scope
from corbie.permissions.rules import Rule, path_as_scope
from corbie.permissions.wildcards import matches
from corbie.platform.realpaths import is_within, normalise, resolve

PathKind = Literal["fs.read", "fs.write"]
Covers = Callable[[Rule], bool]

_PATH_KINDS = ("fs.read", "fs.write", "exec", "secret")
_PATH_CHARACTERS_MAX = 4096  # The kernel's own limit.
_UNSPECIFIED = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # Where the kernel would really connect.
# What /proc tells of a process, a few counters aside, would give away its memory and its files.
_PROCESS_FILES = r"/proc/(?:kcore$|[0-9]+/(?!(?:stat|statm|status|limits|comm|cgroup)$))"


class Destination(msgspec.Struct, frozen=True):
    """Where a secret is about to go. For a program or a file, `subject` is what the guard gave."""

    kind: Literal["*", "net", "net.unencrypted", "exec", "fs.write"]
    subject: str = ""
    port: int = 0


ANYWHERE = Destination("*")


class Watcher(Protocol):
    """Hears of each file, host and program that a call is about to use."""

    def uses_path(self, real: str, written: str, *, is_write: bool) -> None: ...

    def uses_host(self, name: str, port: int, addresses: list[str]) -> None: ...

    def uses_program(self, program: str) -> None: ...


def to_host(host: str, port: int, *, encrypted: bool) -> Destination:
    """A connection to `host` as the script wrote it."""
    return Destination("net" if encrypted else "net.unencrypted", checked_host(host), port)


def checked_host(host: str) -> str:
    """The one spelling of a host, which is the one to connect to. Else `BadInput`."""
    try:
        return canonical_host(host)
    except ValueError as error:
        raise BadInput(str(error)) from None


class Guard:
    """One job's permissions. A refusal raises `Denied`; `on_used` hears once of each pass."""

    def __init__(
        self,
        layers: list[Layer],
        *,
        scratch: str,
        protected: list[str],
        on_used: Callable[[str], None],
        watcher: Watcher | None = None,
    ) -> None:
        self._watcher = watcher
        self._layers = [(layer, rules_of(layer)) for layer in layers]
        self._scratch = scratch
        self._protected_as_given = protected
        self._on_used = on_used
        self._used: set[str] = set()
        self._protected: list[PathScope] = []
        self._scopes: dict[str, PathScope] | None = None

    def variable(self, name: str) -> None:
        """Check the reading of an environment variable."""
        entry = f"env:{name}"
        if entry not in self._used:
            self._require("env", entry, lambda found: covers_variable(found, name))

    def path(self, kind: PathKind, path: str, *, follow_last: bool = True) -> str:
        """Check a path as a script wrote it, and give its real location."""
        written, real = self._locate(path, follow_last)
        if self._watcher:
            self._watcher.uses_path(real, written, is_write=kind == "fs.write")
        if written != real:  # A wildcard in a deny may stand for the link.
            self._refuse_denied(kind, f"{kind}:{self._shown(real)}", self._path_tests(written)[1])
        self.real_path(kind, real, is_replaced=not follow_last)
        return real

    def real_path(self, kind: PathKind, real: str, *, is_replaced: bool = False) -> None:
        """Check a real location. One that `is_replaced` takes all that is below it along."""
        entry = f"{kind}:{self._shown(real)}"
        if self._is_protected(real, is_replaced):
            fix = "use another path: no entry opens Corbie's store, key, cache or processes"
            raise Denied(Refusal(entry, "Corbie's protection of its own files", fix))
        if is_replaced:
            scopes = self.path_scopes()
            for denied in _PATH_KINDS:
                self._refuse_denied(
                    denied, entry, lambda e: e.scope in scopes and real in scopes[e.scope].links
                )
        self._require(kind, entry, *self._path_tests(real))

    def move(self, source: str, target: str) -> None:
        """Check that moving one real path to another takes it out from under no deny."""
        for kind, tests in (("fs.read", self._path_tests), ("exec", self._program_tests)):
            for layer, rules in self._layers:
                if not rules.deny[kind] or any(map(tests(target)[1], rules.deny[kind])):
                    continue
                if found := next(filter(tests(source)[1], rules.deny[kind]), None):
                    objection = Objection(layer, found.text, is_deny=True)
                    note = "the move would take it out of what is denied"
                    raise denial(f"{kind}:{self._shown(source)}", [objection], note)

    def secret_moves(self, name: str, real: str) -> None:
        """Check that no layer denies a secret the real path to which its file is being moved."""
        place, _, denies = self._destination_tests(Destination("fs.write", real))
        self._refuse_denied(
            "secret", f"secret:{name}@{place}", lambda e: matches(e.secret, name) and denies(e)
        )

    def may_read(self, real: str) -> bool:
        """Whether a listing may show a real location. If so, it counts as used."""
        try:
            self.real_path("fs.read", real)
        except Denied:
            return False
        return True

    def program(self, program: str) -> str:
        """Check a program, and give its name or, if it is a path, its real location."""
        self._check_text(program, "program")
        found = self._locate(program, True)[1] if "/" in program else program
        if self._watcher:
            self._watcher.uses_program(found)
        self._require("exec", f"exec:{self._shown_program(found)}", *self._program_tests(found))
        return found

    def executable(self, program: str, spellings: Iterable[str]) -> None:
        """Check that a program which has passed is not denied under another name or path."""
        entry = f"exec:{self._shown_program(program)}"
        for spelling in spellings:
            self._refuse_denied("exec", entry, self._program_tests(spelling)[1])

    def connect(self, host: str, port: int, resolve: Callable[[str], Iterable[str]]) -> list[str]:
        """The addresses of `host` that the job may connect to, in order; never none.

        `resolve` is called at most once, with the canonical name, and never for an address or for
        a name that is refused anyway. If it raises OSError or gives nothing, that is `NotFound`.
        """
        name = checked_host(host)
        entry = f"net:{with_port(name, port)}"
        addresses = [name] if is_address(name) else self._look_up(name, port, entry, resolve)
        verdicts = {address: self._judge(name, address, port, entry) for address in addresses}
        usable = [address for address, objections in verdicts.items() if not objections]
        if not usable:
            address, objections = min(verdicts.items(), key=lambda verdict: len(verdict[1]))
            note = ""
            if any(self._must_name(found.layer, address) for found in objections):
                note = f"{address} is a {reach_of(address)} address, which an entry must name"
            raise denial(entry, objections, note)
        if self._watcher:
            self._watcher.uses_host(name, port, usable)
        self._record(entry)
        for address in usable:
            if reach_of(address) == "link-local":  # The name alone would not allow it again.
                self._record(f"net:{with_port(address, port)}")
        return usable

    def secret(self, name: str, to: Destination) -> None:
        """Check the sending of a secret. The destination needs its own check as well."""
        place, allows, denies = self._destination_tests(to)
        entry = f"secret:{name}@{place}"

        def about_it(test: Covers) -> Covers:
            return lambda found: (
                matches(found.secret, name) and (found.destination == "*" or test(found))
            )

        if objections := self._objections("secret", entry, about_it(allows), about_it(denies)):
            is_plain = to.kind == "net.unencrypted" and not objections[0].is_deny
            note = "the connection is not encrypted; use https, or else" if is_plain else ""
            raise denial(entry, objections, note)
        self._record(entry)

    def whole_network_refusal(self) -> Refusal | None:
        """None if every layer allows the whole network and denies no host."""
        objections = self._objections(
            "net", "network", lambda found: not found.host or found.host.is_everything, _always
        )
        return denial("network", objections).refusal if objections else None

    def _objections(self, kind: str, entry: str, allows: Covers, denies: Covers) -> list[Objection]:
        objections = []
        for layer, rules in self._layers:
            for found in rules.deny[kind]:
                if denies(found) and (one := Objection(layer, found.text, True)) not in objections:
                    objections.append(one)
            if not rules.is_open and not any(map(allows, rules.allow[kind])):
                objections.append(Objection(layer, entry))
        return objections

    def _require(self, kind: str, entry: str, allows: Covers, denies: Covers | None = None) -> None:
        if objections := self._objections(kind, entry, allows, denies or allows):
            raise denial(entry, objections)
        self._record(entry)

    def _refuse_denied(self, kind: str, entry: str, denies: Covers) -> None:
        if objections := [o for o in self._objections(kind, entry, _always, denies) if o.is_deny]:
            raise denial(entry, objections)

    def _record(self, entry: str) -> None:
        if entry not in self._used:
            self._used.add(entry)
            self._on_used(entry)

    # Hosts

    def _look_up(
        self, name: str, port: int, entry: str, resolve: Callable[[str], Iterable[str]]
    ) -> list[str]:
        def covers_name(found: Rule) -> bool:
            return not found.host or found.host.covers(name, port)

        def could_allow(found: Rule) -> bool:
            scope = found.host
            by_address = scope is not None and scope.is_address_pattern and scope.covers_port(port)
            return by_address or covers_name(found)

        # A lookup is itself a message to the outside.
        if objections := self._objections("net", entry, could_allow, covers_name):
            raise denial(entry, objections)
        try:
            addresses = [canonical_host(address) for address in resolve(name)]
        except (OSError, NotFound):
            addresses = []
        if not addresses:
            self._record(entry)
            raise NotFound(f"the name {quote(name)} does not resolve")
        return addresses

    def _judge(self, name: str, address: str, port: int, entry: str) -> list[Objection]:
        def covers(found: Rule) -> bool:
            scope = found.host
            return not scope or scope.covers(name, port) or scope.covers(address, port)

        def denies(found: Rule) -> bool:
            really = _UNSPECIFIED.get(address)
            return covers(found) or bool(really and found.host and found.host.covers(really, port))

        objections = self._objections("net", entry, covers, denies)
        for layer, rules in self._layers:
            if rules.is_open or not self._must_name(layer, address):
                continue
            if not any(e.host and e.host.names(address, port) for e in rules.allow["net"]):
                objections = [o for o in objections if o.is_deny or o.layer is not layer]
                objections.append(Objection(layer, f"net:{with_port(address, port)}"))
        order = [layer for layer, _ in self._layers]
        return sorted(objections, key=lambda objection: order.index(objection.layer))

    @staticmethod
    def _must_name(layer: Layer, address: str) -> bool:
        reach = reach_of(address)
        return reach == "link-local" or (reach == "private" and layer.kind == "ceiling")

    # Paths and programs

    @staticmethod
    def _check_text(text: str, what: str) -> None:
        if not text:
            raise BadInput(f"the {what} is empty")
        if "\0" in text:
            raise BadInput(f"the {what} holds a NUL character")
        if len(text) > _PATH_CHARACTERS_MAX:
            raise BadInput(f"the {what} is longer than {_PATH_CHARACTERS_MAX} characters")

    def _locate(self, path: str, follow_last: bool) -> tuple[str, str]:
        """The path made absolute, and where it really leads."""
        self._check_text(path, "path")
        written = normalise(path, self._scratch)
        try:
            return written, resolve(written, follow_last=follow_last)
        except OSError:
            raise BadInput(f"the links in {quote(path)} form a loop") from None

    def _shown(self, real: str) -> str:
        shown = (real[len(self._scratch) + 1 :] or ".") if is_within(real, self._scratch) else real
        return path_as_scope(shown)

    def _shown_program(self, program: str) -> str:
        shown = self._shown(program)
        return f"./{shown.removeprefix('./')}" if is_within(program, self._scratch) else shown

    def path_scopes(self) -> dict[str, PathScope]:
        """Every scope that is a path, by its text, as it stood before the job touched a file.

        So a link that the job itself puts in a scope's way does not move the scope.
        """
        if self._scopes is None:
            self._scopes = {
                found.scope: path_scope(found.scope, self._scratch)
                for _, rules in self._layers
                for entries in (rules.allow, rules.deny)
                for kind in _PATH_KINDS
                for found in entries[kind]
                if found.scope and not found.host
            }
            self._protected = [
                PathScope({path, os.path.realpath(path)}, ("**",))
                for path in map(os.path.abspath, self._protected_as_given)
            ]
        return self._scopes

    def _is_protected(self, real: str, is_replaced: bool) -> bool:
        if is_within(real, self._scratch):
            return False
        self.path_scopes()
        for scope in self._protected:
            if scope.denies(real):
                return True
            if is_replaced and any(is_within(root, real) for root in scope.roots):
                return True
        return real.startswith("/proc/") and re.match(_PROCESS_FILES, real) is not None

    def _path_tests(self, real: str) -> tuple[Covers, Covers]:
        scopes = self.path_scopes()

        def allows(found: Rule) -> bool:
            return found.scope is None or scopes[found.scope].covers(real)

        def denies(found: Rule) -> bool:
            return (
                found.scope is None
                or scopes[found.scope].denies(real)
                or path_scope(found.scope, self._scratch).denies(real)
            )

        return allows, denies

    def _program_tests(self, program: str) -> tuple[Covers, Covers]:
        def named(found: Rule) -> bool:
            return found.scope is None or ("/" not in found.scope and matches(found.scope, program))

        def if_path(test: Covers) -> Covers:
            return lambda found: (found.scope is None or "/" in found.scope) and test(found)

        allows, denies = self._path_tests(program)
        return (if_path(allows), if_path(denies)) if "/" in program else (named, named)

    def _destination_tests(self, to: Destination) -> tuple[str, Covers, Covers]:
        """A destination as an entry writes it, and the tests for entries that name one."""
        if to.kind == "*":
            return "*", _never, _never
        if to.kind in ("net", "net.unencrypted"):

            def at_host(found: Rule) -> bool:
                return found.host is not None and found.host.covers(to.subject, to.port)

            def permits(found: Rule) -> bool:
                return found.destination in (to.kind, "net.unencrypted") and at_host(found)

            return f"{to.kind}:{with_port(to.subject, to.port)}", permits, at_host
        if to.kind == "exec":
            shown, (allows, denies) = (
                self._shown_program(to.subject),
                self._program_tests(to.subject),
            )
        else:
            shown, (allows, denies) = self._shown(to.subject), self._path_tests(to.subject)
        return (
            f"{to.kind}:{shown}",
            lambda found: found.destination == to.kind and allows(found),
            lambda found: found.destination == to.kind and denies(found),
        )


def _always(_: Rule) -> bool:
    return True


def _never(_: Rule) -> bool:
    return False
