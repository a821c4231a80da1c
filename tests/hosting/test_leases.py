from contextlib import closing

from corbie.backends.sqlite.store import Store
from corbie.hosting.leases import LeasedCache
from corbie.hosting.tenants import Tenants


def test_no_cache_outlives_the_command_that_changes_a_tenant(tmp_path):
    with closing(Store(tmp_path)) as store:
        tenants = Tenants(store)
        tenants.add("acme", lambda tenant: tenant)
        (id, first), (_, second) = (tenants.add_token("acme") for _ in range(2))
        cache = LeasedCache(tenants.with_token)
        assert cache.peek(first) is None
        assert cache.get(first).quotas.jobs == 4
        tenants.change("acme", lambda tenant: tenant.changed((), (), (), {"jobs": "1"}))
        assert cache.get(first).quotas.jobs == 1
        tenants.revoke("acme", id)
        assert (cache.get(first), cache.get(second).name) == (None, "acme")
        tenants.remove("acme")
        assert cache.get(second) is None
