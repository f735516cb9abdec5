"""Two-sided spacecraft games."""

__all__: list[str] = []
