"""Which secrets a job might meet because another job of its run sent them somewhere."""

from corbie.core.encoding import blobs_packed, pack
from corbie.core.values import Value
from corbie.definitions.model import Definition, jobs_of
from corbie.permissions.layers import Layer, reaches_outside

_CACHED_MAX = 64

# By `id`. Each definition is held here so that its id cannot be reused.
_names: dict[int, tuple[Definition, list[str]]] = {}


def secrets_to_mask(definition: Definition, layers: list[Layer], input: Value = None) -> list[str]:
    """The names of those whose values the worker of a job with these `layers` needs.

    A program or an archive can carry a secret from any kind of place to any other. So a job needs
    all that the run's jobs can be given, unless it reaches no such place and is given no blob.
    """
    if (cached := _names.get(id(definition))) is None:
        if len(_names) >= _CACHED_MAX:
            _names.clear()
        cached = _names[id(definition)] = definition, _named_in(definition)
    names = cached[1]
    return names if names and (reaches_outside(layers) or any(blobs_packed(pack(input)))) else []


def _named_in(definition: Definition) -> list[str]:
    """Only a script's own list delivers a secret, and an expression cannot stand for its name."""
    starts = (
        entry if isinstance(entry, str) else entry.pieces[0]
        for machine in definition.machines.values()
        for _, job in jobs_of(machine)
        if job.machine is None
        for entry in job.allow or ()
    )
    names = {
        start.removeprefix("secret:").partition("@")[0]
        for start in starts
        if isinstance(start, str) and start.startswith("secret:")
    }
    return sorted(name for name in names if "*" not in name)
