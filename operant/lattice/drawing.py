"""Pictures of fields on any space."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant._utils.validation import Instance, Integer, check_nesting, real_array
from operant.engine import ArgumentError
from operant.engine.errors import refuse_too_large
from operant.lattice.spaces import Fcc12, Hex2D, ProductSpace, Space

_BACKGROUND, _EMPTY, _INK = np.array([[255, 255, 255], [232, 234, 238], [25, 28, 36]], float)
_FIELD_COLOURS = np.array([[240, 120, 20], [130, 70, 200], [30, 160, 110], [30, 130, 220], [210, 50, 110]], float)
_AGENT_COLOURS = np.array([[20, 70, 170], [200, 30, 45], [10, 120, 60], [25, 28, 36]], float)
_ROW_HEIGHT = math.sqrt(3) / 2  # of hexagons one unit apart
_GAP = 0.8  # between panels, in cells
_OVERSAMPLING = 2


def _first_part(space: Space) -> Space:
    return _first_part(space.components[0]) if isinstance(space, ProductSpace) else space


def _hexagons(x: NDArray[Any], y: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """The nearest hexagon's q and r, and the offset from its centre."""
    r = (y - 0.5 / _ROW_HEIGHT) / _ROW_HEIGHT
    q = x - 0.5 - r / 2
    cube = np.stack([q, r, -q - r])
    nearest = np.rint(cube)
    nearest -= nearest.sum(axis=0) * (np.arange(3)[:, None, None] == abs(nearest - cube).argmax(axis=0))
    dq, dr = q - nearest[0], r - nearest[1]
    return nearest[0], nearest[1], dq + dr / 2, dr * _ROW_HEIGHT


@functools.lru_cache(maxsize=4)
def _pixels(space: Space, width: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Each pixel's cell or -1, and its distance from that cell's centre. Coordinates after two make panels."""
    part = _first_part(space)
    hexagonal, lined = isinstance(part, Hex2D), len(space.sizes) == 1
    x_axis = 0 if lined or isinstance(part, Hex2D | Fcc12) else 1
    across, down = space.sizes[x_axis], 1 if lined else space.sizes[1 - x_axis]
    panel = (across + (down - 1) / 2, (down - 1) * _ROW_HEIGHT + 1 / _ROW_HEIGHT) if hexagonal else (across, down)
    pitch_x, pitch_y, panels = panel[0] + _GAP, panel[1] + _GAP, math.prod(space.sizes[2:])
    columns = panels if panels <= 4 else min(panels, math.ceil(math.sqrt(2 * panels * pitch_y / pitch_x)))
    extent_x, extent_y = columns * pitch_x, -(-panels // columns) * pitch_y
    scale = _OVERSAMPLING * width / max(extent_x, extent_y / 2)  # a tall picture is narrower
    size_x, size_y = (
        2 * _OVERSAMPLING * max(1, round(side * scale / (2 * _OVERSAMPLING))) for side in (extent_x, extent_y)
    )
    x, y = np.meshgrid((np.arange(size_x) + 0.5) * extent_x / size_x, (np.arange(size_y) + 0.5) * extent_y / size_y)
    number = (y // pitch_y * columns + x // pitch_x).astype(int)
    x, y = x % pitch_x - _GAP / 2, y % pitch_y - _GAP / 2
    i, j, dx, dy = _hexagons(x, y) if hexagonal else (np.floor(x), np.floor(y), x % 1 - 0.5, y % 1 - 0.5)
    plane = [np.where(j == 0, i, -1)] if lined else [j, i] if x_axis else [i, j]
    others = np.unravel_index(np.minimum(number, panels - 1), space.sizes[2:]) if space.sizes[2:] else ()
    ranks = space.ranks_of([*(axis.astype(int) for axis in plane), *others])
    rim = np.maximum(abs(dx), abs(dx) / 2 + abs(dy) * _ROW_HEIGHT if hexagonal else abs(dy))
    hidden = (number >= panels) | ((rim > 0.5 - max(0.02, 1 / scale)) & (scale >= 12))
    return np.where(hidden, -1, ranks).astype(np.int32), np.hypot(dx, dy).astype(np.float32)


def _ranks(space: Space, ranks: ArrayLike, name: str) -> list[int]:
    check_nesting(ranks, name, ArgumentError)
    cell = Integer(0, space.cell_count - 1)
    return [cell.check(rank, f"each of {name}", ArgumentError) for rank in np.ravel(ranks).tolist()]


@refuse_too_large("this picture")
def draw(
    space: Space, fields: Sequence[ArrayLike] = (), *, agents: ArrayLike = (), goals: ArrayLike = (), width: int = 480
) -> NDArray[np.uint8]:
    """A picture of one world, with shape (height, width, 3). Coordinates after the second make panels.

    Parameters
    ----------
    space : Space
    fields : list of arrays by rank
        Each has its own colour, which deepens with the square root of its magnitude over its greatest.
    agents, goals : ranks
        Drawn as discs and rings.
    width : int
        The most pixels across, up to 2,048.
    """
    Instance(Space, wanted="a space such as Square4(16, 16)").check(space, "space", ArgumentError)
    cell, radius = _pixels(space, Integer(16, 2048).check(width, "width", ArgumentError))
    colours = np.tile(_EMPTY, (space.cell_count, 1))
    for k, field in enumerate(fields):
        values = real_array(field, f"fields[{k}]", ArgumentError).astype(float)
        if not values.size or values.size % space.cell_count:
            raise ArgumentError(f"fields[{k}] must have values for {space.cell_count} cells, but has {values.shape}")
        size = np.linalg.norm(np.nan_to_num(values, posinf=0, neginf=0).reshape(space.cell_count, -1), axis=1)
        colours += np.sqrt(size / (size.max() or 1))[:, None] * (_FIELD_COLOURS[k % len(_FIELD_COLOURS)] - colours)
    image = np.vstack([colours, _BACKGROUND]).round().astype(np.uint8)[cell]
    image[np.isin(cell, _ranks(space, goals, "goals")) & (radius > 0.33) & (radius < 0.43)] = _INK
    for k, rank in enumerate(_ranks(space, agents, "agents")):
        image[(cell == rank) & (radius < 0.3)] = _AGENT_COLOURS[k % len(_AGENT_COLOURS)]

    from PIL import Image

    return np.array(Image.fromarray(image).reduce(_OVERSAMPLING))
