"""Plays a kernel in child processes, and reports where it breaks the contract."""
