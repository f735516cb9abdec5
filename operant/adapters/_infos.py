"""Between one info dict for each environment and Gymnasium's batched form."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from operant.engine.internal import Layout

Info: TypeAlias = dict[Any, Any]


def _column(rows: list[int], values: list[Any], count: int) -> NDArray[Any]:
    """Numbers and arrays of one shape share a dtype that holds them all. The rest are objects."""
    if all(isinstance(value, int | float | np.generic | np.ndarray) for value in values):
        try:
            stacked = np.array(values)
        except ValueError:  # their shapes differ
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


def batch_infos(infos: Iterable[tuple[int, Info]], count: int) -> Info:
    """Each key's values as ``count`` rows, beside a mask ``_key``, from pairs of a row and its info."""
    by_key: dict[Any, tuple[list[int], list[Any]]] = {}
    for row, info in infos:
        for key, value in info.items():
            rows, values = by_key.get(key) or by_key.setdefault(key, ([], []))
            rows.append(row)
            values.append(value)
    batched: Info = {}
    for key, (rows, values) in by_key.items():
        nested = all(isinstance(value, dict) for value in values)
        batched[key] = batch_infos(zip(rows, values, strict=True), count) if nested else _column(rows, values, count)
        batched[f"_{key}"] = np.zeros(count, bool)
        batched[f"_{key}"][rows] = True
    return batched


def python_scalar(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


def split_infos(batched: Info, count: int) -> list[Info]:
    """Each world's share, with Python scalars. Keys without a mask, the masks among them, are left out."""
    infos: list[Info] = [{} for _ in range(count)]
    for key, column in batched.items():
        if (mask := batched.get(f"_{key}")) is None:
            continue
        if isinstance(column, dict):
            column = split_infos(column, count)
        elif column.ndim > 1:
            column = column.copy()
        elif column.dtype == object:
            column = [python_scalar(value) for value in column]
        else:
            column = column.tolist()
        for row in mask.nonzero()[0].tolist():
            infos[row][key] = column[row]
    return infos


def split_agents(infos: list[Info], layout: Layout) -> list[Info]:
    """Each agent's share of each native world's info, agent by agent. What belongs to a world goes to them all."""
    fields = layout.fields
    return [
        {name: value[a] if fields[name].by_agent else value for name, value in info.items()}
        for a in range(len(layout.agents))
        for info in infos
    ]
