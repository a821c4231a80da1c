"""Checked connections, for plugins. `api` leaves them out, since TLS is slow to import."""

from corbie.plugin.net.connections import Deadline, Endpoint, tls_context, waiting_on

__all__ = ["Deadline", "Endpoint", "tls_context", "waiting_on"]
