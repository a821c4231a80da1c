"""YAML, and the shapes and schemas that values are checked against."""
