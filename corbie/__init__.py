"""Corbie runs JavaScript that nobody has to trust. `corbie manual python` shows this API in use.

Names are imported when first used, because every worker and every command imports this package.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from corbie.backends.runs import Runs
    from corbie.client.api import (
        default_store,
        load,
        open_server,
        open_store,
        open_temporal,
        open_temporary,
        test,
        testing,
    )
    from corbie.client.http.forms import Registered, Schedule
    from corbie.client.http.runs import RemoteMachines, RemoteRuns, RemoteSchedules
    from corbie.core.errors import (
        CorbieError,
        InvalidDefinition,
        Problem,
        QuotaExceeded,
        StoreError,
        UnknownName,
        UsageError,
    )
    from corbie.core.values import Blob
    from corbie.definitions.model import Definition
    from corbie.engine.model import (
        Collected,
        Entry,
        Handled,
        Run,
        RunStatus,
        Source,
        StartRequest,
        Ticket,
    )
    from corbie.engine.starting import FileFlags, Options, checked_secrets
    from corbie.jobs.model import Cost
    from corbie.machines import entries
    from corbie.machines.view import Edge, Node, NodeProgress
    from corbie.modules.script import is_script

__all__ = [  # noqa: RUF022 - grouped by topic.
    "load", "test", "testing", "open_server", "open_store", "open_temporal", "open_temporary",
    "default_store", "is_script", "checked_secrets",
    "Runs", "RemoteRuns", "RemoteMachines", "RemoteSchedules", "Registered", "Schedule",
    "Definition", "Options", "FileFlags", "StartRequest", "Source", "Blob",
    "Run", "RunStatus", "Cost", "Handled", "Ticket", "Collected",
    "Entry", "entries", "Node", "NodeProgress", "Edge",
    "CorbieError", "InvalidDefinition", "Problem", "QuotaExceeded", "StoreError", "UnknownName",
    "UsageError",
]  # fmt: skip

# A name is taken from the first of these that has it. Only the last imports an HTTP client.
_MODULES = (
    *("core.errors", "core.values", "engine.model", "machines", "engine.starting"),
    *("machines.view", "client.api", "client.http.runs"),
)

if not TYPE_CHECKING:

    def __getattr__(name):
        from importlib import import_module

        for module in _MODULES if name in __all__ else ():
            if module == "engine.model":  # From here on, imports need Linux.
                import_module("corbie.platform.system").require_linux()
            if found := getattr(import_module(f"corbie.{module}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'corbie' has no attribute {name!r}")
