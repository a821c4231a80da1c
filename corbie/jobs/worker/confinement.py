"""The second wall: what the kernel keeps from a worker, should a script ever escape from wasm."""

import os
import resource
import sys
import zoneinfo
from contextlib import closing, suppress
from functools import cache

import corbie_plugins

import corbie
from corbie.core.limits import GUEST_MEMORY_BYTES_MAX, MIB
from corbie.jobs.policy import Policy
from corbie.permissions.layers import Layer, rules_of
from corbie.permissions.reach import reachable_paths
from corbie.permissions.rules import Rule
from corbie.platform import landlock, seccomp

_NICENESS = 19  # Whoever serves requests comes before any job.
_OOM_SCORE = "1000"  # When memory runs out, the kernel ends a worker and not the server.
_DESCRIPTORS_MAX = 512
_OWN_MEMORY_BYTES = 512 * MIB  # Python, its libraries, and a plugin's passing copies.
_NETWORK_FILES = (
    *("/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust", "/usr/share/ca-certificates"),
    *("/etc/ssl/cert.pem", "/etc/hosts", "/etc/nsswitch.conf", "/etc/host.conf", "/etc/gai.conf"),
)
_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/local/lib", "/nix/store", "/etc/ld.so.cache")


@cache
def lower_priority() -> None:
    """In the template. Where Linux shares processors by session, `nice` counts only within one."""
    with suppress(OSError), open("/proc/self/autogroup", "w") as session:
        session.write(str(_NICENESS))


def confine(policy: Policy, directory: str, scratch: str, protected: list[str]) -> None:
    """Confine this process, for good, to `directory` and what the ceiling allows."""
    assert policy.ceiling
    allowed = rules_of(policy.ceiling).allow
    with open(os.devnull, "wb") as nothing:
        os.dup2(nothing.fileno(), 2)  # It was the server's log, or its operator's terminal.
    if "limits" in policy.confinement:
        _set_limits(policy)
    if "landlock" in policy.confinement:
        # A program is confined further, so the worker must itself reach all that a program needs.
        entries = [*_own_files(), *map(_as_tree, (*allowed["fs.read"], *allowed["fs.write"]))]
        reach = Layer(kind="ceiling", name="", allow=entries)
        grants = reachable_paths([reach], scratch, protected, system=bool(allowed["exec"]))
        grants += [(directory, landlock.READ | landlock.WRITE)]
        grants += [(f"/proc/{os.getpid()}", landlock.READ)]
        with closing(landlock.Ruleset()) as ruleset:
            for path, rights in grants:
                ruleset.allow(path, rights)
            ruleset.enforce()
    if "seccomp" in policy.confinement:
        calls = seccomp.Filter(has_network=bool(allowed["net"]), can_start=bool(allowed["exec"]))
        calls.drop_capabilities(keep_file_access=False)
        calls.enforce()


def _as_tree(entry: Rule) -> str:
    """Landlock grants only whole trees, and a file is written by way of a draft beside it."""
    if entry.scope is None:
        return "disk"
    lead, wildcard, _ = entry.scope.partition("*")
    if wildcard or entry.kinds == ("fs.write",):
        lead = os.path.dirname(lead)
    return f"{entry.kinds[0]}:{os.path.join(lead, '**')}"


def _own_files() -> list[str]:
    """Python, and the files that TLS, time zones and name lookups read."""
    paths = (
        *sys.path,
        *corbie.__path__,
        *corbie_plugins.__path__,
        *(f"{sys.base_prefix}/lib", *_LIBRARIES, *_NETWORK_FILES, *zoneinfo.TZPATH),
        *(os.environ[name] for name in ("SSL_CERT_FILE", "SSL_CERT_DIR") if name in os.environ),
    )
    return [f"fs.read:{path}/**" for path in paths]


def _set_limits(policy: Policy) -> None:
    memory_bytes = 2 * (policy.memory_max or GUEST_MEMORY_BYTES_MAX) + _OWN_MEMORY_BYTES
    limits = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_NOFILE: _DESCRIPTORS_MAX,
        resource.RLIMIT_DATA: memory_bytes,
    }
    if policy.scratch_bytes_max is not None:
        limits[resource.RLIMIT_FSIZE] = policy.scratch_bytes_max
    for kind, most in limits.items():
        hard = resource.getrlimit(kind)[1]
        most = most if hard == resource.RLIM_INFINITY else min(most, hard)
        resource.setrlimit(kind, (most, most))
    os.nice(_NICENESS)
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write(_OOM_SCORE)
