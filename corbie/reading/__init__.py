"""The one YAML reader, and checking a value against a shape."""
