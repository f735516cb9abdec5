"""The interquartile mean over seeds, with a bootstrap confidence interval, of scores and of learning curves.

Agarwal and others recommend both in "Deep reinforcement learning at the edge of the statistical precipice" (2021).
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from operant._utils.hashing import splitmix
from operant._utils.plot import MAX_POINTS, Band, Line, draw_lines
from operant.learning.internal import VS_RANDOM

RESAMPLES = 10_000
_TAILS = 0.025, 0.975

History = Mapping[str, NDArray[Any]]


class Estimate(NamedTuple):
    """An interquartile mean and its 95% interval. One value gives an interval of NaN, and none a mean of NaN too."""

    iqm: float
    low: float
    high: float


class Curve(NamedTuple):
    """An estimate at each of some steps, from the number of seeds that had a value by then."""

    column: str  # of the histories
    steps: NDArray[np.int64]
    seeds: NDArray[np.int64]
    iqm: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]

    def line_and_band(self) -> tuple[Line, Band]:
        steps, has_mean, has_band = self.steps.astype(np.float64), self.seeds > 0, self.seeds > 1
        return Line(steps[has_mean], self.iqm[has_mean]), Band(steps[has_band], self.low[has_band], self.high[has_band])


def _middle(count: int) -> slice:
    """Without the lowest and the highest quarter, each rounded down."""
    return slice(count // 4, count - count // 4)


@functools.lru_cache(4)
def _resampled_weights(count: int) -> NDArray[np.float64]:
    """For each resample, the weight in its interquartile mean of the smallest value, of the next, and so on."""
    draws = splitmix(np.zeros(1, np.uint64), np.arange(RESAMPLES * count)) % np.uint64(count)
    ranks = np.sort(draws.astype(np.int64).reshape(RESAMPLES, count))[:, _middle(count)]
    places = ranks + count * np.arange(RESAMPLES)[:, None]
    return np.bincount(places.ravel(), minlength=RESAMPLES * count).reshape(RESAMPLES, count) / ranks.shape[1]


def estimate(values: ArrayLike) -> Estimate:
    """Of the finite values, in whatever order. The resamples are always the same, so the interval is too."""
    array = np.asarray(values, np.float64)
    ranked = np.sort(array[np.isfinite(array)])
    if len(ranked) < 2:
        return Estimate(float(ranked[0]) if len(ranked) else math.nan, math.nan, math.nan)
    centre = ranked[len(ranked) // 2]
    offsets = ranked - centre  # so that equal values give exactly that value
    resampled = np.einsum("rs,s->r", _resampled_weights(len(ranked)), offsets)
    low, high = centre + np.quantile(resampled, _TAILS)
    return Estimate(float(centre + offsets[_middle(len(ranked))].mean()), float(low), float(high))


def values_at(steps: NDArray[np.int64], history: History, column: str) -> NDArray[np.float64]:
    """At each of these steps, the mean since the one before. Where there is none, the latest mean holds."""
    values = history[column]
    weights = history["episodes"] if column.startswith("mean_") else np.ones(len(values))
    known = np.isfinite(values) & (weights > 0)
    bins = np.searchsorted(steps, history["steps"][known])
    counts = np.bincount(bins, weights[known], len(steps))
    means = np.bincount(bins, weights[known] * values[known], len(steps)) / np.where(counts > 0, counts, np.nan)
    return means[np.maximum.accumulate(np.where(counts > 0, np.arange(len(steps)), 0))]


def iqm_curve(histories: Sequence[History], column: str | None = None) -> Curve:
    """Over some runs' histories. By default it is of the mean return, or in self-play of that against random play."""
    column = column or (VS_RANDOM if all(VS_RANDOM in history for history in histories) else "mean_return")
    longest = max((history["steps"] for history in histories), key=lambda steps: steps[-1])
    points = min(MAX_POINTS, len(longest))
    steps = longest[np.arange(1, points + 1) * len(longest) // points - 1]
    table = np.transpose([values_at(steps, history, column) for history in histories])
    iqm, low, high = np.transpose([estimate(row) for row in table])
    return Curve(column, steps, np.isfinite(table).sum(axis=1), iqm, low, high)


def draw_iqm(curves: Mapping[str, Curve], title: str) -> Image.Image:
    """Each curve in its band. One that is named ``""`` has no legend."""
    lines, bands = {}, {}
    for name, curve in curves.items():
        lines[name], bands[name] = curve.line_and_band()
    against_random = all(curve.column.startswith(VS_RANDOM) for curve in curves.values())
    quantity = "Return against random play" if against_random else "Mean return"
    last = max(int(curve.steps[-1]) for curve in curves.values())
    return draw_lines(lines, last, title, f"{quantity}: IQM and 95% interval", bands)
