"""What Corbie needs of the computer."""

import sys

from corbie.core.errors import CorbieError
from corbie.core.limits import GIB, KIB
from corbie.core.units import format_size
from corbie.platform.startup import address_space_limit

# wasmtime reserves a little over 4 GiB of addresses for each of the engine's four instances.
_ADDRESS_SPACE_BYTES_MIN = 17 * GIB


def require_linux() -> None:
    if sys.platform != "linux":
        name = {"darwin": "macOS", "win32": "Windows"}.get(sys.platform, sys.platform)
        raise CorbieError(
            f"Corbie runs only on Linux, and this is {name}; use a Linux container or virtual"
            " machine"
        )


def require_address_space() -> None:
    """Raises if a process started from this one could not load the sandbox."""
    if (limit := address_space_limit()) is not None and limit < _ADDRESS_SPACE_BYTES_MIN:
        raise CorbieError(
            f"the address space is limited to {format_size(limit)} (ulimit -v {limit // KIB}), but"
            f" the sandbox reserves {format_size(_ADDRESS_SPACE_BYTES_MIN)} of addresses, without"
            " using that memory; lift the limit with `ulimit -v unlimited`"
        )
