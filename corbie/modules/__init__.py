"""A script's files: which one a `require` means, and the graph that they form."""
