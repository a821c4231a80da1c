"""Checks each thing that a running job's plugins want to use, and reports what was used.

Each public method puts its argument in canonical form (a real path, an address) and asks `decide`.
The caller must act on what the method returns, not on what the script wrote.
"""

import os
from collections.abc import Callable, Iterable
from typing import Literal, Protocol

from corbie.core.errors import BadInput, Denied, NotFound, Refusal
from corbie.core.jsontext import quote
from corbie.permissions.decision import Access, decide, denial, denies_of, name_request
from corbie.permissions.hosts import canonical_host, is_address, reach_of, with_port
from corbie.permissions.layers import Layer, rules_of
from corbie.permissions.paths import TREE, PathScope, PathScopes, path_scope
from corbie.permissions.requests import (
    Destination,
    checked_host,
    file_request,
    host_request,
    lookup_request,
    must_name,
    secret_request,
)
from corbie.permissions.rules import PATH_KINDS, Rule
from corbie.platform.layout import exposes_a_process
from corbie.platform.realpaths import is_within, normalise, resolve

PathKind = Literal["fs.read", "fs.write"]

_PATH_CHARACTERS_MAX = 4096  # The kernel's own limit.
_WHOLE_NETWORK = Access(
    "net", "network", lambda rule: not rule.host or rule.host.is_everything, lambda _: True
)


class Watcher(Protocol):
    """Is told of each file, host and program that a call is about to use."""

    def uses_path(self, real: str, written: str, *, is_write: bool) -> None: ...

    def uses_host(self, name: str, port: int, addresses: list[str]) -> None: ...

    def uses_program(self, program: str) -> None: ...


