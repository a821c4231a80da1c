"""The driver's side: pools of workers, and checking all that they send."""
