"""How a kernel says that some fields lie on cells, which lets regions and commands address them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray


class Cells(Protocol):
    """Cells with integer coordinates, numbered from 0 by their rank.

    A coordinate lies within ``sizes``, and its dot product with ``strides`` is its rank. If the
    box has holes, that product indexes ``lookup`` instead, which holds the rank or -1.
    """

    @property
    def cell_count(self) -> int: ...
    @property
    def sizes(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def lookup(self) -> NDArray[np.int32] | None: ...
    def ranks(self, coords: Any) -> NDArray[np.int64]: ...


@dataclass(frozen=True)
class Geometry:
    """What a kernel keeps in its ``geometry`` attribute.

    Parameters
    ----------
    space : Cells
    fields : tuple of str
        Float32 ``world_major`` fields of shape (cells,) or (cells, components). Ids count only these.
    centres : str, optional
        An int32 field of shape (agents,), bounded to the ranks, with each agent's cell.
        Agent regions are centred there unless a call gives other centres.
    """

    space: Cells
    fields: tuple[str, ...]
    centres: str | None = None


@dataclass(frozen=True, eq=False)
class IndexTable:
    """A compiled region. Around the cell c, slot s shows the cell ``cells[origins[c] + offsets[s]]``.

    A slot is invalid where ``offsets`` or ``cells`` is -1. A fixed region has no ``origins``.
    Pooling needs ``offsets`` to have two axes.
    """

    cells: NDArray[np.int32]
    offsets: NDArray[np.int32]
    origins: NDArray[np.int32] | None = None


@runtime_checkable
class Region(Protocol):
    """Which cells an ``ObsEntry`` shows."""

    def compile(self, space: Any) -> IndexTable | None:
        """Its table, or ``None`` for every cell by rank. Raises ``ObserveError`` if it does not fit the space."""
