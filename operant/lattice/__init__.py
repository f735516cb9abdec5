"""Worlds of fields on a lattice."""

__all__: list[str] = []
