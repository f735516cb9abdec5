"""What policies and training raise, beyond the engine's errors."""

from __future__ import annotations

from operant.engine import BatchError


class NotFiniteError(BatchError, FloatingPointError, ValueError):
    """A reward, an observation or a weight is infinite or NaN. It is both a FloatingPointError and a ValueError."""
