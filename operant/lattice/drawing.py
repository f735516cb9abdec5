"""Pictures of fields on any space."""

from __future__ import annotations

import colorsys
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant._utils.validation import Instance, Integer, check_nesting, must_be, real_array
from operant.engine import ArgumentError
from operant.engine.errors import refuse_too_large
from operant.lattice._legend import SWATCH, Entry, with_legend, write_count
from operant.lattice.spaces import Fcc12, Hex2D, ProductSpace, Space

_BACKGROUND, _EMPTY, _INK, _LOAD = np.array([[255, 255, 255], [232, 234, 238], [25, 28, 36], [255, 235, 60]], float)
_WALL_COLOURS = np.array([[72, 76, 88], [140, 144, 154], [110, 84, 62]], float)
_FIELD_COLOURS = np.array([[240, 120, 20], [130, 70, 200], [30, 160, 110], [30, 130, 220], [210, 50, 110]], float)
_AGENT_COLOURS = np.array([[20, 70, 170], [200, 30, 45], [10, 120, 60], [25, 28, 36]], float)
_ROW_HEIGHT = math.sqrt(3) / 2  # of hexagons one unit apart
_GAP = 0.8  # between panels, in cells
_OVERSAMPLING = 2
_LEGIBLE_SCALE = 16 * _OVERSAMPLING  # the pixels across a cell that can hold a number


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
def _pixels(space: Space, width: int) -> tuple[NDArray[np.int32], NDArray[np.complex64], float]:
    """Each pixel's cell or -1, its place from that cell's centre, and the pixels across a cell."""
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
    return np.where(hidden, -1, ranks).astype(np.int32), (dx + 1j * dy).astype(np.complex64), scale


def _ranks(space: Space, ranks: ArrayLike, name: str) -> list[int]:
    cell = Integer(0, space.cell_count - 1)
    return [cell.check(rank, f"each of {name}", ArgumentError) for rank in np.ravel(ranks).tolist()]


def _named(parts: Any, name: str) -> list[tuple[str | None, Any]]:
    """The values of a dict with their keys, or those of a list with none."""
    if not isinstance(parts, Mapping):
        if not isinstance(parts, Iterable):
            raise ArgumentError(must_be(name, "a list or a dict", parts))
        return [(None, part) for part in parts]
    return [(Instance(str).check(key, f"each key of {name}", ArgumentError), part) for key, part in parts.items()]


def _groups(space: Space, ranks: Any, name: str) -> list[tuple[str | None, list[int]]]:
    """Ranks, or a dict of them by name."""
    check_nesting(ranks, name, ArgumentError)
    groups = _named(ranks if isinstance(ranks, Mapping) else [ranks], name)
    return [(key, _ranks(space, group, name)) for key, group in groups]


def _strengths(space: Space, field: ArrayLike, name: str) -> tuple[NDArray[Any], float]:
    """The square root of each cell's magnitude over the greatest, and that greatest."""
    values = real_array(field, name, ArgumentError).astype(float)
    if not values.size or values.size % space.cell_count:
        raise ArgumentError(f"{name} must have values for {space.cell_count} cells, but has {values.shape}")
    size = np.linalg.norm(np.nan_to_num(values, posinf=0, neginf=0).reshape(space.cell_count, -1), axis=1)
    return np.sqrt(size / (size.max() or 1)), float(size.max())


def _colour(palette: NDArray[Any], k: int) -> NDArray[Any]:
    """After the palette's own, hues that lie a golden angle apart."""
    if k < len(palette):
        return palette[k]
    return 255 * np.array(colorsys.hsv_to_rgb(k * 0.381966 % 1, 0.85, (0.85, 0.65, 0.5)[k % 3]))


# The shapes on a cell. A place in it is a complex number, whose unit is the cell's width.


def _diamond(place: NDArray[Any], strength: NDArray[Any] | float = 1.0) -> NDArray[np.bool_]:
    return (abs(place.real) + abs(place.imag) < 0.15 + 0.3 * strength) & (strength > 0)


def _ring(place: NDArray[Any]) -> NDArray[np.bool_]:
    return (abs(place) > 0.33) & (abs(place) < 0.43)


