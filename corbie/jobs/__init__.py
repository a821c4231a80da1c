"""Jobs in three processes: the `parent`, a `template`, and untrusted `worker`s."""
