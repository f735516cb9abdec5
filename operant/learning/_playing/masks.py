"""Finds the action masks that native and emulated worlds give."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.adapters import EmulatedVectorEnv
from operant.adapters.internal import emulated_backend_of
from operant.engine.internal import Field, Layout
from operant.learning._model.heads import HeadLayout


def _takes_masks(head: HeadLayout) -> bool:
    """Whether an agent whose environment gives it a mask can be masked."""
    if not head.mask_size:
        message = f"the environment gives an action_mask, but a policy cannot mask {head.packing.space}"
        warnings.warn(message, stacklevel=2)
    return head.mask_size > 0


def mask_field(layout: Layout, k: int, head: HeadLayout) -> Field | None:
    """Agent ``k``'s masks, if it has any that a policy can keep to."""
    field = layout.mask_field(k, head.mask_size or None)
    return field if field is not None and _takes_masks(head) else None


def mask_reader(layout: Layout, k: int) -> Callable[[NDArray[np.intp]], NDArray[np.bool_]] | None:
    """A function that gives agent ``k``'s present masks in some worlds, if it has masks."""
    field = mask_field(layout, k, HeadLayout(layout.action_spaces[layout.agents[k]]))
    return None if field is None else lambda rows: field.view[rows].reshape(len(rows), -1) != 0


class EmulatedMasks:
    """Agent ``k``'s masks, from its observations or else from its infos."""

    def __init__(self, envs: EmulatedVectorEnv, k: int, head: HeadLayout) -> None:
        self._backend, self._count, self._k, self._head = emulated_backend_of(envs), envs.num_envs, k, head
        self._by_agent, self._agent = envs.multi_agent, envs.agents[k]
        self._packing = self._backend.buffers.observation_packings[k]
        self._leaf = next((at for at, leaf in enumerate(self._packing.leaves) if leaf.path == ("action_mask",)), None)

    def read(self) -> NDArray[np.bool_] | None:
        """For the present observations, or ``None`` if no world gives one. One that is missing allows all."""
        head = self._head
        infos: Mapping[int, Mapping[str, Any]] = self._backend.collector.latest_infos
        if self._by_agent:
            infos = {row: own for row, info in infos.items() if isinstance(own := info.get(self._agent), Mapping)}
        given = {row: info["action_mask"] for row, info in infos.items() if info.get("action_mask") is not None}
        if (self._leaf is None and not given) or not _takes_masks(head):
            return None
        if self._leaf is not None:
            observed = self._packing.split(self._backend.buffers.observations[self._k])[self._leaf]
            return head.masks(observed, (self._count,), "observations['action_mask']")
        masks = np.ones((self._count, head.mask_size), bool)
        for row, mask in given.items():
            masks[row] = head.masks(mask, (), f"info['action_mask'] of environment {row}")
        return masks
