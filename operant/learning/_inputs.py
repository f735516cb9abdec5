"""How the observations of a space become a network's inputs."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from operant._utils.spaces import flat_bounds
from operant._utils.validation import check_elements, real_array
from operant.adapters.internal import Leaf, ObservationPacking
from operant.engine import ArgumentError, ConfigError

# A cell of an integer Box is categorical if it has this many values. With two, a number says as much.
_MIN_CATEGORIES, _MAX_CATEGORIES = 3, 16


class Cells(NamedTuple):
    """For each value of one leaf: how many categories it has, or 0 for a number, and the first category."""

    counts: NDArray[np.int64]
    low: NDArray[np.int64]


def _cells(leaf: Leaf) -> Cells:
    if leaf.dtype.kind in "fb" or isinstance(leaf.space, spaces.MultiBinary):
        return Cells(np.zeros(leaf.size, np.int64), np.zeros(leaf.size, np.int64))
    low, high = flat_bounds(leaf.space)
    counts = high.astype(np.float64) - low + 1
    if isinstance(leaf.space, spaces.Box):
        small = (counts >= _MIN_CATEGORIES) & (counts <= _MAX_CATEGORIES) & (np.abs(low.astype(float)) < 2**52)
        counts = np.where(small, counts, 0)
    return Cells(np.minimum(counts, 2**32).astype(np.int64), np.where(counts > 0, low, 0).astype(np.int64))


class InputLayout:
    """Each value of an observation is a number, which is standardized, or a category, which has an embedding.

    Attributes
    ----------
    packing : ObservationPacking
        Compiled code reads observations as its rows.
    cells : list of Cells
        One for each leaf.
    mask_leaf : int or None
        The place among the leaves of an ``action_mask`` key.
    segments : list of tuples
        The runs of like values in a row: dtype character, offset in bytes, length, and whether they are categories.
    """

    def __init__(self, space: Space[Any]) -> None:
        self.packing = ObservationPacking(space, "observation_space")
        leaves = self.packing.leaves
        self.cells = [_cells(leaf) for leaf in leaves]
        self.row_bytes: int = self.packing.record.itemsize
        self.mask_leaf = next((k for k, leaf in enumerate(leaves) if leaf.path == ("action_mask",)), None)
        counts, low = (np.concatenate(column) for column in zip(*self.cells, strict=True))
        self.category_counts, self.category_low = counts[counts > 0], low[counts > 0]
        self.num_numbers, self.num_categories = int((counts == 0).sum()), int(counts.sum())
        self.segments: list[tuple[str, int, int, bool]] = []
        for leaf, cells in zip(leaves, self.cells, strict=True):
            if leaf.dtype.itemsize > 8 or not leaf.dtype.isnative:
                raise ConfigError(f"observation_space{leaf.subscripts} must be a native dtype of 64 bits or fewer")
            edges = [0, *(np.flatnonzero(np.diff(cells.counts > 0)) + 1).tolist(), leaf.size]
            for start, stop in pairwise(edges):
                offset = leaf.start + start * leaf.dtype.itemsize
                if stop > start:
                    self.segments.append((leaf.dtype.char, offset, stop - start, bool(cells.counts[start])))

    def reads_alike(self, other: InputLayout) -> bool:
        """Whether both take the same rows in the same way. The bounds of numbers do not matter."""
        forms = [[(leaf.path, leaf.shape, leaf.dtype) for leaf in each.packing.leaves] for each in (self, other)]
        same_counts = np.array_equal(self.category_counts, other.category_counts)
        same_cells = same_counts and np.array_equal(self.category_low, other.category_low)
        return forms[0] == forms[1] and self.segments == other.segments and same_cells

    def rows(self, observations: Any) -> tuple[NDArray[Any], bool]:
        """A caller's observations as contiguous rows, and whether they came with a batch axis."""
        packing = self.packing
        is_nested = isinstance(packing.space, spaces.Dict | spaces.Tuple)
        has_row_shape = getattr(observations, "shape", ())[1:] == packing.flat.shape != packing.space.shape
        if has_row_shape or (is_nested and not isinstance(observations, Mapping | tuple)):
            packed = real_array(observations, "observations", ArgumentError)
            parts = packing.split(packed)
        else:
            parts = [leaf.find(observations, "observations") for leaf in packing.leaves]
        arrays = [_checked(leaf, part) for leaf, part in zip(packing.leaves, parts, strict=True)]
        batches = [array.shape[: array.ndim - len(packing.leaves[k].shape)] for k, array in enumerate(arrays)]
        if len(set(batches)) > 1:
            raise ArgumentError(f"the parts of observations must have one batch size, but have the axes {batches}")
        count = batches[0][0] if batches[0] else 1
        if len(arrays) == 1 and not packing.as_bytes:
            return np.require(arrays[0].reshape(count, *packing.flat.shape), requirements=["C", "A"]), bool(batches[0])
        return packing.pack(arrays if batches[0] else [array[None] for array in arrays]), bool(batches[0])

    def check_values(self, rows: NDArray[Any], name: str, error: type[Exception]) -> None:
        """Refuse the first number that is not finite, or category that does not exist."""
        for leaf, cells, part in zip(self.packing.leaves, self.cells, self.packing.split(rows), strict=True):
            check_elements(np.isfinite(part), part, name + leaf.subscripts, "finite", error)
            counts, low = cells.counts.reshape(leaf.shape), cells.low.reshape(leaf.shape)
            known = (counts == 0) | ((part >= low) & (part < low + counts))
            check_elements(known, part, name + leaf.subscripts, f"in {leaf.space}", error)


def _checked(leaf: Leaf, values: Any) -> NDArray[Any]:
    """One leaf's values in its dtype."""
    name = "observations" + leaf.subscripts
    if leaf.is_text and np.asarray(values).dtype.kind == "U":
        text = np.array(values, f"U{leaf.size}")
        check_elements(np.asarray(text == values), np.asarray(values), name, f"in {leaf.size} letters", ArgumentError)
        values = text[..., None].view(np.int32)
    array = real_array(values, name, ArgumentError)
    if leaf.shape not in (array.shape, array.shape[1:]):
        raise ArgumentError(f"{name} must have shape {leaf.shape}, or a batch axis before that, but has {array.shape}")
    if array.dtype == leaf.dtype:
        return array
    with np.errstate(invalid="ignore", over="ignore"):
        cast = array.astype(leaf.dtype)
    fits = np.isfinite(cast) if leaf.dtype.kind == "f" else cast == array
    check_elements(fits, array, name, f"a finite value that {leaf.dtype} can hold", ArgumentError)
    return cast
