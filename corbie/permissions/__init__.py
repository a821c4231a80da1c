"""Reads permission entries, and decides each use of a file, host, program, variable or secret."""
