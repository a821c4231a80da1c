"""Corbie runs JavaScript that nobody has to trust."""
