"""The one YAML reader."""
