"""Statecharts: states, events and timers."""
