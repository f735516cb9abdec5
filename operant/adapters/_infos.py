"""Between one info dict for each environment and Gymnasium's batched form."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def _column(rows: list[int], values: list[Any], count: int) -> NDArray[Any]:
    """Numbers and arrays of one shape share a dtype that holds them all. The rest are objects."""
    if all(isinstance(value, int | float | np.generic | np.ndarray) for value in values):
        try:
            stacked = np.array(values)
        except ValueError:
            pass
        else:
            if stacked.dtype.kind in "biufc":
                column = np.zeros((count, *stacked.shape[1:]), stacked.dtype)
                column[rows] = stacked
                return column
    column = np.full(count, None, object)
    for row, value in zip(rows, values, strict=True):
        column[row] = value
    return column


def batch_infos(infos: Iterable[tuple[int, Mapping[Any, Any]]], count: int) -> dict[Any, Any]:
    """Each key's values as ``count`` rows, beside a mask ``_key``, from pairs of a row and its info."""
    by_key: dict[Any, tuple[list[int], list[Any]]] = {}
    for row, info in infos:
        for key, value in info.items():
            rows, values = by_key.get(key) or by_key.setdefault(key, ([], []))
            rows.append(row)
            values.append(value)
    batched: dict[Any, Any] = {}
    for key, (rows, values) in by_key.items():
        nested = all(isinstance(value, dict) for value in values)
        batched[key] = batch_infos(zip(rows, values, strict=True), count) if nested else _column(rows, values, count)
        batched[f"_{key}"] = np.zeros(count, bool)
        batched[f"_{key}"][rows] = True
    return batched


def split_infos(batched: Mapping[Any, Any], count: int) -> list[dict[Any, Any]]:
    """One dict for each row. Keys without a mask, the masks among them, are left out."""
    infos: list[dict[Any, Any]] = [{} for _ in range(count)]
    for key, column in batched.items():
        if (mask := batched.get(f"_{key}")) is not None:
            if isinstance(column, dict):
                column = split_infos(column, count)
            else:
                column = column.tolist() if column.ndim == 1 else column.copy()
            for row in np.flatnonzero(mask).tolist():
                infos[row][key] = column[row]
    return infos
