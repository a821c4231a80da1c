"""Opens all that a server works with, and is the one place that chooses its backend."""

from contextlib import ExitStack, closing, suppress
from pathlib import Path

from corbie.backends.sqlite.driver import Driver
from corbie.backends.sqlite.runs import LocalRuns
from corbie.backends.sqlite.store import Store
from corbie.backends.storage import OWN_TENANT, Storage
from corbie.client.api import own_paths
from corbie.core.errors import needing_extra
from corbie.hosting.leases import LeasedCache
from corbie.hosting.machines import Machines
from corbie.hosting.schedules import Schedules
from corbie.hosting.tenants import CLUSTER_FILE, Tenant, Tenants
from corbie.jobs.parent.forker import Forker
from corbie.jobs.policy import Policy


class Hosting:
    """Tenants, machines and schedules are always in the store in `directory`, and uploads are
    always checked on this computer. With `temporal`, the runs are on that cluster."""

    def __init__(
        self,
        directory: Path,
        forker: Forker,
        confinement: list[str],
        temporal: str | None,
        blobs: str | None,
    ) -> None:
        self._confinement = confinement
        with ExitStack() as stack:
            store = stack.enter_context(closing(Store(directory, parallel_reads=True)))
            self.tenants = Tenants(store)
            self.machines = Machines(store)
            self.schedules = Schedules(store)
            self.tenant_by_token = LeasedCache(self.tenants.with_token)
            policy_of = LeasedCache(self._read_policy).get
            driver = Driver(
                store, forker, policy_of=policy_of, protected=own_paths(), adopts=not temporal
            )
            stack.callback(driver.close)
            self.compute = driver.compute
            self._local = LocalRuns(store, driver)
            self.storage: Storage = self._local
            if temporal:
                with needing_extra("temporal"):
                    from corbie.backends.temporal.runs import TemporalRuns

                self.storage = stack.enter_context(
                    TemporalRuns(temporal, store=store.directory, blobs=blobs, policy_of=policy_of)
                )
                with suppress(OSError):  # It only serves a notice of `corbie tenant rm`.
                    (store.directory / CLUSTER_FILE).touch()
            self.close = stack.pop_all().close

    def clear_removed(self, tenants: set[str]) -> list[str]:
        """Remove what is left of these tenants, in either backend; give those that had any."""
        storages = dict.fromkeys((self.storage, self._local))
        return [id for storage in storages for id in storage.remove_tenants(tenants)]

    def _read_policy(self, id: str) -> Policy:
        """A tenant that has been removed may do nothing."""
        if id == OWN_TENANT:
            return Policy(allows_unconfined_programs="landlock" not in self._confinement)
        return (self.tenants.with_id(id) or Tenant(id, id, allow=[])).policy(self._confinement)
