"""The infos and action masks that came with the observations of one prediction.

They are sorted out only if the model reads them, which it may do in another thread or after the run has moved on.
So all that these classes are given is memory that nobody writes again.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from operant._utils.modules import picklable
from operant.adapters.internal import batch_infos, split_infos
from operant.evaluation._inference.batches import Rows, row_of
from operant.evaluation._inference.masks import checked_masks, padded

Info = dict[Any, Any]
Flags = NDArray[np.bool_]
MASK = "action_mask"


class NativeInfos(NamedTuple):
    """A batch's infos: of its last step, and of the reset that some worlds have had since."""

    step: Info
    reset: Info
    restarted: Flags | None
    by_agent: Collection[str]  # the keys whose values have an axis of agents
    agent: int

    def batched(self, rows: Rows, only: str | None = None) -> Info:
        fresh = np.zeros(len(rows), bool) if self.restarted is None else self.restarted[rows]
        found: Info = {}
        for info, current in (self.step, ~fresh), (self.reset, fresh):
            for key, column in info.items():
                if only not in (None, key) or f"_{key}" not in info:
                    continue
                if not (reported := current & info[f"_{key}"][rows]).any():
                    continue
                own = column[:, self.agent] if key in self.by_agent else column
                if reported.all():
                    found[key], found[f"_{key}"] = own[rows], reported
                    continue
                found.setdefault(key, np.zeros((len(rows), *own.shape[1:]), own.dtype))[reported] = own[rows[reported]]
                found[f"_{key}"] = reported | found.get(f"_{key}", False)
        return found

    def each(self, rows: Rows) -> list[Info]:
        return split_infos(self.batched(rows), len(rows))

    def masks(self, rows: Rows) -> tuple[Any, Flags]:
        """The masks of those rows that have one, and which they are."""
        info = self.batched(rows, MASK)
        return (info[MASK][info[f"_{MASK}"]], info[f"_{MASK}"]) if info else ([], np.zeros(len(rows), bool))


class EmulatedInfos(NamedTuple):
    """Each Python environment's own info, by world."""

    infos: Mapping[int, Info]
    agent: tuple[Any, ...]  # the agent's name alone, or empty in a single-agent environment
    asked_masks: Mapping[int, Any]  # what the environments' ``action_masks`` methods gave

    def batched(self, rows: Rows) -> Info:
        return batch_infos(enumerate(self.each(rows)), len(rows))

    def each(self, rows: Rows) -> list[Info]:
        infos = [self.infos.get(world, {}) for world in rows.tolist()]
        if self.agent:
            infos = [info.get(self.agent[0], {}) for info in infos]
        return [dict(info) if isinstance(info, Mapping) else {} for info in infos]

    def masks(self, rows: Rows) -> tuple[Any, Flags]:
        pairs = zip(rows.tolist(), self.each(rows), strict=True)
        masks = [info.get(MASK, self.asked_masks.get(world)) for world, info in pairs]
        return [mask for mask in masks if mask is not None], np.array([mask is not None for mask in masks])


@picklable
class Feedback:
    """One agent's infos and masks in these ``rows`` of the batch. An observed mask comes before one in an info."""

    def __init__(
        self, infos: NativeInfos | EmulatedInfos, observations: Any, rows: Rows, space: Space[Any], takes_turns: bool
    ) -> None:
        self._infos, self._rows, self._space, self.takes_turns = infos, rows, space, takes_turns
        self._observed = observations.get(MASK) if isinstance(observations, Mapping) else None

    @cached_property
    def info(self) -> Info:
        return self._infos.batched(self._rows)

    @cached_property
    def infos(self) -> list[Info]:
        return self._infos.each(self._rows)

    @cached_property
    def _masks(self) -> tuple[NDArray[Any] | None, Flags]:
        rows, observed = self._rows, self._observed
        if observed is None:
            masks, given = self._infos.masks(rows)
        else:
            masks = observed[rows] if isinstance(observed, np.ndarray) else [row_of(observed, row) for row in rows]
            given = np.ones(len(rows), bool)
        return padded(checked_masks(masks, self._space), given, self._space) if len(masks) else None, given

    @property
    def masks(self) -> NDArray[Any] | None:
        return self._masks[0]

    def mask(self, row: int) -> NDArray[Any] | None:
        masks, given = self._masks
        return masks[row] if masks is not None and given[row] else None

    def __getstate__(self) -> dict[str, Any]:
        """Only its own rows."""
        masks: tuple[Any, Any] = None, None
        with contextlib.suppress(ValueError):  # a mask that fits no action is still in the info
            masks = self._masks
        return {"takes_turns": self.takes_turns, "info": self.info, "infos": self.infos, "_masks": masks}
