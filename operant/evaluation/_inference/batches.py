"""Batches of observations or actions: trees whose leaves have a row for each world."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.trees import paths, tree_map

Rows = NDArray[np.intp]  # indices of worlds


def _is_text(value: object) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, str)


def stack(rows: Iterable[Any]) -> Any:
    """One batch from single values, each copied before the next is drawn. Text becomes a list."""

    def copy(value: Any) -> Any:
        if _is_text(value):
            return value
        return np.asarray(value.detach() if hasattr(value, "detach") else value).copy()

    def join(*values: Any) -> Any:
        return list(values) if _is_text(values[0]) else np.array(values)

    return tree_map(join, *[tree_map(copy, row) for row in rows])


def take(tree: Any, rows: Rows) -> Any:
    """A copy of these rows."""
    return tree_map(lambda leaf: leaf.take(rows, axis=0), tree)


def row_of(tree: Any, row: int) -> Any:
    return tree_map(lambda leaf: leaf[row], tree)


def copy_row(tree: Any, row: int) -> Any:
    """One row, sharing no memory with the batch."""
    return tree_map(lambda leaf: str(leaf[row]) if leaf.dtype.kind == "U" else leaf[row].copy(), tree)


def count_rows(tree: Any) -> int:
    return len(next(paths(tree))[1])
