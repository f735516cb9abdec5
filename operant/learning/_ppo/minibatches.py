"""Splits the rows of an update into minibatches. Row numbers count through each rollout's [time, world] in turn."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from operant.learning._network.arithmetic import shuffle
from operant.learning._rollout import Rollout

Rows = NDArray[np.intp]


def _even_cuts(rows: int, size: int) -> list[int]:
    count = math.ceil(rows / size)
    return [rows * k // count for k in range(count + 1)]


class ShuffledRows:
    """For a policy without memory, whose rows may come in any order."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def minibatches(self, size: int, seed: int, stream: int) -> list[Rows]:
        shuffle(self.rows, seed, stream)
        return np.split(self.rows, _even_cuts(len(self.rows), size)[1:-1])


class ShuffledSequences:
    """For a policy with memory. A sequence is an agent's moves in one episode, and it stays whole and in order.

    Attributes
    ----------
    rows : array
        All of them, in the order of the latest minibatches.
    states : float32 array, shape (states, size)
        The rollouts' initial states, and then one of zeros.
    origins : int32 array, shape (rows,)
        The index of the state from which a row's sequence starts, or -1 for any row but its first.
    """

    def __init__(self, rollouts: Sequence[Rollout], chosen: Rows) -> None:
        """The ``chosen`` rows must be all of an agent's moves in a world, or none."""
        steps, worlds = rollouts[0].active.shape
        initial = [each.initial_state for each in rollouts if each.initial_state is not None]
        self.states = np.concatenate([*initial, np.zeros_like(initial[0][:1])])
        ended = np.stack([each.terminated | each.truncated for each in rollouts])
        episodes = (np.cumsum(ended, axis=1, dtype=np.int32) - ended).reshape(-1)  # that have ended before each row

        is_chosen = np.zeros(ended.size, bool)
        is_chosen[chosen] = True
        tracks, times = is_chosen.reshape(ended.shape).transpose(0, 2, 1).reshape(-1, steps).nonzero()
        self.rows = self._ordered = (tracks // worlds * steps + times) * worlds + tracks % worlds
        episodes = episodes[self._ordered]
        self._starts = np.flatnonzero(np.diff(tracks, prepend=-1) | np.diff(episodes, prepend=-1))
        self._lengths = np.diff(self._starts, append=len(self._ordered))
        self.origins = np.full(ended.size, -1, np.int32)
        first_states = np.where(episodes[self._starts] == 0, tracks[self._starts], len(self.states) - 1)
        self.origins[self._ordered[self._starts]] = first_states

    def minibatches(self, size: int, seed: int, stream: int) -> list[Rows]:
        """A minibatch exceeds ``size`` by what it takes to finish its last sequence."""
        order = np.arange(len(self._starts))
        shuffle(order, seed, stream)
        lengths = self._lengths[order]
        stops = np.cumsum(lengths)
        self.rows = self._ordered[np.arange(stops[-1]) + np.repeat(self._starts[order] - stops + lengths, lengths)]
        cuts = np.unique(stops[np.searchsorted(stops, _even_cuts(len(self.rows), size)[1:])])
        return np.split(self.rows, cuts[:-1])
