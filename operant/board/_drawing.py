"""Pictures of the boards. ``pieces`` has a word for each player."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from operant.engine import Canvas


def _owner(pieces: Sequence[int], cell: int) -> int | None:
    return next((player for player, word in enumerate(pieces) if word >> cell & 1), None)


def draw_connect_four(pieces: Sequence[int]) -> NDArray[np.uint8]:
    canvas = Canvas(x=(-0.6, 6.6), y=(-6.1, 0.6), width=360, background="royalblue")
    colours = {None: "white", 0: "crimson", 1: "gold"}
    for row, column in np.ndindex(6, 7):
        canvas.disc((column, -row), 0.41, colours[_owner(pieces, 7 * row + column)])
    for column in range(7):
        canvas.text((column, -5.75), str(column), 0.36, "white")
    return canvas.frame()


def draw_tic_tac_toe(pieces: Sequence[int]) -> NDArray[np.uint8]:
    canvas = Canvas(x=(-0.6, 2.6), y=(-2.6, 0.6), width=300)
    for place in 0.5, 1.5:
        canvas.line([(place, 0.45), (place, -2.45)], 0.04, "dimgray")
        canvas.line([(-0.45, -place), (2.45, -place)], 0.04, "dimgray")
    for row, column in np.ndindex(3, 3):
        x, y, owner = column, -row, _owner(pieces, 3 * row + column)
        if owner is None:
            canvas.text((x, y), str(3 * row + column), 0.25, "silver")
        elif owner == 0:
            for side in -0.28, 0.28:
                canvas.line([(x - 0.28, y - side), (x + 0.28, y + side)], 0.1, "crimson")
        else:
            canvas.ring((x, y), 0.34, 0.1, "royalblue")
    return canvas.frame()