def _disc(place: NDArray[Any]) -> NDArray[np.bool_]:
    return abs(place) < 0.3


def _badge(place: NDArray[Any]) -> NDArray[np.bool_]:
    return abs(place) < 0.14


def _swatch(*layers: tuple[Callable[[NDArray[Any]], NDArray[np.bool_]] | None, NDArray[Any]]) -> NDArray[np.uint8]:
    """Shapes with their colours, from the bottom up. ``None`` fills the whole square."""
    side = np.linspace(-0.45, 0.45, SWATCH * _OVERSAMPLING)
    place = side + 1j * side[:, None]
    image = np.tile(_BACKGROUND, (*place.shape, 1))
    for shape, colour in layers:
        image[... if shape is None else shape(place)] = colour
    return image.reshape(SWATCH, _OVERSAMPLING, SWATCH, _OVERSAMPLING, 3).mean(axis=(1, 3)).round().astype(np.uint8)


class _Picture:
    """Layers, added from the bottom up, and the legend of those that have names."""

    def __init__(self, space: Space, width: int) -> None:
        self.space, self.width = space, width
        self.cell, self.place, self.scale = _pixels(space, width)
        self.legend: list[Entry] = []
        self.counts: list[tuple[tuple[float, float], int]] = []  # where agents share a cell, and how many
        self.num_fields = 0

    def _list(self, name: str | None, *layers: Any, greatest: float | None = None) -> None:
        if name is not None:
            self.legend.append(Entry(name, _swatch(*layers), greatest))

    def _fields(self, fields: Any, name: str) -> Iterator[tuple[str | None, NDArray[Any], float, NDArray[Any]]]:
        """Each one's name, strengths, greatest magnitude and colour."""
        for k, (key, field) in enumerate(_named(fields, name)):
            strengths, greatest = _strengths(self.space, field, f"{name}[{k if key is None else repr(key)}]")
            self.num_fields += 1
            yield key, strengths, greatest, _colour(_FIELD_COLOURS, self.num_fields - 1)

    def fill_cells(self, fields: Any, walls: Any) -> None:
        colours = np.tile(_EMPTY, (self.space.cell_count, 1))
        for name, strengths, greatest, colour in self._fields(fields, "fields"):
            colours += strengths[:, None] * (colour - colours)
            self._list(name, (None, colour), greatest=greatest)
        for k, (name, ranks) in enumerate(_groups(self.space, walls, "walls")):
            colours[ranks] = colour = _WALL_COLOURS[k % len(_WALL_COLOURS)]
            self._list(name, (None, colour))
        self.image = np.vstack([colours, _BACKGROUND]).round().astype(np.uint8)[self.cell]

    def add_items(self, items: Any) -> None:
        for name, strengths, greatest, colour in self._fields(items, "items"):
            self.image[_diamond(self.place, np.append(strengths, 0)[self.cell])] = colour
            self._list(name, (_diamond, colour), greatest=greatest)

    def add_goals(self, goals: Any) -> None:
        for k, (name, ranks) in enumerate(_groups(self.space, goals, "goals")):
            colour = _colour(_AGENT_COLOURS, k - 1) if k else _INK
            if ranks:
                self.image[np.isin(self.cell, ranks) & _ring(self.place)] = colour
            self._list(name, (_ring, colour))

    def add_agents(self, agents: Any, carrying: ArrayLike | None) -> None:
        ranks: list[int] = []
        colours = []
        for name, group in _groups(self.space, agents, "agents"):
            if name is None:
                colours += [_colour(_AGENT_COLOURS, k) for k in range(len(group))]
            else:
                colour = _colour(_AGENT_COLOURS, len(ranks))
                colours += [colour] * len(group)
                self._list(name, (_disc, colour))
            ranks += group
        loaded = np.zeros(len(ranks)) if carrying is None else real_array(carrying, "carrying", ArgumentError)
        if loaded.shape != (len(ranks),):
            raise ArgumentError(f"carrying must have a flag for each of {len(ranks)} agents, but has {loaded.shape}")
        sharing: dict[int, list[int]] = {}
        for k, rank in enumerate(ranks):
            sharing.setdefault(rank, []).append(k)
        for rank, here in sharing.items():
            self._add_disc(rank, np.array([colours[k] for k in here]), loaded[here] != 0)
        if isinstance(agents, Mapping) and carrying is not None:
            self._list("carrying", (_disc, _WALL_COLOURS[1]), (_badge, _LOAD))

    def _add_disc(self, rank: int, colours: NDArray[Any], loaded: NDArray[np.bool_]) -> None:
        """One agent's disc, or a larger one with a slice for each of those on this cell."""
        rows, columns = np.nonzero(self.cell == rank)
        place, count = self.place[rows, columns], len(colours)
        if count == 1:
            owner, inside, badge = np.zeros(len(place), int), _disc(place), _badge(place)
        else:
            turns = np.angle(1j * place) / (2 * np.pi) % 1  # clockwise from the top
            owner, inside = np.minimum(turns * count, count - 1).astype(int), abs(place) < 0.44
            middle = -0.32j * np.exp(2j * np.pi * (owner + 0.5) / count)
            badge = _badge(1.5 * (place - middle))
            if rows.size and self.scale >= _LEGIBLE_SCALE:
                self.counts.append(((columns.mean() + 0.5, rows.mean() + 0.5), count))
        pixels = np.where((badge & loaded[owner])[:, None], _LOAD, colours[owner])
        outline = abs(place) < (0.36 if count == 1 else 0.49)
        self.image[rows[outline], columns[outline]] = np.where(inside[:, None], pixels, _BACKGROUND)[outline]

    def finish(self) -> NDArray[np.uint8]:
        from PIL import Image

        image = Image.fromarray(self.image)
        for centre, count in self.counts:
            write_count(image, centre, count, 0.45 * self.scale)
        image = image.reduce(_OVERSAMPLING)
        return np.array(with_legend(image, self.legend, self.width) if self.legend else image)


