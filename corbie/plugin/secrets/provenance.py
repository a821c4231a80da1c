"""Tracks where a call's data comes from, so that only data which met a secret is masked.

A call's origin is the files, hosts and programs that the guard let it use, together with the
origins of its arguments. Its result inherits that origin, so a blob that was downloaded is still
known by its host when it is unpacked. Nothing is asked of the run until a secret's value is found
in a result, or data that may hide one is about to leave the job.
"""

import re
from collections.abc import Callable, Iterable, Iterator

import msgspec
from blake3 import blake3

from corbie.core.values import Blob, HostObject, Value
from corbie.permissions.hosts import with_port
from corbie.permissions.reach import Reach
from corbie.permissions.requests import Destination
from corbie.plugin.secrets.exposures import Exposures
from corbie.plugin.secrets.handles import Secret, to_bytes
from corbie.plugin.secrets.masking import in_utf16, overlapping
from corbie.plugin.secrets.places import File, HostPort, Name, Program, Source, status_at

_REMEMBERED_MAX = 1024  # Texts and byte arrays that a script got, whose origins are kept.
_REMEMBERED_CHARACTERS_MIN = 16  # A shorter text may well be the script's own as well.
_ARCHIVE_MARKS = (b"\x1f\x8b\x08", b"PK\x03\x04")  # Of gzip and zip.
_URL_HOST = r"\w://(?:[^/@\s]*@)?(\[[0-9a-f:]+\]|[\w.-]+)(?::([0-9]{1,5}))?"
# The attributes that `begin` sets.
_CALL_STATE = (
    *("_plugin", "_args", "_origin", "_paths", "_hosts"),
    *("_has_inherited", "_names_its_hosts", "_carried", "_sent"),
)


class Origin(msgspec.Struct):
    sources: set[Source] = set()
    secrets: set[str] = set()
    """Those that the data is known to have met."""
    given_blobs: set[str] = set()
    """The hashes of blobs that may have come from another job."""
    is_live: bool = False
    """More may yet be read from the sources, as by an object that holds a connection."""

    def __bool__(self) -> bool:
        return bool(self.sources or self.secrets or self.given_blobs)

    def absorb(self, other: "Origin") -> None:
        self.sources |= other.sources
        self.secrets |= other.secrets
        self.given_blobs |= other.given_blobs


