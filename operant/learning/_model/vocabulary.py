"""The values that a policy's seen categories are known to take. Three of its statistics hold them.

``usual_values`` has each cell's commonest value, which adds nothing to the first layer, so that a mostly empty grid
costs few additions. Entry k of ``category_cells`` and ``category_values`` gives another value of some cell the k-th
of the embedding's last rows. A cell of -1 marks a free entry. Any other value counts as the nearest known one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import check_elements, first
from operant.engine import ConfigError
from operant.learning._model.treatment import MAX_VALUES

NAMES = "usual_values", "category_cells", "category_values"
_LIMIT = 2**52


class Lookup(NamedTuple):
    """A vocabulary, sorted for searching. Row c of each table is for the c-th seen cell.

    Attributes
    ----------
    values : float64, shape (cells, slots)
        Ascending, and padded with infinity. Every row ends in it.
    limits : float64, shape (cells, slots)
        The midpoint of each value and the next. An input's slot is the number of these that are below it.
    entries : int32, shape (cells, slots)
        Each slot's entry, or -1 for the usual value and for padding.
    usual : float64, shape (cells,)
    """

    values: NDArray[np.float64]
    limits: NDArray[np.float64]
    entries: NDArray[np.int32]
    usual: NDArray[np.float64]

    def find(self, cells: NDArray[np.intp], values: NDArray[np.float64]) -> NDArray[np.int32]:
        """The entries of these values of these cells. The two broadcast."""
        slots = np.zeros(np.broadcast_shapes(cells.shape, values.shape), np.intp)
        last = self.limits.shape[1] - 1
        for bit in reversed(range((last - 1).bit_length())):  # a binary search
            slots += (values > self.limits[cells, np.minimum(slots + 2**bit - 1, last)]) * 2**bit
        return self.entries[cells, slots]


def lookup_of(usual: NDArray[np.float64], cells: NDArray[np.float64], values: NDArray[np.float64]) -> Lookup:
    """From the three statistics. It refuses any that are not a vocabulary."""
    for name, array in zip(NAMES, (usual, cells, values), strict=True):
        low, high = (-1, len(usual) - 1) if name == "category_cells" else (-_LIMIT, _LIMIT)
        is_valid = (array >= low) & (array <= high) & (array == np.floor(array))
        check_elements(is_valid, array, f"statistics[{name!r}]", f"an integer from {low} to {high}", ConfigError)
    (used,) = (cells >= 0).nonzero()
    owners = np.concatenate([np.arange(len(usual)), cells[used].astype(np.intp)])
    known, entries = np.concatenate([usual, values[used]]), np.concatenate([np.full(len(usual), -1), used])
    order = np.lexsort((known, owners))
    owners, known, entries = owners[order], known[order], entries[order]
    if (repeats := (np.diff(owners) == 0) & (np.diff(known) == 0)).any():
        (k,) = first(repeats)
        raise ConfigError(f"statistics['category_values'] must not repeat, but cell {owners[k]} has {known[k]:g} twice")
    slots = np.arange(len(owners)) - np.searchsorted(owners, owners)
    if slots.max() >= MAX_VALUES:
        raise ConfigError(f"statistics['category_cells'] may give a cell {MAX_VALUES} values, but gives more")

    shape = len(usual), slots.max() + 2
    lookup = Lookup(np.full(shape, np.inf), np.full(shape, np.inf), np.full(shape, -1, np.int32), usual.copy())
    lookup.values[owners, slots], lookup.entries[owners, slots] = known, entries
    lookup.limits[:, :-1] = lookup.values[:, :-1] / 2 + lookup.values[:, 1:] / 2
    return lookup


class ByteLookup(NamedTuple):
    """For the cells that are bytes: each one's usual byte, and the entries by [byte, cell]."""

    usual: NDArray[np.uint8]
    entries: NDArray[np.int32]


def byte_lookup_of(lookup: Lookup, codes: NDArray[np.str_]) -> ByteLookup:
    """``codes`` has the dtype character of each cell."""
    (cells,) = np.isin(codes, ["b", "B", "?"]).nonzero()
    usual, entries = np.zeros(len(codes), np.uint8), np.zeros((256 if len(cells) else 0, len(codes)), np.int32)
    if len(cells):
        is_signed, byte = codes[cells] == "b", np.arange(256.0)[:, None]
        entries[:, cells] = lookup.find(cells, byte - 256 * (is_signed & (byte > 127)))
        usual[cells] = lookup.usual[cells] % 256
        is_wrong = entries[usual[cells], cells] >= 0  # as a usual value beyond a byte's range would be
        if is_wrong.any():
            cell = cells[is_wrong][0]
            raise ConfigError(f"statistics['usual_values'][{cell}] is {lookup.usual[cell]:g}, but must fit its byte")
    return ByteLookup(usual, entries)
