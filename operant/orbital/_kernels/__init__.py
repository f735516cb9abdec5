"""Builds a kernel from a scenario's data, and calls the user's Python functions around it."""
