"""The calls of the HTTP API, each declared beside its code."""
