"""Scoring a policy over seeded episodes."""

__all__: list[str] = []