@refuse_too_large("this picture")
def draw(
    space: Space,
    fields: Sequence[ArrayLike] | Mapping[str, ArrayLike] = (),
    *,
    agents: ArrayLike | Mapping[str, ArrayLike] = (),
    goals: ArrayLike | Mapping[str, ArrayLike] = (),
    width: int = 480,
    walls: ArrayLike | Mapping[str, ArrayLike] = (),
    items: Sequence[ArrayLike] | Mapping[str, ArrayLike] = (),
    carrying: ArrayLike | None = None,
) -> NDArray[np.uint8]:
    """Draw one world of a lattice from your own arrays.

    A space with more than two coordinates is drawn as several panels. Each of ``fields``, ``agents``, ``goals``,
    ``walls`` and ``items`` may be a dict, whose names then appear in a legend below the picture. For a field, the
    legend also gives its greatest magnitude, which is drawn in full colour.

    Parameters
    ----------
    space : Space
        The space that the arrays lie on.
    fields : list or dict of arrays
        Each has a value for every cell, in the order of their ranks. It is drawn as a tint in its own colour, which
        deepens with the square root of the magnitude.
    agents : ranks, or a dict of them
        Drawn as discs. Agents that share a cell each get a slice of a larger disc, which shows their number if the cell
        is large enough.
    goals : ranks, or a dict of them
        Drawn as rings.
    width : int
        The greatest width of the picture in pixels, from 16 to 2,048.
    walls : ranks, or a dict of them
        Drawn as dark cells.
    items : list or dict of arrays
        Fields to draw as diamonds on top of the others, larger where there is more.
    carrying : list of bool, optional
        A flag for each agent. Those that are set get a dot.

    Returns
    -------
    uint8 array, shape (height, width, 3)
        The picture, in RGB.

    Examples
    --------
    >>> import numpy as np
    >>> from operant.lattice import Hex2D, draw
    >>> draw(Hex2D(6, 6), {"scent": np.arange(36)}, agents={"bee": 12, "wasp": 12}, goals=[27]).shape[1:]
    (480, 3)
    """
    Instance(Space, wanted="a space such as Square4(16, 16)").check(space, "space", ArgumentError)
    picture = _Picture(space, Integer(16, 2048).check(width, "width", ArgumentError))
    picture.fill_cells(fields, walls)
    picture.add_items(items)
    picture.add_agents(agents, carrying)
    picture.add_goals(goals)
    return picture.finish()
