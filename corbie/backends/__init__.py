"""Where runs are kept and driven: in SQLite, or on a Temporal cluster."""
