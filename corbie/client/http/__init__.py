"""The client of a hosting server."""
