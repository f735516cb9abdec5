"""Scenarios, states and results as plain data. Nothing here builds or holds an engine."""
