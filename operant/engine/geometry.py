"""How a kernel says that some fields hold a value for each cell of a grid, for regions and commands."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray


class Cells(Protocol):
    """The protocol of a grid, such as ``operant.lattice.Square4``.

    Its cells have integer coordinates, and are numbered from 0. A cell's number is called its rank.

    Attributes
    ----------
    cell_count : int
        The number of cells.
    sizes : tuple of int
        Each coordinate is at least 0, and less than its size.
    strides : tuple of int
        The dot product of a cell's coordinates with these is its rank, unless there is a ``lookup``.
    lookup : int32 array or None
        For a grid in which some coordinates are not cells. The dot product then indexes this array, which holds the
        rank, or -1 where there is no cell.
    """

    @property
    def cell_count(self) -> int: ...
    @property
    def sizes(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def lookup(self) -> NDArray[np.int32] | None: ...

    def ranks(self, coords: Any) -> NDArray[np.int64]:
        """Return the ranks of the cells whose coordinates are along the last axis, with -1 where there is no cell."""


@dataclass(frozen=True)
class Geometry:
    """Says which of a kernel's fields hold a value for each cell of a grid. Keep it in the kernel's ``geometry``.

    Regions in observations, and commands, can then address those fields by cell.

    Parameters
    ----------
    space : Cells
        The grid.
    fields : tuple of str
        The names of float32 ``world_major`` fields of shape (cells,) or (cells, components). A field's id is its
        place in this tuple.
    centres : str, optional
        The name of an int32 field of shape (agents,), which holds the rank of each agent's cell. It must be declared
        with ``low=0`` and ``high=space.cell_count - 1``. Agent regions are centred there, unless a call gives other
        centres.
    """

    space: Cells
    fields: tuple[str, ...]
    centres: str | None = None


@dataclass(frozen=True, eq=False)
class IndexTable:
    """A region as arrays of indices, which ``Region.compile`` returns.

    Around the centre of rank ``c``, slot ``s`` of the observation shows the cell of rank
    ``cells[origins[c] + offsets[s]]``. The slot is invalid if that offset or that rank is -1.

    Parameters
    ----------
    cells : int32 array
        Ranks, or -1.
    offsets : int32 array
        One for each slot, or -1. For pooling it must have two axes.
    origins : int32 array, shape (cell_count,), optional
        A place in ``cells`` for each centre. A fixed region has none, and its offsets count from 0.
    """

    cells: NDArray[np.int32]
    offsets: NDArray[np.int32]
    origins: NDArray[np.int32] | None = None


@runtime_checkable
class Region(Protocol):
    """The protocol of an object that says which cells an ``ObsEntry`` shows, such as ``operant.lattice.AgentDisk``."""

    def compile(self, space: Any) -> IndexTable | None:
        """Return the region's ``IndexTable`` on the grid ``space``, or ``None`` for all its cells in order of rank.

        It raises ``ObserveError`` if the region does not fit that grid.
        """
