"""Permission entries, and the decisions that follow from them."""
