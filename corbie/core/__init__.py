"""Values, errors, limits, units, and the stored encoding with its tags."""