class Guard:
    """One job's permissions. A refusal raises `Denied`; `on_used` gets each allowed use once."""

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
        self._layers = list(map(rules_of, layers))
        self._scratch = scratch
        self._protected_as_given = protected
        self._on_used = on_used
        self._used: set[str] = set()
        self._protected = PathScope(set(), TREE)
        self._scopes: PathScopes | None = None

    def variable(self, name: str) -> None:
        """Check the reading of an environment variable."""
        if f"env:{name}" not in self._used:
            self._require(name_request("env", name))

    def path(self, kind: PathKind, path: str, *, follow_last: bool = True) -> str:
        """Check a path as a script wrote it, and give its real location."""
        written, real = self._locate(path, follow_last)
        if self._watcher:
            self._watcher.uses_path(real, written, is_write=kind == "fs.write")
        if written != real:  # A wildcard in a deny may match the link but not its target.
            link, target = (file_request(kind, p, self.path_scopes()) for p in (written, real))
            self._refuse_denied(link, target.text)
        self.real_path(kind, real, is_replaced=not follow_last)
        return real

    def real_path(self, kind: PathKind, real: str, *, is_replaced: bool = False) -> None:
        """Check a real location. `is_replaced`: it is removed or moved, with all that is below."""
        scopes = self.path_scopes()
        request = file_request(kind, real, scopes)
        if self._is_protected(real, is_replaced):
            fix = "use another path: no entry opens Corbie's store, key, cache or processes"
            raise Denied(Refusal(request.text, "Corbie's protection of its own files", fix))
        if is_replaced:  # Changing a link on the way to a denied path would redirect the deny.

            def goes_through(rule: Rule) -> bool:
                return rule.may_name_path and real in scopes[rule.scope or ""].links

            for denied in (*PATH_KINDS, "secret"):
                self._refuse_denied(Access(denied, request.text, goes_through, goes_through))
        self._require(request)

    def move(self, source: str, target: str) -> None:
        """Check that moving one real path to another takes it out from under no deny."""
        for kind in ("fs.read", "exec"):
            before, after = (file_request(kind, p, self.path_scopes()) for p in (source, target))
            for layer in self._layers:
                if (denies := denies_of([layer], before)) and not denies_of([layer], after):
                    note = "the move would take it out of what is denied"
                    raise denial(before.text, denies[:1], note)

    def secret_moves(self, name: str, real: str) -> None:
        """Check that no layer denies a secret the real path to which its file is being moved."""
        request = secret_request(name, Destination("fs.write", real), self.path_scopes())
        denies = request.is_denied_by
        # A job that is denied `@*` may not use the secret, but may still move its file.
        request.is_denied_by = lambda rule: rule.destination != "*" and denies(rule)
        self._refuse_denied(request)

    def may_read(self, real: str) -> bool:
        """Whether a listing may show a real location. If so, it counts as used."""
        try:
            self.real_path("fs.read", real)
        except Denied:
            return False
        return True

    def program(self, program: str) -> str:
        """Check a program, and give its name or, if it is a path, its real location."""
        _check_text(program, "program")
        found = self._locate(program, True)[1] if "/" in program else program
        if self._watcher:
            self._watcher.uses_program(found)
        self._require(file_request("exec", found, self.path_scopes()))
        return found

    def executable(self, program: str, spellings: Iterable[str]) -> None:
        """Check that a program which was allowed is not denied under another name or path."""
        allowed = file_request("exec", program, self.path_scopes())
        for spelling in spellings:
            self._refuse_denied(file_request("exec", spelling, self.path_scopes()), allowed.text)

    def connect(self, host: str, port: int, resolve: Callable[[str], Iterable[str]]) -> list[str]:
        """The addresses of `host` that the job may connect to, in order; never none.

        `resolve` is called at most once, with the canonical name, and never for an address or for
        a name that is refused anyway. If it raises OSError or gives nothing, that is `NotFound`.
        """
        name = checked_host(host)
        text = f"net:{with_port(name, port)}"
        addresses = [name] if is_address(name) else self._look_up(name, port, resolve)
        verdicts = {at: decide(self._layers, host_request(name, port, at)) for at in addresses}
        usable = [address for address, objections in verdicts.items() if not objections]
        if not usable:
            address, objections = min(verdicts.items(), key=lambda verdict: len(verdict[1]))
            note = ""
            if any(must_name(objection.layer, address) for objection in objections):
                note = f"{address} is a {reach_of(address)} address, which an entry must name"
            raise denial(text, objections, note)
        if self._watcher:
            self._watcher.uses_host(name, port, usable)
        self._record(text)
        for address in usable:
            if reach_of(address) == "link-local":  # The name alone would not allow it again.
                self._record(f"net:{with_port(address, port)}")
        return usable

    def secret(self, name: str, to: Destination) -> None:
        """Check the sending of a secret. The destination needs its own check as well."""
        request = secret_request(name, to, self.path_scopes())
        if objections := decide(self._layers, request):
            is_plain = to.kind == "net.unencrypted" and not objections[0].is_deny
            note = "the connection is not encrypted; use https, or else" if is_plain else ""
            raise denial(request.text, objections, note)
        self._record(request.text)

    def whole_network_refusal(self) -> Refusal | None:
        """None if every layer allows the whole network and denies no host."""
        objections = decide(self._layers, _WHOLE_NETWORK)
        return denial("network", objections).refusal if objections else None

    def path_scopes(self) -> PathScopes:
        """Every path in the job's rules, resolved once, before the job first touches a file.

        So a link that the job itself makes later cannot redirect a rule.
        """
        if self._scopes is None:
            self._scopes = PathScopes(self._scratch)
            for layer in self._layers:
                for rules in (*layer.allow.values(), *layer.deny.values()):
                    for scope in (r.scope for r in rules if r.scope and r.may_name_path):
                        self._scopes[scope] = path_scope(scope, self._scratch)
            for path in map(os.path.abspath, self._protected_as_given):
                self._protected.roots |= {path, os.path.realpath(path)}
        return self._scopes

    def _require(self, request: Access) -> None:
        if objections := decide(self._layers, request):
            raise denial(request.text, objections)
        self._record(request.text)

    def _refuse_denied(self, request: Access, shown_as: str = "") -> None:
        if objections := denies_of(self._layers, request):
            raise denial(shown_as or request.text, objections)

    def _record(self, text: str) -> None:
        if text not in self._used:
            self._used.add(text)
            self._on_used(text)

    def _look_up(self, name: str, port: int, resolve: Callable[[str], Iterable[str]]) -> list[str]:
        request = lookup_request(name, port)
        if objections := decide(self._layers, request):
            raise denial(request.text, objections)
        try:
            addresses = [canonical_host(address) for address in resolve(name)]
        except (OSError, NotFound):
            addresses = []
        if not addresses:
            self._record(request.text)
            raise NotFound(f"the name {quote(name)} does not resolve")
        return addresses

    def _locate(self, path: str, follow_last: bool) -> tuple[str, str]:
        """The path made absolute, and where it really leads."""
        _check_text(path, "path")
        written = normalise(path, self._scratch)
        try:
            return written, resolve(written, follow_last=follow_last)
        except OSError:
            raise BadInput(f"the links in {quote(path)} form a loop") from None

    def _is_protected(self, real: str, is_replaced: bool) -> bool:
        if is_within(real, self._scratch):
            return False
        if self._protected.denies(real):
            return True
        if is_replaced and any(is_within(root, real) for root in self._protected.roots):
            return True
        return exposes_a_process(real)


def _check_text(text: str, what: str) -> None:
    if not text:
        raise BadInput(f"the {what} is empty")
    if "\0" in text:
        raise BadInput(f"the {what} holds a NUL character")
    if len(text) > _PATH_CHARACTERS_MAX:
        raise BadInput(f"the {what} is longer than {_PATH_CHARACTERS_MAX} characters")
