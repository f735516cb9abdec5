"""The least and the greatest value that an expression may have."""

from __future__ import annotations

from collections.abc import Callable
from math import frexp, inf
from typing import NamedTuple

from operant.kit._compiling.passes.nodes import CType


class Interval(NamedTuple):
    low: float
    high: float

    @property
    def is_empty(self) -> bool:
        return self.low > self.high

    @property
    def is_power_of_two(self) -> bool:
        """Whether it holds one value, and that or its opposite is a power of two."""
        return self.low == self.high and abs(frexp(self.low)[0]) == 0.5

    def join(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def meet(self, other: Interval) -> Interval:
        both = Interval(max(self.low, other.low), min(self.high, other.high))
        return EMPTY if both.is_empty else both

    def widen(self, other: Interval) -> Interval:
        """A join that can grow only a few times."""
        if self.is_empty:
            return other
        low = self.low if other.low >= self.low else 0 if other.low >= 0 else -inf
        return Interval(low, self.high if other.high <= self.high else inf)


ANY, NATURAL, FLAG = Interval(-inf, inf), Interval(0, inf), Interval(0, 1)
EMPTY = Interval(inf, -inf)  # no value has been seen yet


def _bits(kind: CType) -> int:
    """Cython does not know the size of a typedef, so an exact one goes by its name."""
    named = (bits for bits in (8, 16, 32, 64) if f"int{bits}" in str(kind))
    return next(named, {0: 8, 1: 16, 2: 32}.get(kind.rank, 64))


def of_type(kind: CType) -> Interval:
    """An ``int`` or a ``long`` counts as unbounded, since its overflow is a fault of another kind."""
    if kind is None or not kind.is_int or kind.is_enum:
        return ANY
    bits = _bits(kind)
    if not kind.signed:
        return Interval(0, 2**bits - 1)
    return Interval(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if bits < 32 else ANY


def converted(value: Interval, kind: CType) -> Interval:
    """The value once it is held in this type, in which it may wrap around."""
    if value.is_empty or kind is None or not kind.is_int or kind.is_enum:
        return value
    whole, bounds = Interval(*(end if abs(end) == inf else int(end) for end in value)), of_type(kind)
    overflows = kind.signed and 2 ** (_bits(kind) - 1) <= whole.high < inf
    return bounds if overflows or whole.meet(bounds) != whole else whole


def combine(operator: str, a: Interval, b: Interval) -> Interval:
    """The result of a binary operator, by C's rules or by Python's."""
    if a.is_empty or b.is_empty:
        return EMPTY
    if operator == "+":
        return Interval(a.low + b.low, a.high + b.high)
    if operator == "-":
        return Interval(a.low - b.high, a.high - b.low)
    if operator == "*":
        corners = [x * y if x and y else 0 for x in a for y in b]
        return Interval(min(corners), max(corners))
    if operator == "&" and (masks := [side.high for side in (a, b) if side.low >= 0]):
        return Interval(0, min(masks))
    if operator == "%" and b.low >= 0:
        return Interval(0 if a.low >= 0 else -b.high, b.high)
    if operator == "**" and (a.low >= 0 or (b.low == b.high and b.low % 2 == 0)):
        return NATURAL
    if a.low < 0 or b.low < 0:
        return ANY
    if operator == ">>" or (operator in ("/", "//") and b.low >= 1):
        return Interval(0, a.high)
    return NATURAL


def _maximum(a: Interval, b: Interval) -> Interval:
    return Interval(max(a.low, b.low), max(a.high, b.high))


def _minimum(a: Interval, b: Interval) -> Interval:
    return Interval(min(a.low, b.low), min(a.high, b.high))


def _sign_of(a: Interval) -> Interval:
    return NATURAL if a.low >= 0 else ANY


NEVER_NEGATIVE = {
    *("abs", "labs", "llabs", "fabs", "fabsf", "sqrt", "sqrtf", "exp", "expf", "len", "rand"),
    *("tick", "parameter_row", "to_unit"),
    *("bernoulli", "exponential", "poisson", "binomial", "gamma", "categorical"),  # unless an argument is bad
}

# With those, the functions and methods of Operant, the C library and Python whose results are known.
FUNCTIONS: dict[str, Callable[..., Interval]] = {
    **dict.fromkeys(("floor", "floorf", "ceil", "ceilf", "round", "roundf", "int"), _sign_of),
    **dict.fromkeys(("sin", "cos", "tanh"), lambda a: Interval(-1, 1)),
    **dict.fromkeys(("maximum", "fmax", "fmaxf"), _maximum),
    **dict.fromkeys(("minimum", "fmin", "fminf"), _minimum),
    "clip": lambda a, low, high: _minimum(_maximum(a, low), high).join(_maximum(_minimum(a, high), low)),
    "modulo": lambda a, b: Interval(0, b.high) if b.low >= 0 else ANY,
    "floor_divide": lambda a, b: combine("//", a, b),
    "integer": lambda self, i, low, high: Interval(low.low, max(low.high, high.high)),
    "uniform": lambda self, i, low, high: low.join(high),
}
