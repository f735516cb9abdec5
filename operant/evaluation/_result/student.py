"""Student's t distribution, so that SciPy is not a dependency."""

from __future__ import annotations

import math

_MAX_TERMS = 10_000
_TINY = 1e-300


def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function, by Lentz's method."""
    value, numerators, denominators = 1.0, 1.0, 0.0
    for term in range(1, _MAX_TERMS):
        m = term // 2
        factor = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        step = factor * x / ((a + term - 1) * (a + term))
        denominators = 1 / (1 + step * denominators or _TINY)
        numerators = 1 + step / numerators or _TINY
        value *= numerators * denominators
        if term % 2 and abs(numerators * denominators - 1) < 1e-15:
            break
    return 1 / value


def _both_tails(t: float, freedom: int) -> float:
    """The probability of a value beyond -t or t."""
    a, b, ratio = freedom / 2, 0.5, t * t / freedom
    x, rest = 1 / (1 + ratio), ratio / (1 + ratio)
    scale = math.exp(math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) - a * math.log1p(ratio)) * math.sqrt(rest)
    if x < (a + 1) / (a + b + 2):
        return scale * _beta_fraction(a, b, x) / a
    return 1 - scale * _beta_fraction(b, a, rest) / b


def critical_value(confidence: float, freedom: int) -> float:
    """The t within which this share of the distribution lies."""
    low, high = 0.0, 1.0
    while _both_tails(high, freedom) > 1 - confidence:
        low, high = high, 2 * high
    for _ in range(52):
        middle = (low + high) / 2
        if _both_tails(middle, freedom) > 1 - confidence:
            low = middle
        else:
            high = middle
    return high
