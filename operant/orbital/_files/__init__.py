"""Configs as JSON, and runs as HDF5."""
