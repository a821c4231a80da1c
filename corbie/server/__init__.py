"""The hosting server: tenants, and their runs over HTTP."""
