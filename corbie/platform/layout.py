"""Where Linux keeps its programs, its settings and its information about processes."""

import os
import re

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/nix/store")
SYSTEM_SECRETS = ("/etc/*shadow*", "/etc/ssh/*_key", "/etc/ssl/private/**", "/etc/sudoers*/**")
SYSTEM_FACTS = (
    *("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg", "/proc/filesystems"),
    *("/sys/devices/system/cpu", "/etc/resolv.conf", "/dev/random", "/dev/urandom"),
)
SINKS = ("/dev/null", "/dev/zero", "/dev/full")
KERNEL_TREES = ("/dev/*", "/proc/**", "/sys/**")  # A way round every other rule.
PROCESSES = "/proc"
NETWORK_FILES = (
    *("/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust", "/usr/share/ca-certificates"),
    *("/etc/ssl/cert.pem", "/etc/hosts", "/etc/nsswitch.conf", "/etc/host.conf", "/etc/gai.conf"),
)
LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/local/lib", "/nix/store", "/etc/ld.so.cache")
_PRIVATE_PROCESS_FILES = r"/proc/(?:kcore$|[0-9]+/(?!(?:stat|statm|status|limits|comm|cgroup)$))"


def own_process_directory() -> str:
    return f"{PROCESSES}/{os.getpid()}"


def exposes_a_process(real: str) -> bool:
    """Whether a path would give away a process's memory or files. A few counters do not."""
    return real.startswith("/proc/") and re.match(_PRIVATE_PROCESS_FILES, real) is not None
