"""Flows: stages, and their items."""
