"""Retrying a run: what its jobs did, which of them to keep, and finding them again."""
