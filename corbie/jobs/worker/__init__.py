"""A worker process. It runs untrusted code, and never opens the store."""
