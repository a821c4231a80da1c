"""Corbie runs JavaScript that nobody has to trust. `corbie manual python` shows this API in use.

Names are imported when first used, because every worker and every command imports this package.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from corbie.backends.runs import Runs
    from corbie.client.api import load, open_server, open_store, open_temporal, open_temporary, test
    from corbie.core.errors import (
        CorbieError,
        InvalidDefinition,
        Problem,
        StoreError,
        UnknownName,
        UsageError,
    )
    from corbie.core.values import Blob
    from corbie.definitions.model import Definition
    from corbie.engine.model import Entry, Run, Ticket

__all__ = [
    "Blob",
    "CorbieError",
    "Definition",
    "Entry",
    "InvalidDefinition",
    "Problem",
    "Run",
    "Runs",
    "StoreError",
    "Ticket",
    "UnknownName",
    "UsageError",
    "load",
    "open_server",
    "open_store",
    "open_temporal",
    "open_temporary",
    "test",
]

_HOMES = ("core.errors", "core.values", "definitions.model", "engine.model", "client.api")

if not TYPE_CHECKING:

    def __getattr__(name):
        from importlib import import_module

        for home in _HOMES if name in __all__ else ():
            if home == "definitions.model":  # From here on, imports need Linux.
                import_module("corbie.platform.system").require_linux()
            if found := getattr(import_module(f"corbie.{home}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'corbie' has no attribute {name!r}")
