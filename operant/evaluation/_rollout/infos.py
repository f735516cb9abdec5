"""Reads each world's success out of a vector environment's info."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def _outcome(value: Any) -> int:
    number = np.asarray(value if isinstance(value, int | float | np.generic | np.ndarray) else None)
    return int(bool(number)) if number.size == 1 and number.dtype.kind in "biuf" and number == number else -1


def successes(info: Mapping[str, Any], keys: tuple[str, ...], rows: NDArray[np.intp]) -> Any:
    """For each of these worlds, 1, 0 or -1 for unknown, from the first of ``keys`` that it reported."""
    found: Any = -1
    for key in reversed(keys):
        if key in info:
            values = info[key]
            if isinstance(values, Mapping):
                outcomes: Any = -1
            elif values.ndim == 1 and values.dtype.kind in "biuf":
                outcomes = np.where(np.isnan(values[rows]), -1, values[rows] != 0)
            else:
                outcomes = [_outcome(value) for value in values[rows]]
            found = np.where(info[f"_{key}"][rows], outcomes, found)
    return found
