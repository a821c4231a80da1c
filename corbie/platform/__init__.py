"""Every call that is particular to Linux: processes, real paths and confinement."""
