"""Agents: a model's turns and its tool calls."""
