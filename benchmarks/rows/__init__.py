"""The rows, one module for each group. `benchmarks.catalogue` lists them."""
