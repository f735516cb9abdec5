"""The public classes and functions that put a scenario's data and its kernels together."""
