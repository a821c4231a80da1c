"""The pure `step` of each type of machine."""
