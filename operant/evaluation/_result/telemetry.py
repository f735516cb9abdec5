"""How long each kind of call took, in memory that does not grow with the number of calls."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

from operant._utils.modules import picklable

_BINS_PER_DOUBLING = 32  # so a percentile is right to about 1%


@picklable
class Timing(NamedTuple):
    """The calls of one operation, each on a whole batch."""

    count: int  # type: ignore[assignment]
    mean_ms: float
    p50_ms: float
    p95_ms: float
    p99_ms: float


class LatencyHistogram:
    def __init__(self) -> None:
        self.total = 0.0
        self._bins: Counter[int] = Counter()

    def __len__(self) -> int:
        return self._bins.total()

    def add(self, seconds: float) -> None:
        self.total += seconds
        self._bins[round(_BINS_PER_DOUBLING * math.log2(seconds + 1e-9))] += 1

    def merge(self, other: LatencyHistogram) -> None:
        self.total += other.total
        self._bins += other._bins

    def timing(self) -> Timing:
        return Timing(len(self), 1e3 * self.total / len(self), *map(self._percentile_ms, (0.5, 0.95, 0.99)))

    def _percentile_ms(self, share: float) -> float:
        remaining = share * len(self)
        for level, count in sorted(self._bins.items()):
            remaining -= count
            if remaining <= 0:
                return 1e3 * 2 ** (level / _BINS_PER_DOUBLING)
        return math.nan


class Telemetry(dict[str, LatencyHistogram]):
    def __init__(self) -> None:
        super().__init__({name: LatencyHistogram() for name in ("reset", "predict", "wait", "step")})

    def timings(self) -> dict[str, Timing]:
        return {name: histogram.timing() for name, histogram in self.items() if len(histogram)}
