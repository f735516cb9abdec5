"""Which cells an ``ObsEntry`` shows. Each region compiles itself to an index table."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import Integer
from operant.engine import ObserveError
from operant.engine.errors import refuse_too_large
from operant.engine.geometry import IndexTable
from operant.lattice._arguments import MAX_COORDINATE, as_point, as_points
from operant.lattice.spaces import MAX_CELLS, Hex2D, Space

MAX_SLOTS = 2**22
_MIN_COVERAGE = 0.35


def _fixed(ranks: NDArray[Any]) -> IndexTable:
    return IndexTable(ranks.astype(np.int32), np.arange(ranks.size, dtype=np.int32))


def _box(region: object, half: Sequence[int]) -> list[NDArray[Any]]:
    """The offsets from -half to half, as one broadcasting array for each coordinate."""
    if (slots := math.prod(2 * h + 1 for h in half)) > MAX_SLOTS:
        raise ObserveError(f"a region may have {MAX_SLOTS:,} slots, but {region} has {slots:,}")
    return list(np.ix_(*(np.arange(-h, h + 1) for h in half)))


def _window(region: object, space: Space, half: Sequence[int], radius: int | None = None) -> IndexTable:
    """Pads the space by the window's reach, so that every centre has the same offsets."""
    deltas = _box(region, half)
    padded = [size + 2 * h for size, h in zip(space.sizes, half, strict=True)]
    if (places := math.prod(padded)) > 2 * MAX_CELLS:
        raise ObserveError(
            f"a space that is padded by a window's reach may have at most {2 * MAX_CELLS:,} cells, "
            f"but {space} padded for {region} has {places:,}. Use a smaller window."
        )
    axes = [
        np.arange(-h, size + h, dtype=np.int32) % size if edge == "Wrap" else np.arange(-h, size + h, dtype=np.int32)
        for size, h, edge in zip(space.sizes, half, space.edges, strict=True)
    ]
    steps = [math.prod(padded[k + 1 :]) for k in range(len(padded))]
    offsets: Any = sum((delta + h) * step for delta, h, step in zip(deltas, half, steps, strict=True))
    origins: Any = sum(column * step for column, step in zip(space.columns(), steps, strict=True))
    if radius is not None:
        offsets = np.where(space.length_of(deltas) <= radius, offsets, -1)
    return IndexTable(space.ranks_of(np.ix_(*axes)), offsets, origins)


def _within(region: object, space: Space, centre: tuple[int, ...], hops: int) -> IndexTable:
    rank = space.checked_rank(centre, f"the centre of {type(region).__name__}", ObserveError)
    if isinstance(space, Hex2D):
        r, q = _box(region, (hops, hops))
        ranks = np.where(space.length_of([q, r]) <= hops, space.ranks_of([q + centre[0], r + centre[1]]), -1)
        if (share := np.mean(ranks >= 0)) < _MIN_COVERAGE:
            raise ObserveError(
                f"at least {_MIN_COVERAGE:.0%} of the box around {region} must be cells of both the disk and the "
                f"space, but {share:.1%} is. Use a smaller radius, or a centre farther from the border."
            )
        return _fixed(ranks)
    near = space.distance(space.cells, centre) <= hops
    if space.lookup is not None:  # in a thin crystal, a path can be longer than the distance
        reached = np.arange(space.cell_count) == rank
        frontier = np.array([rank])
        while hops and frontier.size:
            columns = list(space.cells[frontier].T)
            found = np.unique([space.moved(offset, columns) for offset in space.offsets])
            frontier, hops = found[(found >= 0) & ~reached[found]], hops - 1
            reached[frontier] = True
        near &= reached
    return _fixed(np.flatnonzero(near))


def _reach(value: int, name: str) -> int:
    return Integer(0, MAX_COORDINATE).check(value, name, ObserveError)


@dataclass(frozen=True)
class All:
    """The region of every cell, in the order of their ranks. It is the default region of an ``ObsEntry``."""

    def compile(self, space: Space) -> None:
        """Work out which cell of this space each slot shows. The engine calls this."""
        return None


