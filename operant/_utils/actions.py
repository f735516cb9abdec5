"""The messages that refuse actions, for native and emulated environments alike."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from operant._utils.spaces import Bounds
from operant._utils.validation import first, subscript


def wrong_shape(name: str, found: tuple[int, ...], wanted: tuple[int, ...], space: Space[Any], row: str | None) -> str:
    """The message for actions of the wrong shape. If they are a batch, ``row`` says what there is a row for."""
    rows = f"one row for {row} " if row else ""
    return f"{name} must have shape {wanted}, {rows}in {space}, but the shape is {found}"


def invalid_action(
    values: NDArray[Any],
    name: str,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    bounds: Bounds | None,
    owner: str,
    list_two: bool = False,
) -> str | None:
    """The message for the first invalid value in one action of this ``shape``, or in a batch. ``None`` if all is well.

    ``bounds`` is from ``action_bounds``. Continuous actions have none, and need only be finite as ``dtype``.
    With ``list_two``, a range of two values is written as "0 or 1".
    """
    if bounds is None:
        with np.errstate(all="ignore"):
            good = np.isfinite(values.astype(dtype, copy=False))
    else:
        low, high = bounds[0].reshape(shape), bounds[1].reshape(shape)
        good = (values >= low) & (values <= high)
        if values.dtype.kind == "f":
            good &= values == np.floor(values)
    if np.count_nonzero(good) == good.size:  # faster than all() on a small batch
        return None
    place = first(~good)
    component = place[values.ndim - len(shape) :]
    if bounds is None:
        takes = f"finite {dtype} actions"
    elif list_two and high[component] - low[component] == 1:
        takes = f"{low[component]} or {high[component]}"
    else:
        takes = f"whole numbers from {low[component]} to {high[component]}"
    return f"{name}{subscript(place)} is {values[place]!s}, but {owner} takes {takes}"
