"""One agent's policy in a batch that someone else steps."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.agents import stored_name
from operant.adapters import EmulatedVectorEnv
from operant.adapters.internal import Batch, emulated_backend_of
from operant.engine.internal import layout_of
from operant.learning._model.heads import HeadLayout
from operant.learning._model.inputs import InputLayout
from operant.learning._playing.masks import EmulatedMasks, mask_reader
from operant.learning._playing.player import agents_of, check_policy, spaces_of
from operant.learning._policy import Policy


class BoundPolicy:
    """Calls a policy for agent ``k``, with its index, masks and states. Making one checks that it suits."""

    def __init__(self, envs: Batch, k: int, policy: Policy) -> None:
        agent = agents_of(envs)[k]
        check_policy(envs, agent, policy)
        policy._check()
        self._policy, self._k = policy, k
        self._agent = stored_name(agent) if policy.agents else None
        self._states = np.zeros((envs.num_envs, policy._architecture.state_size), np.float32)
        self._native_masks = self._emulated_masks = self._packed_buffers = self._nesting = None
        if not isinstance(envs, EmulatedVectorEnv):
            self._native_masks = mask_reader(layout_of(envs.engine.kernel), k)
            return
        self._emulated_masks = EmulatedMasks(envs, k, policy._architecture.head)
        # A policy may have been made for the packed rows, in place of the environment's own spaces.
        seen, played = spaces_of(envs, agent)
        if not policy._architecture.inputs.reads_alike(InputLayout(seen)):
            self._packed_buffers = emulated_backend_of(envs).buffers
        if policy.action_space != played:
            self._nesting = HeadLayout(played)

    def begin(self, rows: NDArray[np.intp]) -> None:
        """These worlds start new episodes."""
        self._states[rows] = 0

    def act(self, observations: Any, rows: NDArray[np.intp]) -> Any:
        """The most likely actions in these worlds, whose present observations are given."""
        if self._packed_buffers is not None:
            observations = self._packed_buffers.observations[self._k][rows]
        masks = self._masks(rows)
        if self._policy.memory:
            result = self._policy(observations, masks, agent=self._agent, state=self._states[rows])
            if not (isinstance(result, tuple) and len(result) == 2):
                name = type(self._policy).__name__
                raise TypeError(f"{name} has memory, so it must return (actions, state), but gave {result!r:.80}")
            actions, self._states[rows] = result
        else:
            actions = self._policy(observations, masks, agent=self._agent)
        return actions if self._nesting is None else self._nesting.as_nested(actions)

    def _masks(self, rows: NDArray[np.intp]) -> NDArray[np.bool_] | None:
        if self._native_masks is not None:
            return self._native_masks(rows)
        masks = None if self._emulated_masks is None else self._emulated_masks.read()
        return None if masks is None else masks[rows]
