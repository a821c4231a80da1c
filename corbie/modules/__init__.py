"""A script's files: erasing types, resolving `import` and `require`, and the graph."""
