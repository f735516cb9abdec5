"""How the observations of a space become a network's inputs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from operant._utils.spaces import flat_bounds
from operant._utils.validation import check_elements, real_array
from operant.adapters.internal import Leaf, ObservationPacking
from operant.engine import ArgumentError, ConfigError
from operant.learning._model.treatment import (
    BOTH,
    DECLARED,
    NUMBER,
    SEEN,
    CategoricalChoice,
    Request,
    Treatment,
    check_treatment,
    declared_treatment,
)
from operant.learning._model.vocabulary import ByteLookup, Lookup, byte_lookup_of, lookup_of


class Cells(NamedTuple):
    """For each value of one leaf: its declared categories, or 0, and the first of them, and what else it is."""

    counts: NDArray[np.int64]
    low: NDArray[np.int64]
    is_number: NDArray[np.bool_]
    is_seen: NDArray[np.bool_]


def _cells(leaf: Leaf, kinds: NDArray[np.uint8]) -> Cells:
    counts, low, declared = np.zeros(leaf.size, np.int64), np.zeros(leaf.size, np.int64), kinds == DECLARED
    if declared.any():
        first, last = (bound[declared] for bound in flat_bounds(leaf.space))
        counts[declared], low[declared] = np.minimum(last.astype(np.float64) - first + 1, 2**32), first
    return Cells(counts, low, (kinds == NUMBER) | (kinds == BOTH), kinds >= SEEN)


class InputLayout:
    """Each value of an observation is a number, which is standardized, or a category, which has an embedding.

    Attributes
    ----------
    packing : ObservationPacking
        Compiled code reads observations as its rows.
    treatment : Treatment
    is_plain : bool
        Whether that is the one which the space gives by default.
    cells : list of Cells
        One for each leaf.
    num_categories, num_seen : int
        The embeddings of the declared categories, and the cells that are seen categories.
    mask_leaf : int or None
        The place among the leaves of an ``action_mask`` key.
    segments : list of tuples
        The runs of like values in a row: dtype character, offset in bytes, length, and NUMBER, DECLARED or SEEN.
    """

    def __init__(self, space: Space[Any], categorical: Request = None) -> None:
        self.packing = ObservationPacking(space, "observation_space")
        leaves = self.packing.leaves
        for leaf in leaves:
            if leaf.dtype.itemsize > 8 or not leaf.dtype.isnative:
                raise ConfigError(
                    f"observation_space{leaf.subscripts} must have a dtype of at most 64 bits in native byte order, "
                    f"but has {leaf.dtype}"
                )
        if isinstance(categorical, Treatment):
            check_treatment(self.packing, categorical)
            self.treatment = categorical
        else:
            choice = CategoricalChoice().check(categorical, "categorical", ConfigError)
            self.treatment = declared_treatment(self.packing, choice)
        self.is_plain = categorical is None or self.treatment == declared_treatment(self.packing)
        kinds = np.split(
            np.frombuffer(self.treatment.kinds, np.uint8), np.cumsum([leaf.size for leaf in leaves[:-1]], dtype=int)
        )
        self.cells = list(map(_cells, leaves, kinds))
        self.row_bytes: int = self.packing.record.itemsize
        self.mask_leaf = next((k for k, leaf in enumerate(leaves) if leaf.path == ("action_mask",)), None)
        counts, low, is_number, is_seen = (np.concatenate(column) for column in zip(*self.cells, strict=True))
        self.category_counts, self.category_low = counts[counts > 0], low[counts > 0]
        self.num_numbers, self.num_categories, self.num_seen = (
            int(each.sum()) for each in (is_number, counts, is_seen)
        )
        self.segments: list[tuple[str, int, int, int]] = []
        for leaf, cells in zip(leaves, self.cells, strict=True):
            for kind, chosen in (NUMBER, cells.is_number), (DECLARED, cells.counts > 0), (SEEN, cells.is_seen):
                edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
                for start, stop in edges.reshape(-1, 2).tolist():
                    self.segments.append(
                        (leaf.dtype.char, leaf.start + start * leaf.dtype.itemsize, stop - start, kind)
                    )
        self._latest: tuple[bytes, Lookup, ByteLookup] | None = None

    def reads_alike(self, other: InputLayout) -> bool:
        """Whether this takes the rows of another's space as its own. Only the bounds of declared categories matter."""
        forms = [[(leaf.path, leaf.shape, leaf.dtype) for leaf in each.packing.leaves] for each in (self, other)]
        if forms[0] != forms[1]:
            return False
        theirs = other.cells
        if not self.is_plain:
            kinds = [np.where(cells.counts > 0, DECLARED, NUMBER) for cells in self.cells]
            theirs = list(map(_cells, other.packing.leaves, kinds))
        return all(np.array_equal(a[:2], b[:2]) for a, b in zip(self.cells, theirs, strict=True))

    def lookup(self, statistics: NDArray[np.float64]) -> Lookup:
        """The vocabulary that ends this vector of a policy's statistics. There must be seen categories."""
        return self.lookups(statistics)[0]

    def lookups(self, statistics: NDArray[np.float64]) -> tuple[Lookup, ByteLookup]:
        """That, and its form for the cells that are bytes. They are made again only when the vocabulary changes."""
        capacity, latest = self.treatment.capacity, self._latest
        own = statistics[len(statistics) - self.num_seen - 2 * capacity :]
        if latest is None or latest[0] != own.tobytes():
            lookup = lookup_of(*np.split(own, [self.num_seen, self.num_seen + capacity]))
            codes = [code for code, _, count, kind in self.segments if kind == SEEN for _ in range(count)]
            latest = self._latest = own.tobytes(), lookup, byte_lookup_of(lookup, np.array(codes))
        return latest[1:]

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
        check_elements(
            np.asarray(text == values), np.asarray(values), name, f"at most {leaf.size} characters long", ArgumentError
        )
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
