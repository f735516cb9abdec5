"""The table that gains a row with each update."""

from __future__ import annotations

import csv
from array import array
from collections.abc import Mapping
from typing import Any, TextIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

Columns: TypeAlias = dict[str, NDArray[Any]]

VS_RANDOM = "vs_random"  # the column of the mean return against random play, which only self-play has
_COUNTS = ("steps", "episodes")
_ROWS_AT_ONCE = 1024


class History:
    """Rows of floats at eight bytes a value, since a long run has very many."""

    def __init__(self, names: tuple[str, ...] = (), table: NDArray[np.float64] | None = None) -> None:
        self.names = names
        self._values = array("d", b"" if table is None else table.tobytes())

    def __len__(self) -> int:
        return len(self._values) // len(self.names) if self.names else 0

    def append(self, row: Mapping[str, float]) -> None:
        self.names = self.names or tuple(row)
        self._values.fromlist([row[name] for name in self.names])

    def truncate(self, rows: int) -> None:
        del self._values[rows * len(self.names) :]

    def last(self) -> dict[str, float]:
        return dict(zip(self.names, self._values[-len(self.names) :], strict=True))

    def table(self) -> NDArray[np.float64]:
        """A copy, with shape (rows, names)."""
        return np.array(self._values, np.float64).reshape(len(self), len(self.names))

    def columns(self) -> Columns:
        columns = zip(self.names, self.table().T, strict=True)
        return {name: values.astype(np.int64 if name in _COUNTS else np.float64) for name, values in columns}


def write_csv(columns: Columns, file: TextIO) -> None:
    """A line of names, and then the rows, with every digit that it takes to read a float back exactly."""
    writer = csv.writer(file)
    writer.writerow(columns)
    for start in range(0, len(columns["steps"]), _ROWS_AT_ONCE):
        parts = [values[start : start + _ROWS_AT_ONCE].tolist() for values in columns.values()]
        writer.writerows(zip(*parts, strict=True))


def return_columns(columns: Mapping[str, Any]) -> dict[str, Any]:
    """The mean return of each agent, or of the only one under the name ``""``.

    In self-play, where that says nothing of progress, it is the return against random play.
    """
    prefix = f"{VS_RANDOM}/" if VS_RANDOM in columns else "mean_return/"
    by_agent = {name.removeprefix(prefix): values for name, values in columns.items() if name.startswith(prefix)}
    return by_agent or {"": columns["mean_return"]}
