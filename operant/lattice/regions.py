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
    if math.prod(padded) > 2 * MAX_CELLS:
        raise ObserveError(f"{region} may reach {2 * MAX_CELLS:,} places around {space}, but reaches more")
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
            raise ObserveError(f"at least {_MIN_COVERAGE:.0%} of {region} must be valid, but {share:.1%} is")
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
    """Every cell, by rank. It is the default."""

    def compile(self, space: Space) -> None:
        return None


@dataclass(frozen=True)
class AgentRect:
    """The box that reaches ``half_extent[k]`` each way along coordinate k from an agent, coordinate 0 slowest."""

    half_extent: Sequence[int]

    def __post_init__(self) -> None:
        vars(self).update(half_extent=as_point(self.half_extent, "half_extent", ObserveError, low=0))

    @refuse_too_large("this region")
    def compile(self, space: Space) -> IndexTable:
        if len(self.half_extent) != len(space.sizes):
            raise ObserveError(f"{self} must have one half-extent for each of {len(space.sizes)} coordinates")
        return _window(self, space, self.half_extent)


@dataclass(frozen=True)
class AgentDisk:
    """The ``AgentRect`` of this reach, in which the slots farther than ``radius`` are invalid."""

    radius: int

    def __post_init__(self) -> None:
        vars(self).update(radius=_reach(self.radius, "radius"))

    @refuse_too_large("this region")
    def compile(self, space: Space) -> IndexTable:
        return _window(self, space, [self.radius] * len(space.sizes), self.radius)


@dataclass(frozen=True)
class Rect:
    """The cells from the corner ``min`` to the corner ``max``, both included, by rank."""

    min: Sequence[int]
    max: Sequence[int]

    def __post_init__(self) -> None:
        vars(self).update(min=as_point(self.min, "min", ObserveError), max=as_point(self.max, "max", ObserveError))

    @refuse_too_large("this region")
    def compile(self, space: Space) -> IndexTable:
        for name in "min", "max":
            space.checked_rank(getattr(self, name), f"the {name} of Rect", ObserveError)
        if np.greater(self.min, self.max).any():
            raise ObserveError(f"min must not exceed max in any coordinate, but does in {self}")
        return _fixed(np.flatnonzero(((space.cells >= self.min) & (space.cells <= self.max)).all(axis=1)))


@dataclass(frozen=True)
class Disk:
    """The cells within ``radius`` hops of ``center``, by rank. On ``Hex2D`` it is a masked box, r slowest."""

    center: Sequence[int]
    radius: int

    def __post_init__(self) -> None:
        vars(self).update(center=as_point(self.center, "center", ObserveError), radius=_reach(self.radius, "radius"))

    @refuse_too_large("this region")
    def compile(self, space: Space) -> IndexTable:
        return _within(self, space, tuple(self.center), self.radius)


@dataclass(frozen=True)
class Neighbours:
    """The same cells as ``Disk(center, depth)``."""

    center: Sequence[int]
    depth: int

    def __post_init__(self) -> None:
        vars(self).update(center=as_point(self.center, "center", ObserveError), depth=_reach(self.depth, "depth"))

    @refuse_too_large("this region")
    def compile(self, space: Space) -> IndexTable:
        return _within(self, space, tuple(self.center), self.depth)


@dataclass(frozen=True)
class Coords:
    """The listed cells, by rank and without repeats."""

    coords: Sequence[Sequence[int]]

    def __post_init__(self) -> None:
        vars(self).update(coords=as_points(self.coords, "coords", ObserveError))
        if not self.coords:
            raise ObserveError("Coords needs at least one cell, but has none")

    @refuse_too_large("this region")
    def compile(self, space: Space) -> IndexTable:
        return _fixed(np.unique(space.checked_ranks(self.coords, "coords", ObserveError)))
