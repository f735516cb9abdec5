"""The seven spaces: which cells exist, their order, their neighbours and the distances between them."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant._utils.validation import Choice, Integer, real_array
from operant.engine import ArgumentError, BatchError, ConfigError
from operant.engine.errors import refuse_too_large
from operant.lattice._arguments import as_instances, as_point

MAX_CELLS = 2**26
MAX_COORDINATES = 16
EDGES = ("Absorb", "Clamp", "Wrap")

_EDGE = Choice(EDGES, ignore="_")
_SIZE_ARGUMENTS = ("length", "rows", "cols", "w", "h", "d")

Offset = tuple[int, ...]


class Norm(NamedTuple):
    """Twice the distance along ``axes`` is the greatest of three weighted terms: max |Δ|, Σ|Δ| and |ΣΔ|."""

    axes: int
    largest: int
    total: int
    signed: int


class Space:
    """The base class of the spaces, which say what cells a lattice has and which are neighbours.

    A cell is named by its coordinates or by its **rank**, which is its index in ``cells`` and in every field. A space
    has at most 16 coordinates, whose sizes may multiply to at most 2²⁶.

    The ``edge`` rule, in any letter case, says where a move across the border leads:

    - ``"Absorb"``: to no cell. A cell on the border has fewer neighbours, so nothing diffuses out.
    - ``"Clamp"``: to the nearest cell on the border, so a cell can be its own neighbour.
    - ``"Wrap"``: to the opposite side.

    Attributes
    ----------
    cell_count : int
        The number of cells.
    sizes : tuple of int
        How many values each coordinate takes.
    shape : tuple of int
        The shape to which a field can be reshaped, such as (rows, cols). For ``Fcc12``, whose box has gaps, it is
        ``(cell_count,)``.
    edges : tuple of str
        The edge rule along each coordinate.
    offsets : tuple of tuples of int
        The changes of coordinates that lead to a cell's neighbours. An agent's default moves are in this order.

    Examples
    --------
    >>> from operant.lattice import Square4
    >>> space = Square4(rows=3, cols=4)
    >>> space.rank((1, 2))
    6
    >>> space.neighbours((0, 0))
    [(1, 0), (0, 1)]
    >>> int(space.distance((0, 0), (2, 3)))
    5
    """

    cell_count: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    shape: tuple[int, ...]
    edges: tuple[str, ...]
    offsets: tuple[Offset, ...]
    norms: tuple[Norm, ...]

    _OFFSETS: ClassVar[tuple[Offset, ...]]
    _NORM: ClassVar[Norm]

    def _lay_out(self, names: Sequence[str], *, first_fastest: bool = False, edge: str | None = None) -> None:
        """Check the arguments. ``names`` has the one that gives the size of each coordinate."""
        own = vars(self)
        for cached in "cells", "lookup", "max_degree":
            own.pop(cached, None)
        for name in names:
            own[name] = Integer(1, MAX_CELLS).check(own[name], f"{type(self).__name__}'s {name}", ConfigError)
        if edge is None:
            edge = own["edge"] = _EDGE.check(own["edge"], "edge rule", ConfigError)
        sizes = tuple(own[name] for name in names)
        own.update(
            sizes=sizes,
            strides=tuple(math.prod(sizes[:k] if first_fastest else sizes[k + 1 :]) for k in range(len(sizes))),
            shape=sizes[::-1] if first_fastest else sizes,
            cell_count=math.prod(sizes),
            edges=(edge,) * len(sizes),
            offsets=self._OFFSETS,
            norms=(self._NORM,),
        )
        self._check_size()

    def _check_size(self) -> None:
        if (box := math.prod(self.sizes)) > MAX_CELLS:
            raise ConfigError(f"a space's sizes may multiply to {MAX_CELLS:,}, but those of {self} make {box:,}")

    def _exists(self) -> NDArray[np.bool_] | None:
        """Which places of the box are cells, in storage order; or ``None`` if all are."""
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in dataclasses.fields(self))  # type: ignore[arg-type]

    @cached_property
    @refuse_too_large("the cells of this space")
    def lookup(self) -> NDArray[np.int32] | None:
        """The rank at each place of a box with gaps, or -1; and ``None`` if there are no gaps.

        A place is the dot product of the coordinates with ``strides``.
        """
        exists = self._exists()
        return None if exists is None else _read_only(np.where(exists, np.cumsum(exists, dtype=np.int32) - 1, -1))

    @cached_property
    @refuse_too_large("the cells of this space")
    def cells(self) -> NDArray[np.int32]:
        """Every cell's coordinates by rank, as a read-only int32 array of shape (cells, coordinates)."""
        return _read_only(np.stack(self.columns(), axis=1))

    @cached_property
    def max_degree(self) -> int:
        """The greatest number of neighbours that any cell has."""
        sizes = {name: min(size, 4) for name, size in vars(self).items() if name in _SIZE_ARGUMENTS}
        small = dataclasses.replace(self, **sizes)  # type: ignore[type-var]  # it has every kind of cell
        return int(np.sum([small.moved(offset) >= 0 for offset in self.offsets], axis=0).max())

    @refuse_too_large("the cells of this space")
    def columns(self, ranks: NDArray[Any] | None = None) -> list[NDArray[np.int32]]:
        """The coordinates of the cells with these ranks, or of all cells, as one array for each coordinate."""
        places = np.arange(self.cell_count, dtype=np.int32) if ranks is None else ranks.astype(np.int32)
        if self.lookup is not None:
            places = np.flatnonzero(self.lookup >= 0).astype(np.int32)[places]
        return [places // stride % size for stride, size in zip(self.strides, self.sizes, strict=True)]

    @refuse_too_large("the cells of this space")
    def ranks_of(self, columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """Like ``ranks``, but from one array for each coordinate. The arrays broadcast."""
        inside: Any = True
        places: Any = 0
        for column, size, stride in zip(columns, self.sizes, self.strides, strict=True):
            inside = inside & (column >= 0) & (column < size)
            places = places + np.where(inside, column, 0) * stride
        return np.where(inside, places if self.lookup is None else self.lookup[places], -1)

    def _coordinates(self, coords: ArrayLike, name: str) -> NDArray[np.int64]:
        array = np.atleast_1d(real_array(coords, name, ArgumentError))
        if array.dtype.kind not in "iu" or array.shape[-1] != len(self.sizes):
            raise ArgumentError(
                f"{name} must be integers with {len(self.sizes)} coordinates along the last axis, "
                f"but are {array.dtype} with shape {array.shape}"
            )
        return array.astype(np.int64)

    @refuse_too_large("the cells of this space")
    def ranks(self, coords: ArrayLike) -> NDArray[np.int64]:
        """The ranks of many cells, whose coordinates lie along the last axis. It is -1 where there is no cell."""
        return self.ranks_of(list(np.moveaxis(self._coordinates(coords, "coords"), -1, 0))).astype(np.int64)

    def rank(self, coord: ArrayLike) -> int:
        """The rank of the cell with these coordinates. It raises ``ArgumentError`` if there is no such cell."""
        return self.checked_rank(as_point(coord, "coord", ArgumentError), "coord", ArgumentError)

    def checked_rank(self, coord: Offset, name: str, error: type[BatchError]) -> int:
        """Like ``rank``, but it raises ``error``, with a message that calls the argument ``name``."""
        if len(coord) != len(self.sizes) or (rank := int(self.ranks(coord))) < 0:
            raise error(f"{name} is {coord}, which is not a cell of {self}")
        return rank

    def checked_ranks(self, coords: Sequence[Sequence[int]], name: str, error: type[BatchError]) -> NDArray[np.int64]:
        """Like ``checked_rank``, for a list of cells."""
        nowhere = (-1,) * len(self.sizes)
        ranks = self.ranks([coord if len(coord) == len(nowhere) else nowhere for coord in coords])
        k = int(ranks.argmin())
        self.checked_rank(tuple(coords[k]), f"{name}[{k}]", error)
        return ranks

    @refuse_too_large("the cells of this space")
    def moved(
        self, offset: Sequence[int], columns: Sequence[NDArray[Any]] | None = None, *, slide: bool = False
    ) -> NDArray[np.int32]:
        """The rank that each cell reaches by this offset under the edge rule, or -1 where it reaches no cell.

        ``columns`` picks the cells to start from, in the form that the method ``columns`` returns. With ``slide``, an
        ``"Absorb"`` edge acts like ``"Clamp"``.
        """
        if len(offset) != len(self.sizes):
            raise ConfigError(f"an offset in {self} has {len(self.sizes)} coordinates, but this is {tuple(offset)}")
        targets = list(columns or self.columns())
        for k, (step, size, edge) in enumerate(zip(offset, self.sizes, self.edges, strict=True)):
            if step and edge == "Wrap":
                targets[k] = (targets[k] + step) % size
            elif step:
                targets[k] = np.clip(targets[k] + step, 0, size - 1) if slide or edge == "Clamp" else targets[k] + step
        return self.ranks_of(targets).astype(np.int32, copy=False)

    def neighbours(self, coord: ArrayLike) -> list[Offset]:
        """The coordinates of a cell's neighbours, in the order of ``offsets``.

        Under ``"Wrap"`` or ``"Clamp"``, the list can have repeats or the cell itself.
        """
        columns = self.columns(np.array([self.rank(coord)]))
        ranks = np.concatenate([self.moved(offset, columns) for offset in self.offsets])
        return list(zip(*(column.tolist() for column in self.columns(ranks[ranks >= 0])), strict=True))

    @refuse_too_large("the cells of this space")
    def length_of(self, deltas: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """The distance that these changes of coordinates cover, without wrapping. The arrays broadcast."""
        twice: Any = 0
        remaining = iter(deltas)
        for norm in self.norms:
            own = np.array(np.broadcast_arrays(*itertools.islice(remaining, norm.axes)))
            terms = norm.largest * abs(own).max(0), norm.total * abs(own).sum(0), norm.signed * abs(own.sum(0))
            twice = twice + np.max(terms, axis=0)
        return (twice + 1) // 2

    @refuse_too_large("the cells of this space")
    def distance(self, a: ArrayLike, b: ArrayLike) -> Any:
        """The distance between cells, whose coordinates lie along the last axis. The other axes broadcast."""
        first, second = self._coordinates(a, "a"), self._coordinates(b, "b")
        for name, coords in ("a", first), ("b", second):
            if (outside := self.ranks(coords) < 0).any():
                raise ArgumentError(f"{name} has {coords[outside][0].tolist()}, which is not a cell of {self}")
        deltas = [
            np.minimum(abs(delta), size - abs(delta)) if edge == "Wrap" else delta
            for delta, size, edge in zip(np.moveaxis(second - first, -1, 0), self.sizes, self.edges, strict=True)
        ]
        return self.length_of(deltas)[()]


def _read_only(array: NDArray[Any]) -> NDArray[np.int32]:
    return np.frombuffer(array.astype(np.int32).tobytes(), np.int32).reshape(array.shape)


@dataclass(frozen=True)
class Line1D(Space):
    """A row of cells, each with two neighbours.

    Parameters
    ----------
    length : int
        The number of cells.
    edge : str
        ``"Absorb"``, ``"Clamp"`` or ``"Wrap"``, as described in ``operant.lattice.Space``.
    """

    length: int
    edge: str = "Absorb"

    _OFFSETS = ((-1,), (1,))
    _NORM = Norm(1, 0, 2, 0)

    def __post_init__(self) -> None:
        self._lay_out(["length"])


@dataclass(frozen=True)
class Ring1D(Space):
    """A row of cells whose ends are joined.

    Parameters
    ----------
    length : int
        The number of cells.
    """

    length: int

    _OFFSETS = Line1D._OFFSETS
    _NORM = Line1D._NORM

    def __post_init__(self) -> None:
        self._lay_out(["length"], edge="Wrap")


@dataclass(frozen=True)
class _Square(Space):
    rows: int
    cols: int
    edge: str = "Absorb"

    def __post_init__(self) -> None:
        self._lay_out(["rows", "cols"])


class Square4(_Square):
    """A grid of cells (row, col), each with four neighbours: up, down, left and right.

    A cell's rank is ``row * cols + col``, and the distance is |Δrow| + |Δcol|.

    Parameters
    ----------
    rows, cols : int
        The size of the grid.
    edge : str
        ``"Absorb"``, ``"Clamp"`` or ``"Wrap"``, as described in ``operant.lattice.Space``.
    """

    _OFFSETS = ((-1, 0), (1, 0), (0, -1), (0, 1))
    _NORM = Norm(2, 0, 2, 0)


class Square8(_Square):
    """A grid in which the four diagonal cells are neighbours too, so the distance is the larger of |Δrow| and |Δcol|.

    Parameters
    ----------
    rows, cols, edge
        As in ``Square4``.
    """

    _OFFSETS = (*Square4._OFFSETS, (-1, -1), (-1, 1), (1, -1), (1, 1))
    _NORM = Norm(2, 2, 0, 0)


@dataclass(frozen=True)
class Hex2D(Space):
    """A parallelogram of hexagons with axial coordinates (q, r), each with six neighbours.

    A cell's rank is ``r * cols + q``, and the distance is the largest of |Δq|, |Δr| and |Δq + Δr|. The neighbours lie
    at (1, 0), (1, -1), (0, -1), (-1, 0), (-1, 1) and (0, 1). The edge rule is always ``"Absorb"``.

    Parameters
    ----------
    rows : int
        How many values r takes.
    cols : int
        How many values q takes.
    """

    rows: int
    cols: int

    _OFFSETS = ((1, 0), (1, -1), (0, -1), (-1, 0), (-1, 1), (0, 1))
    _NORM = Norm(2, 2, 0, 2)

    def __post_init__(self) -> None:
        self._lay_out(["cols", "rows"], first_fastest=True, edge="Absorb")


@dataclass(frozen=True)
class Fcc12(Space):
    """A face-centred cubic crystal, in which each cell has twelve neighbours.

    Its cells are the points (x, y, z) of a box for which x + y + z is even. They are ranked with x varying fastest. The
    distance is the larger of max |Δ| and ½ Σ|Δ|, over the three coordinates.

    Parameters
    ----------
    w, h, d : int
        The size of the box along x, y and z.
    edge : str
        ``"Absorb"``, or ``"Wrap"``, which needs three even sizes. ``"Clamp"`` acts as ``"Absorb"``.
    """

    w: int
    h: int
    d: int
    edge: str = "Absorb"

    _OFFSETS = (
        *((1, 1, 0), (-1, 1, 0), (1, -1, 0), (-1, -1, 0)),
        *((1, 0, 1), (-1, 0, 1), (1, 0, -1), (-1, 0, -1)),
        *((0, 1, 1), (0, -1, 1), (0, 1, -1), (0, -1, -1)),
    )
    _NORM = Norm(3, 2, 1, 0)

    def __post_init__(self) -> None:
        self._lay_out(["w", "h", "d"], first_fastest=True)
        if self.edge == "Wrap" and any(size % 2 for size in self.sizes):
            raise ConfigError(f"to wrap, Fcc12 needs three even sizes, but has {self.sizes}")
        count = (math.prod(self.sizes) + 1) // 2
        vars(self).update(cell_count=count, shape=(count,), edges=("Wrap" if self.edge == "Wrap" else "Absorb",) * 3)

    def _exists(self) -> NDArray[np.bool_]:
        z, y, x = (axis % 2 == 1 for axis in np.ogrid[: self.d, : self.h, : self.w])
        return ~(x ^ y ^ z).reshape(-1)


@dataclass(frozen=True)
class ProductSpace(Space):
    """Every combination of one cell from each of several spaces, such as floors of hexagons.

    A cell's coordinates are those of the components, joined, and the last component varies fastest in the rank. A
    neighbour differs in exactly one component, and each component's neighbours are listed in turn. The distance is the
    sum of the components' distances.

    Parameters
    ----------
    components : list of Space
        For example ``[Hex2D(6, 6), Line1D(3)]``.
    """

    components: Sequence[Space]

    def __post_init__(self) -> None:
        parts = as_instances(self.components, "components", Space, MAX_COORDINATES)
        widths, boxes = [len(part.sizes) for part in parts], [math.prod(part.sizes) for part in parts]
        if sum(widths) > MAX_COORDINATES:
            raise ConfigError(f"a space may have {MAX_COORDINATES} coordinates, but this one has {sum(widths)}")
        vars(self).clear()
        vars(self).update(
            {name: sum((getattr(part, name) for part in parts), ()) for name in ("sizes", "shape", "edges", "norms")},
            components=parts,
            cell_count=math.prod(part.cell_count for part in parts),
            strides=tuple(step * math.prod(boxes[k + 1 :]) for k, part in enumerate(parts) for step in part.strides),
            offsets=tuple(
                (0,) * sum(widths[:k]) + offset + (0,) * sum(widths[k + 1 :])
                for k, part in enumerate(parts)
                for offset in part.offsets
            ),
        )
        self._check_size()

    def _exists(self) -> NDArray[np.bool_] | None:
        if self.cell_count == math.prod(self.sizes):
            return None
        exists = np.ones(1, bool)
        for part in self.components:
            own = np.ones(part.cell_count, bool) if part.lookup is None else part.lookup >= 0
            exists = np.logical_and.outer(exists, own).reshape(-1)
        return exists

    @cached_property
    def max_degree(self) -> int:
        return sum(part.max_degree for part in self.components)
