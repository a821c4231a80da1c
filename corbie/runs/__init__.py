"""Drivers: they carry out the commands of `step`, and keep runs."""
