"""Worker processes, and what they do: run a job or compute a value."""
