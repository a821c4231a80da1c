"""The driver on a Temporal cluster."""
