"""Draws a run's learning curve."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from operant._utils.plot import MAX_POINTS, Line, draw_lines
from operant.learning._run.history import VS_RANDOM, Columns, return_columns


def binned(steps: NDArray[np.int64], returns: NDArray[np.float64], episodes: NDArray[np.int64]) -> Line:
    """At most ``MAX_POINTS`` points, each the mean over the episodes that ended in some neighbouring updates."""
    bins = np.arange(len(steps)) * MAX_POINTS // len(steps)
    known = np.isfinite(returns) & (episodes > 0)
    bins, weights = bins[known], episodes[known].astype(np.float64)
    counts = np.bincount(bins, weights)
    x, y = (np.bincount(bins, weights * values[known])[counts > 0] / counts[counts > 0] for values in (steps, returns))
    return Line(x, y)


def draw_curve(columns: Columns, title: str) -> Image.Image:
    """The mean return against the steps, with a line for each agent."""
    steps = columns["steps"]
    lines = {agent: binned(steps, values, columns["episodes"]) for agent, values in return_columns(columns).items()}
    quantity = "Mean return against random play" if VS_RANDOM in columns else "Mean return"
    return draw_lines(lines, int(steps[-1]), title, quantity)
