"""Turns a neighbourhood into loops that add shifted copies of a field, on any space.

In storage order, the neighbour in one direction lies at one of a few distances: one inside the
space, and others at an edge or on another row of a crystal. Each distance is a *term*, with a
mask of the cells to which it applies. A *sweep* adds up to eight terms over a range of cells.
It reads consecutive memory, so it vectorizes without gathers, whatever the width of the space.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TERMS_PER_SWEEP = 8
_TERMS_PER_MASK = 32
_LANES = 16
_SWEEP_COST = 24  # of starting one, in additions of one vector


@dataclass(frozen=True, eq=False)
class _Term:
    shift: int
    weight: float
    start: int  # it applies to no cell outside this range, which is whole vectors
    stop: int
    flags: NDArray[np.uint8]  # one bit for each cell


class _Band(NamedTuple):
    start: int
    stop: int
    terms: frozenset[int]

    @property
    def cost(self) -> float:
        sweeps = max(1, -(-len(self.terms) // TERMS_PER_SWEEP))
        return sweeps * _SWEEP_COST + (len(self.terms) + 2 * sweeps) * (self.stop - self.start) / _LANES


class Sweep(NamedTuple):
    """Term k applies to the cells whose mask has bit ``first_bit + k``."""

    start: int
    stop: int
    masks: NDArray[np.uint32]  # from `start` on
    first_bit: int
    shifts: list[int]
    weights: list[float]
    continues: bool  # adds to what the sweep before it left


def _terms(targets: NDArray[np.int32], weight: float) -> Iterable[_Term]:
    shifts, left = targets - np.arange(len(targets), dtype=np.int32), targets >= 0
    while left.any():
        start = int(left.argmax())
        hit = left & (shifts == shifts[start])
        stop = len(hit) - int(hit[::-1].argmax())
        yield _Term(int(shifts[start]), weight, start - start % _LANES, stop + -stop % _LANES, np.packbits(hit))
        left &= ~hit


def _bands(terms: list[_Term], cells: int) -> list[_Band]:
    """Ranges of cells, split where leaving out terms saves more than another sweep costs."""
    cuts = sorted({0, cells, *(min(cut, cells) for term in terms for cut in (term.start, term.stop))})
    bands: list[_Band] = []
    for start, stop in itertools.pairwise(cuts):
        band = _Band(start, stop, frozenset(k for k, term in enumerate(terms) if term.start <= start < term.stop))
        while bands and (both := _Band(bands[-1].start, stop, bands[-1].terms | band.terms)).cost <= (
            bands[-1].cost + band.cost
        ):
            bands.pop()
            band = both
        bands.append(band)
    return bands


def plan_sweeps(
    cells: int, directions: Iterable[tuple[NDArray[np.int32], float]]
) -> tuple[list[Sweep], NDArray[np.float32]]:
    """The sweeps that add up these directions in order, and how many of them each cell has.

    A direction is each cell's neighbour, or -1, with a weight.
    """
    terms: list[_Term] = []
    counts = np.zeros(cells, np.float32)
    for targets, weight in directions:
        terms += _terms(targets, weight)
        counts += targets >= 0
    sweeps = []
    for start, stop, chosen in _bands(terms, cells):
        own = [terms[k] for k in sorted(chosen)]
        for k in range(0, max(1, len(own)), TERMS_PER_SWEEP):
            if k % _TERMS_PER_MASK == 0:
                masks = np.zeros(stop - start, np.uint32)
            some = own[k : k + TERMS_PER_SWEEP]
            for bit, term in enumerate(some, k % _TERMS_PER_MASK):
                masks |= np.unpackbits(term.flags[start // 8 :], count=stop - start).astype(np.uint32) << np.uint32(bit)
            shifts, weights = [term.shift for term in some], [term.weight for term in some]
            sweeps.append(Sweep(start, stop, masks, k % _TERMS_PER_MASK, shifts, weights, k > 0))
    return sweeps, counts
