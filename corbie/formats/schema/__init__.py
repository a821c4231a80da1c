"""Checking a value against a short shape or a JSON Schema."""
