"""How long each kind of call took, in memory that does not grow with the number of calls."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

_BINS_PER_DOUBLING = 32  # so a percentile is right to about 1%


class Timing(NamedTuple):
    """The calls of one operation, each on a whole batch."""

    count: int  # type: ignore[assignment]
    mean_ms: float
    p50_ms: float
    p95_ms: float
    p99_ms: float


class Stopwatch:
    def __init__(self) -> None:
        self.total = 0.0
        self._bins: Counter[int] = Counter()

    def add(self, seconds: float) -> None:
        self.total += seconds
        self._bins[round(_BINS_PER_DOUBLING * math.log2(seconds + 1e-9))] += 1

    def merge(self, other: Stopwatch) -> None:
        self.total += other.total
        self._bins += other._bins

    def _percentile(self, share: float) -> float:
        remaining = share * self._bins.total()
        for level, count in sorted(self._bins.items()):
            if (remaining := remaining - count) <= 0:
                return 1e3 * 2 ** (level / _BINS_PER_DOUBLING)
        return math.nan


class Telemetry(dict[str, Stopwatch]):
    def __init__(self) -> None:
        super().__init__({name: Stopwatch() for name in ("reset", "predict", "wait", "step")})

    def timings(self) -> dict[str, Timing]:
        return {
            name: Timing(count, 1e3 * watch.total / count, *map(watch._percentile, (0.5, 0.95, 0.99)))
            for name, watch in self.items()
            if (count := watch._bins.total())
        }
