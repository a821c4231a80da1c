"""Has the kernel confine a worker, in case a script ever escapes from wasm."""

import os
import resource
import sys
import zoneinfo
from contextlib import closing

import corbie_plugins

import corbie
from corbie.core.limits import GUEST_MEMORY_BYTES_MAX, MIB
from corbie.jobs.policy import Policy
from corbie.permissions.layers import Layer, rules_of
from corbie.permissions.reach import reachable_paths
from corbie.permissions.rules import Rule
from corbie.platform import landlock, layout, resources, seccomp

_DESCRIPTORS_MAX = 512
_OWN_MEMORY_BYTES = 512 * MIB  # Python, its libraries, and a plugin's temporary copies.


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
        rules = [*_own_files(), *map(_as_tree, (*allowed["fs.read"], *allowed["fs.write"]))]
        reach = Layer(kind="ceiling", name="", allow=rules)
        grants = reachable_paths([reach], scratch, protected, system=bool(allowed["exec"]))
        grants += [(directory, landlock.READ | landlock.WRITE)]
        grants += [(layout.own_process_directory(), landlock.READ)]
        with closing(landlock.Ruleset()) as ruleset:
            for path, rights in grants:
                ruleset.allow(path, rights)
            ruleset.enforce()
    if "seccomp" in policy.confinement:
        calls = seccomp.Filter(has_network=bool(allowed["net"]), can_start=bool(allowed["exec"]))
        calls.drop_capabilities(keep_file_access=False)
        calls.enforce()


def _as_tree(rule: Rule) -> str:
    """Landlock grants only whole trees, and a file is written by way of a draft beside it."""
    if rule.scope is None:
        return "disk"
    lead, wildcard, _ = rule.scope.partition("*")
    if wildcard or rule.kinds == ("fs.write",):
        lead = os.path.dirname(lead)
    return f"{rule.kinds[0]}:{os.path.join(lead, '**')}"


def _own_files() -> list[str]:
    """Python, and the files that TLS, time zones and name lookups read."""
    paths = (
        *sys.path,
        *corbie.__path__,
        *corbie_plugins.__path__,
        *(f"{sys.base_prefix}/lib", *layout.LIBRARIES, *layout.NETWORK_FILES, *zoneinfo.TZPATH),
        *(os.environ[name] for name in ("SSL_CERT_FILE", "SSL_CERT_DIR") if name in os.environ),
    )
    return [f"fs.read:{path}/**" for path in paths]


def _set_limits(policy: Policy) -> None:
    memory_bytes = 2 * (policy.memory_max or GUEST_MEMORY_BYTES_MAX) + _OWN_MEMORY_BYTES
    resources.lower_limit(resources.DATA, memory_bytes)
    resources.lower_limit(resource.RLIMIT_CORE, 0)
    resources.lower_limit(resource.RLIMIT_NOFILE, _DESCRIPTORS_MAX)
    if policy.scratch_bytes_max is not None:
        resources.lower_limit(resource.RLIMIT_FSIZE, policy.scratch_bytes_max)
    resources.lower_priority()  # The server comes before any job.
