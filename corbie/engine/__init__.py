"""What both drivers share: the tree of runs, the job tracker, retries and replay."""