class Provenance:
    """Tracks one job's calls, one at a time. It is the guard's `Watcher`."""

    def __init__(
        self,
        secrets: dict[str, str],
        exposures: Exposures,
        chunks_of: Callable[[Blob], Iterable[bytes]],
    ) -> None:
        self.exposures = exposures
        self._secrets = secrets
        self._chunks_of = chunks_of
        self._blobs: dict[str, Origin] = {}
        self._remembered: dict[str | int, Origin] = {}
        self._addresses: dict[HostPort, set[str]] = {}
        self._kept: dict[str, Origin] = {}  # By plugin: the hosts and secrets it may still hold.
        self.begin("", [])

    # A call

    def begin(self, plugin: str, args: list[Value]) -> None:
        self._plugin = plugin
        self._args = args
        self._origin = Origin()
        self._paths: list[str] = []  # Their status is taken only if it is needed.
        self._hosts: set[HostPort] = set()
        self._has_inherited = False
        self._names_its_hosts = False
        self._carried: set[str] | None = None
        self._sent: dict[HostPort, set[str]] = {}

    def suspend_call(self) -> Callable[[], None]:
        """Other calls are about to run. Gives the function that makes this one current again."""
        state = {name: getattr(self, name) for name in _CALL_STATE}
        return lambda: vars(self).update(state)

    def origin(self) -> Origin:
        """Where the current call's data has come from so far."""
        origin = self._origin
        while self._paths:
            real = self._paths.pop()
            origin.sources.add(File(real, status_at(real)))
        if not self._has_inherited:
            self._has_inherited = True
            for part in _parts(self._args):
                if inherited := self._origin_of(part):
                    origin.absorb(inherited)
                    origin.is_live |= isinstance(part, HostObject) and inherited.is_live
        if not self._names_its_hosts and (kept := self._kept.get(self._plugin)):
            origin.absorb(kept)
            origin.is_live = True
        return origin

    def has_met(self, secret: str) -> bool:
        """Whether the current call's data may have got the secret's value from the secret."""
        origin = self.origin()
        if origin.is_live:
            self.exposures.expire()
            self.exposures.review_programs()
        if not self._met(origin, secret):
            return False
        if len(self._hosts) > 1:  # A redirect may have carried it from one host to the next.
            for host in self._hosts:
                self._send_to_host(secret, host)
        return True

    def remember(self, part: Value) -> None:
        """Note that text, bytes, a blob or an object is a result of the current call."""
        origin = self.origin()
        if origin.is_live:
            self.exposures.expire()
        if isinstance(part, HostObject):
            vars(part)["_origin"] = origin
        elif isinstance(part, Blob):
            if earlier := self._blobs.get(part.hash):
                origin.absorb(earlier)
            self._blobs[part.hash] = origin
        elif key := _key_of(part):
            self._remembered.pop(key, None)
            self._remembered[key] = origin
            if len(self._remembered) > _REMEMBERED_MAX:
                del self._remembered[next(iter(self._remembered))]

    def own_text(self) -> str:
        """The paths, URLs and names that the script itself wrote in the current call."""
        first = self._args[0] if self._args else None
        last = self._args[-1] if self._args else None
        given = (first, *(last.values() if type(last) is dict else ()))
        return "\0".join(
            g.lead if isinstance(g, Secret) else g for g in given if isinstance(g, str | Secret)
        )

    def reads_only_names(self, directory: str, relative: str) -> None:
        """From here the call's data is only the names in a path below `directory`, not contents."""
        self._paths.clear()
        self._origin = Origin(is_live=True)
        for name in filter(None, relative.split("/")):
            directory = f"{directory.rstrip('/')}/{name}"
            self._origin.sources.add(Name(directory, status_at(directory)))

    def reads_from(self, place: Destination) -> None:
        self._names_its_hosts = True
        if place.kind in ("net", "net.unencrypted"):
            self.uses_host(place.subject, place.port, [])
        elif place.kind == "exec":
            self.uses_program(place.subject)
        elif place.kind == "fs.write":
            self.uses_path(place.subject, place.subject, is_write=False)

    def meets(self, secrets: Iterable[str]) -> None:
        """The current call has these secrets."""
        self._origin.secrets.update(secrets)

    # What the guard lets through

    def uses_path(self, real: str, written: str, *, is_write: bool) -> None:
        self._paths.append(real)
        self._origin.is_live = True
        if written != real:  # A program that made the link may have put a secret in its target.
            self._origin.sources.add(Name(written, status_at(written)))
        for secret in self.carried() if is_write else ():
            self.exposures.add(secret, f"fs.write:{real}")

    def uses_host(self, name: str, port: int, addresses: list[str]) -> None:
        host = HostPort(name, port)
        self._addresses.setdefault(host, {name}).update(addresses)
        spellings = {HostPort(spelling, port) for spelling in self._addresses[host]}
        self._hosts.add(host)
        self._origin.sources |= spellings
        self._origin.is_live = True
        self._kept.setdefault(self._plugin, Origin()).sources |= spellings
        for secret in self._sent.get(host, set()) | self.carried():
            self._send_to_host(secret, host)

    def uses_program(self, program: str) -> None:
        self._origin.sources.add(Program(program))
        self._origin.is_live = True

    # Secrets on their way out

    def send(self, secret: str, to: Destination) -> None:
        """Record, before it happens, that the current call sends a secret to a place."""
        self.meets([secret])
        if to.kind in ("net", "net.unencrypted"):
            host = HostPort(to.subject, to.port)
            self._sent.setdefault(host, set()).add(secret)
            self.uses_host(to.subject, to.port, [])
        elif to.kind == "*":
            self._kept.setdefault(self._plugin, Origin()).secrets.add(secret)
            self.exposures.add(secret, "*")
        else:
            self.exposures.add(secret, f"{to.kind}:{to.subject}")

    def carried(self) -> set[str]:
        """The secrets that may be hidden in the bytes and blobs that the call was given."""
        if self._carried is None:
            opaque = (part for part in _parts(self._args) if isinstance(part, bytes | Blob))
            self._carried = {secret for part in opaque for secret in self._hidden_in(part)}
        return self._carried

    def leaves_job(self, blob: Blob) -> None:
        """Record what a blob may hide, before another job can be given it."""
        if blob.hash in self._blobs or blob.hash in self._remembered:
            for secret in self._hidden_in(blob):
                self.exposures.add_blob(secret, blob.hash)

    def _send_to_host(self, secret: str, host: HostPort) -> None:
        for spelling in self._addresses[host]:
            self.exposures.add(secret, f"net:{with_port(spelling, host.port)}")

    # Programs

    def starts_program(self, executable: str, reach: Reach, words: Iterable[str]) -> None:
        """The current call is about to run a program, whose arguments and variables are `words`."""
        for secret in self._origin.secrets | self.carried():
            self.send(secret, Destination("exec", executable))
        self.uses_program(executable)
        sources: set[Source] = {each for each in self._origin.sources if type(each) is Program}
        secrets = self.exposures.start_program(reach, sources | {reach}, self._origin.secrets)
        if reach.has_network:
            for host, port in re.findall(_URL_HOST, " ".join(words).lower()):
                for secret in secrets:
                    self.exposures.add(secret, f"net:{host}:{port or 443}")

    def program_ended(self, *, has_left_processes: bool) -> None:
        self.meets(self.exposures.review_programs())
        if not has_left_processes:
            self.exposures.end_programs()

    # Origins

    def _met(self, origin: Origin, secret: str) -> bool:
        return (
            secret in origin.secrets
            or any(secret in self.exposures.secrets_in_blob(hash) for hash in origin.given_blobs)
            or self.exposures.reached(secret, origin.sources)
        )

    def _origin_of(self, part: Value) -> Origin | None:
        if isinstance(part, HostObject):
            return vars(part).get("_origin")
        if not isinstance(part, Blob):
            return self._remembered.get(_key_of(part)) if self._remembered else None
        known = self._blobs.get(part.hash) or self._remembered.get(part.hash)
        return known or Origin(given_blobs={part.hash})

    def _hidden_in(self, part: bytes | Blob) -> set[str]:
        """The secrets that masking cannot see in `part`: short ones, and any in an archive."""
        if not (origin := self._origin_of(part)):
            return set()
        marks = {
            name: (to_bytes(value), in_utf16(value), *_ARCHIVE_MARKS)
            for name, value in self._secrets.items()
        }
        chunks = self._chunks_of(part) if isinstance(part, Blob) else (part,)
        wanted = {mark for each in marks.values() for mark in each}
        found: set[bytes] = set()
        for data in overlapping(chunks, max(map(len, wanted))):
            found.update(mark for mark in wanted - found if mark in data)
        return {name for name in marks if found & {*marks[name]} and self._met(origin, name)}


def _parts(args: list[Value]) -> Iterator[Value]:
    """The texts, bytes, blobs and objects in a call's arguments."""
    pending = list(args)
    while pending:
        part = pending.pop()
        if isinstance(part, list | tuple):
            pending += part
        elif isinstance(part, dict):
            pending += part.values()
        elif isinstance(part, str | bytes | Blob | HostObject):
            yield part


def _key_of(part: str | bytes | bytearray) -> str | int:
    """What a text or bytes are recognised by when a script passes them on, or 0."""
    if isinstance(part, str):
        return hash(part) if len(part) >= _REMEMBERED_CHARACTERS_MIN else 0
    return blake3(part).hexdigest()  # As for a blob, which the bytes may become.
