"""Each tenant's policy, for the driver, which asks at every job."""

import time

from corbie.backends.sqlite.store import OWN_TENANT
from corbie.hosting.tenants import Tenant, Tenants
from corbie.jobs.policy import Policy

_FRESH_S = 0.02


class Policies:
    def __init__(self, tenants: Tenants, confinement: list[str]) -> None:
        self._tenants = tenants
        self._confinement = confinement
        self._known: dict[str, tuple[float, Tenant | None, Policy]] = {}
        self._own = Policy(allows_unconfined_programs="landlock" not in confinement)

    def of(self, id: str) -> Policy:
        """The same object for as long as the tenant stays the same."""
        if id == OWN_TENANT:
            return self._own
        known = self._known.get(id)
        if known and time.monotonic() < known[0]:
            return known[2]
        return self.learn(id, self._tenants.with_id(id))

    def learn(self, id: str, tenant: Tenant | None) -> Policy:
        """Take note of a tenant that has just been read. One that is gone may do nothing."""
        known = self._known.get(id)
        if known and known[1] is tenant:
            policy = known[2]
        else:
            policy = (tenant or Tenant(id, id, allow=[])).policy(self._confinement)
        self._known[id] = time.monotonic() + _FRESH_S, tenant, policy
        return policy
