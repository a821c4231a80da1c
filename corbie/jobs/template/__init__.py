"""The process from which workers are forked, and the keeper above it."""
