"""A game's ``board``: a number for each cell, as in PettingZoo."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import must_be
from operant.engine import ArgumentError, Attribute
from operant.engine.arguments import real_array


def board_attribute(size: int) -> Attribute:
    """0 is an empty cell, 1 the first player's and 2 the second's."""
    bits = np.uint64(1) << np.arange(size, dtype=np.uint64)

    def get(world: Any) -> NDArray[np.int64]:
        first, second = (world["pieces"][:, None] & bits) != 0
        return first + 2 * second

    def set_(world: Any, value: object) -> dict[str, object]:
        cells = real_array(getattr(value, "squares", value), "board")
        if cells.shape != (size,) or not np.isin(cells, (0, 1, 2)).all():
            raise ArgumentError(must_be("board", f"a list of {size} cells, each 0, 1 or 2", value))
        return {"pieces": np.array([bits[cells == player].sum() for player in (1, 2)], np.uint64)}

    return Attribute(get, set_)
