"""One observation space and one action space for all the agents of a game, in forms that every learner takes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from operant._utils.actions import wrong_shape
from operant._utils.trees import leaves
from operant.adapters._packing import ActionPacking, ObservationPacking
from operant.engine import ArgumentError
from operant.engine.arguments import real_array


def _kinds(keys: Sequence[object]) -> tuple[list[int], list[int]]:
    """The first agent with each distinct key, and for each agent which of those it is like."""
    firsts = [a for a, key in enumerate(keys) if keys.index(key) == a]
    return firsts, [firsts.index(keys.index(key)) for key in keys]


class ObservationRows:
    """Agents whose observations are laid out alike keep them. Otherwise each layout has its own float columns.

    Attributes
    ----------
    packing : ObservationPacking or None
        The layout that all the agents share, if they do.
    """

    def __init__(self, packings: Sequence[ObservationPacking]) -> None:
        self._packings = packings
        firsts, kinds = _kinds([packing.record for packing in packings])
        self.packing = packings[0] if len(firsts) == 1 else None
        if self.packing:
            low = np.min([packing.flat.low for packing in packings], axis=0)
            high = np.max([packing.flat.high for packing in packings], axis=0)
            self.space = spaces.Box(np.asarray(low), np.asarray(high), dtype=low.dtype)
            return
        dtype = np.result_type(np.float32, *(leaf.dtype for packing in packings for leaf in packing.leaves))
        edges = np.cumsum([0, *(sum(leaf.size for leaf in packings[a].leaves) for a in firsts)])
        self._columns = [slice(edges[kind], edges[kind + 1]) for kind in kinds]
        low, high = np.zeros((2, edges[-1]), dtype)
        for packing, columns in zip(packings, self._columns, strict=True):
            own_low, own_high = packing.joined_bounds(dtype)
            low[columns], high[columns] = np.minimum(low[columns], own_low), np.maximum(high[columns], own_high)
        self.space = spaces.Box(low, high, dtype=dtype.type)

    def pack(self, by_agent: Sequence[Any]) -> list[NDArray[Any]]:
        """Each agent's batch, which is nested like its space, as packed rows."""
        return [packing.pack(leaves(batch)) for packing, batch in zip(self._packings, by_agent, strict=True)]

    def join(self, by_agent: Sequence[NDArray[Any]], rows: NDArray[Any]) -> None:
        """Write each agent's batch to its share of ``rows``."""
        shares = np.split(rows, len(by_agent))
        for a, (share, batch) in enumerate(zip(shares, by_agent, strict=True)):
            if self.packing:
                share[...] = batch
            else:
                share.fill(0)
                parts = [leaf.reshape(len(share), -1) for leaf in self._packings[a].split(batch)]
                np.concatenate(parts, axis=1, out=share[:, self._columns[a]])


def _is_plain(space: Space[Any]) -> bool:
    """Whether this is a Discrete or a flat MultiDiscrete that starts at 0, or a flat Box of floats."""
    if isinstance(space, spaces.Discrete):
        return bool(space.start == 0)
    if isinstance(space, spaces.MultiDiscrete):
        return len(space.shape) == 1 and not space.start.any()
    return isinstance(space, spaces.Box) and len(space.shape) == 1 and space.low.dtype.kind == "f"


class ActionRows:
    """A plain space that all agents share stays as it is. Otherwise each distinct space has its own columns."""

    def __init__(self, own: Sequence[Space[Any]], num_worlds: int) -> None:
        firsts, self._kinds = _kinds(own)
        self._count = len(own) * num_worlds
        self.unchanged = len(firsts) == 1 and _is_plain(own[0])
        self.space: Any = own[0]
        if self.unchanged:
            return
        self._joined = ActionPacking(spaces.Tuple([own[a] for a in firsts]), "action_space")
        self.space, self._start = self._joined.flat, np.zeros((), bool)
        if isinstance(self.space, spaces.MultiDiscrete):
            sizes, self._start = self.space.nvec, self.space.start
            alone = len(firsts) == 1 and isinstance(own[0], spaces.Discrete)
            self.space = spaces.Discrete(sizes[0]) if alone else spaces.MultiDiscrete(sizes)
        self._checker = ActionPacking(self.space, "action_space")

    def split(self, actions: Any) -> list[NDArray[Any]]:
        """Each agent's batch, in its own space."""
        if self.unchanged:
            rows, wanted = real_array(actions, "actions"), (self._count, *self.space.shape)
            if rows.shape != wanted:
                raise ArgumentError(wrong_shape("actions", rows.shape, wanted, self.space, "each agent of each world"))
            return list(rows.reshape(len(self._kinds), -1, *self.space.shape))
        rows = self._checker.checked(real_array(actions, "actions"), self._count, "actions")
        shares = np.split(rows.reshape(self._count, math.prod(self.space.shape)) + self._start, len(self._kinds))
        return [self._joined.split(share)[kind] for share, kind in zip(shares, self._kinds, strict=True)]
