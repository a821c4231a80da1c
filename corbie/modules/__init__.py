"""A script's files, and which one a `require` means."""
