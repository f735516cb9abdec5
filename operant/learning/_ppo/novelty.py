"""A bonus for observations that have seldom been seen, from counts of their hashes (Tang and others, 2017)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.hashing import GOLDEN_GAMMA, mix64_in_place
from operant.adapters.internal import ObservationPacking
from operant.learning._rollout import Rollout

TABLE_SIZE = 2**18
# With this many floats, a cell is one deviation wide. Its width is in proportion to their number, since on a fine grid
# with many axes every observation would be new.
_FLOATS_FOR_UNIT_CELLS = 8
_OUTGROWN = 2  # the grid is drawn again when some deviation is this many times the one that it was drawn for
_SAMPLED_ROWS = 1024  # at least, of a rollout that has them, for the deviations
_CHUNK_BYTES = 2**18  # of observations at a time, which bounds the temporary arrays


def _hash_rows(parts: Sequence[NDArray[Any]]) -> NDArray[np.uint64]:
    """A hash of the bytes in each row of these [row, column] arrays."""
    columns = [np.ascontiguousarray(part).view(np.uint8) for part in parts]
    padding = np.zeros((len(parts[0]), -sum(each.shape[1] for each in columns) % 8), np.uint8)
    words = np.concatenate([*columns, padding], axis=1).view(np.uint64)
    words += np.arange(1, words.shape[1] + 1, dtype=np.uint64) * GOLDEN_GAMMA
    # Without the last mix, two values that collide in one column would do so whatever the other columns hold.
    return mix64_in_place(mix64_in_place(words).sum(axis=1))


def _mean(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.cumsum(values, axis=0)[-1] / len(values)  # unlike a sum, in a fixed order


class Novelty:
    """Counts each agent's observations, with integers taken exactly and floats by their cell in a grid.

    Attributes
    ----------
    state : dict of arrays
        The counts and the grid.
    """

    def __init__(self, packing: ObservationPacking, weight: float) -> None:
        self._packing, self._weight = packing, weight
        floats = sum(leaf.size for leaf in packing.leaves if leaf.dtype.kind == "f")
        self._visits, self._mean, self._deviation = np.zeros(TABLE_SIZE, np.int64), np.zeros(floats), np.zeros(floats)
        self.state = {"visits": self._visits, "grid_mean": self._mean, "grid_deviation": self._deviation}

    def add_bonus(self, rollouts: Sequence[Rollout], remaining: float) -> Sequence[Rollout]:
        """Rollouts with the bonus in their rewards, while over half of the run is ``remaining``.

        Its mean is zero, or else it would pay for staying alive, and keep an agent from a goal that ends the episode.
        """
        weight = self._weight * (2 * remaining - 1)
        active = np.stack([each.active for each in rollouts])
        if weight <= 0 or not active.any():
            return rollouts
        observations = np.concatenate([each.observations[each.active] for each in rollouts])
        agents = np.arange(len(rollouts), dtype=np.int32).repeat(np.count_nonzero(active, axis=(1, 2)))
        novelty = 1 / np.sqrt(self.visit(observations, agents))
        bonus = np.zeros(active.shape)
        bonus[active] = weight * (novelty - _mean(novelty))
        return [replace(each, rewards=each.rewards + own) for each, own in zip(rollouts, bonus, strict=True)]

    def visit(self, observations: NDArray[Any], agents: NDArray[np.int32]) -> NDArray[np.int64]:
        """Count all these packed rows, and then return the count of each."""
        step = max(1, _CHUNK_BYTES // self._packing.record.itemsize)
        chunks = [slice(start, start + step) for start in range(0, len(observations), step)]
        with np.errstate(all="ignore"):  # an overflow is reported with the weights
            self._fit_grid(self._split(observations[:: max(1, len(observations) // _SAMPLED_ROWS)])[0])
            slots = np.concatenate([self._slots(observations[chunk], agents[chunk]) for chunk in chunks])
        np.add.at(self._visits, slots, 1)
        return self._visits[slots]

    def _split(self, observations: NDArray[Any]) -> tuple[NDArray[np.float64], list[NDArray[Any]]]:
        """All the floats together, and each other leaf, as [row, column] arrays."""
        parts = [part.reshape(len(part), -1) for part in self._packing.split(observations)]
        floats = [np.empty((len(observations), 0)), *(part for part in parts if part.dtype.kind == "f")]
        return np.concatenate(floats, axis=1), [part for part in parts if part.dtype.kind != "f"]

    def _fit_grid(self, floats: NDArray[np.float64]) -> None:
        """Counts mean something only while the grid stays put, so it changes seldom, and they then start again."""
        offsets = floats - floats[0]  # so that a constant has a deviation of exactly 0
        shift = _mean(offsets)
        deviation = np.sqrt(_mean(np.square(offsets - shift)))
        if (deviation > _OUTGROWN * self._deviation).any():
            self._mean[...], self._deviation[...] = floats[0] + shift, np.maximum(deviation, self._deviation)
            self._visits[...] = 0

    def _slots(self, observations: NDArray[Any], agents: NDArray[np.int32]) -> NDArray[np.intp]:
        floats, integers = self._split(observations)
        width = np.where(self._deviation > 0, self._deviation * (len(self._mean) / _FLOATS_FOR_UNIT_CELLS), np.inf)
        cells = np.floor((floats - self._mean) / width).clip(-(2**15), 2**15 - 1).astype(np.int16)
        return (_hash_rows([agents[:, None], cells, *integers]) % np.uint64(TABLE_SIZE)).astype(np.intp)
