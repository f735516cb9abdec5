"""Works out a small window around every centre in advance, so that observing it looks nothing up twice."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from operant.engine.geometry import IndexTable

MAX_ENTRIES = 2**16  # centres times slots. More would crowd the fields out of the cache.
PAIRS_PER_ROUND = 4  # as in sampler.pyx


class Listing(NamedTuple):
    """A fixed region has one centre. Every list is as long as the longest, by repeating its first pair."""

    pairs: NDArray[np.uint16]  # [centre, pair, 2]: a valid slot and the cell that it shows
    valid: NDArray[np.uint8]  # [centre, slot]


def list_window(table: IndexTable) -> Listing | None:
    """The listing of a table without pooling, or ``None`` if it is too large or some centre sees no cell."""
    origins = np.zeros(1, np.int32) if table.origins is None else table.origins
    if origins.size * table.offsets.size > MAX_ENTRIES or table.cells.size > MAX_ENTRIES or table.cells.max() >= 2**16:
        return None
    return _listing(table.cells.tobytes(), table.offsets.tobytes(), origins.tobytes())


@functools.lru_cache(maxsize=8)  # so that fields and agents with the same window share the memory
def _listing(*arrays: bytes) -> Listing | None:
    cells, offsets, origins = (np.frombuffer(array, np.int32) for array in arrays)
    shown = np.where(offsets < 0, -1, cells[origins[:, None] + np.maximum(offsets, 0)])
    valid = shown >= 0
    counts = valid.sum(axis=1, keepdims=True)
    if not counts.all():
        return None
    places = np.arange(counts.max() + -counts.max() % PAIRS_PER_ROUND)
    valid_first = np.argsort(~valid, axis=1, kind="stable")
    slots = np.take_along_axis(valid_first, np.where(places < counts, places, 0), axis=1)
    pairs = np.stack([slots, np.take_along_axis(shown, slots, axis=1)], axis=2)
    return Listing(np.ascontiguousarray(pairs, np.uint16), np.ascontiguousarray(valid, np.uint8))
