"""YAML to a checked, typed definition."""