@dataclass(frozen=True)
class AgentRect:
    """A rectangular window that is centred on an agent.

    Its slots are in C order: the last coordinate varies fastest. The window wraps around an edge whose rule is
    ``"Wrap"``. Any other slot that is not a cell is invalid, and has the value 0 and the mask 0. A window may have up
    to 2²² slots.

    Parameters
    ----------
    half_extent : tuple of int
        How far it reaches each way along each coordinate. ``(2, 2)`` gives a window of 5×5.
    """

    half_extent: Sequence[int]

    def __post_init__(self) -> None:
        vars(self).update(half_extent=as_point(self.half_extent, "half_extent", ObserveError, low=0))

    @refuse_too_large("this region")
    def compile(self, space: Space) -> IndexTable:
        """Work out which cell of this space each slot shows. The engine calls this."""
        if len(self.half_extent) != len(space.sizes):
            raise ObserveError(f"{self} must have one half-extent for each of {len(space.sizes)} coordinates")
        return _window(self, space, self.half_extent)


@dataclass(frozen=True)
class AgentDisk:
    """A round window that is centred on an agent.

    It has the slots of a square ``AgentRect`` with the same reach. Those farther than ``radius`` from the agent, by the
    space's own distance, are invalid too.

    Parameters
    ----------
    radius : int
        In cells.
    """

    radius: int

    def __post_init__(self) -> None:
        vars(self).update(radius=_reach(self.radius, "radius"))

    @refuse_too_large("this region")
    def compile(self, space: Space) -> IndexTable:
        """Work out which cell of this space each slot shows. The engine calls this."""
        return _window(self, space, [self.radius] * len(space.sizes), self.radius)


@dataclass(frozen=True)
class Rect:
    """A fixed rectangle of cells, in the order of their ranks.

    Parameters
    ----------
    min, max : tuple of int
        The coordinates of its lowest and highest corners. Both are included.
    """

    min: Sequence[int]
    max: Sequence[int]

    def __post_init__(self) -> None:
        vars(self).update(min=as_point(self.min, "min", ObserveError), max=as_point(self.max, "max", ObserveError))

    @refuse_too_large("this region")
    def compile(self, space: Space) -> IndexTable:
        """Work out which cell of this space each slot shows. The engine calls this."""
        for name in "min", "max":
            space.checked_rank(getattr(self, name), f"the {name} of Rect", ObserveError)
        if np.greater(self.min, self.max).any():
            raise ObserveError(f"min must not exceed max in any coordinate, but does in {self}")
        return _fixed(np.flatnonzero(((space.cells >= self.min) & (space.cells <= self.max)).all(axis=1)))


@dataclass(frozen=True)
class Disk:
    """The cells within some moves of a fixed cell, in the order of their ranks.

    On ``Hex2D`` its slots are instead the square box around the centre, with q varying fastest. Slots outside the disk
    or the space are invalid there, and at least 35% must be valid.

    Parameters
    ----------
    center : tuple of int
        The coordinates of the cell in the middle.
    radius : int
        The greatest number of moves from one neighbour to the next.
    """

    center: Sequence[int]
    radius: int

    def __post_init__(self) -> None:
        vars(self).update(center=as_point(self.center, "center", ObserveError), radius=_reach(self.radius, "radius"))

    @refuse_too_large("this region")
    def compile(self, space: Space) -> IndexTable:
        """Work out which cell of this space each slot shows. The engine calls this."""
        return _within(self, space, tuple(self.center), self.radius)


@dataclass(frozen=True)
class Neighbours:
    """The same region as ``Disk(center, depth)``.

    Parameters
    ----------
    center, depth
        The ``center`` and ``radius`` of that ``operant.lattice.Disk``.
    """

    center: Sequence[int]
    depth: int

    def __post_init__(self) -> None:
        vars(self).update(center=as_point(self.center, "center", ObserveError), depth=_reach(self.depth, "depth"))

    @refuse_too_large("this region")
    def compile(self, space: Space) -> IndexTable:
        """Work out which cell of this space each slot shows. The engine calls this."""
        return _within(self, space, tuple(self.center), self.depth)


@dataclass(frozen=True)
class Coords:
    """A fixed list of cells. They are observed in the order of their ranks, and without repeats.

    Parameters
    ----------
    coords : list of tuples of int
        The coordinates of each cell.
    """

    coords: Sequence[Sequence[int]]

    def __post_init__(self) -> None:
        vars(self).update(coords=as_points(self.coords, "coords", ObserveError))
        if not self.coords:
            raise ObserveError("Coords needs at least one cell, but has none")

    @refuse_too_large("this region")
    def compile(self, space: Space) -> IndexTable:
        """Work out which cell of this space each slot shows. The engine calls this."""
        return _fixed(np.unique(space.checked_ranks(self.coords, "coords", ObserveError)))
