# Choices by integer comparison. `thresholds` of _model.py turns probabilities into the levels to compare with.

from operant.engine.random cimport word

cdef enum:
    MAX_TILE = 512  # the most worlds that a hook is given at once


cdef inline long long to_level(word bits) noexcept nogil:
    """The top 53 bits of a draw. They are signed, since AVX2 compares no unsigned numbers."""
    return <long long>(bits >> 11)
