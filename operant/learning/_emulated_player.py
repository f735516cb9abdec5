"""Plays Python environments with policies, one step at a time."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from operant.adapters import EmulatedVectorEnv
from operant.adapters.internal import emulated_backend_of
from operant.engine.internal import Mode
from operant.learning._masks import EmulatedMasks
from operant.learning._player import Agent, Player
from operant.learning._policy import Policy
from operant.learning._rollout import Arrays, Rollout, RolloutMemory, playing_forms, rollout_forms, rollout_of


class EmulatedPlayer(Player):
    def __init__(self, envs: EmulatedVectorEnv, policies: Mapping[Agent, Policy]) -> None:
        super().__init__(envs, policies, 1)
        self._backend, self._count = emulated_backend_of(envs), envs.num_envs
        self._masked: set[int] = set()  # the agents that have been given a mask
        self._masks = [EmulatedMasks(envs, k, each.head) for k, each in enumerate(self._architectures)]

    def ended(self) -> NDArray[np.bool_]:
        return self._backend.buffers.ended.copy()

    def collect(self, steps: int) -> dict[Agent, Rollout]:
        with self._backend.reserved():
            return self._collect(steps)

    def _collect(self, steps: int) -> dict[Agent, Rollout]:
        self._load()
        buffers, count = self._backend.buffers, self._count
        forms = [rollout_forms(each, count, each.head.mask_size > 0, steps) for each in self._architectures]
        for form, rows in zip(forms, buffers.observations, strict=True):
            form |= {"rewards": ((steps, count), np.float64), "finals": ((1, *rows.shape), rows.dtype)}
        arrays = RolloutMemory(forms, f"{steps:,} steps of {count:,} environments").take()
        if (ended := self.ended()).any():
            self._backend.reset(ended, None, None)
        with self._acting(arrays, self._backend.action_streams()):
            for step in range(steps):
                self._step(arrays, step, Mode.SAME_STEP)
                for k, (own, actor) in enumerate(zip(arrays, self._actors, strict=True)):
                    own["rewards"][step] = buffers.rewards[k]
                    own["terminated"][step], own["truncated"][step] = buffers.terminated[k], buffers.truncated[k]
                    own["finals"][0] = buffers.observations[k]
                    own["finals"][0, buffers.restarted] = buffers.finals[k][buffers.restarted]
                    actor.bootstrap(0, count, step)
        self._raise_failures()
        for k, own in enumerate(arrays):
            if k not in self._masked:
                own.pop("action_masks", None)
        return dict(zip(self.policies, map(rollout_of, self._architectures, arrays), strict=True))

    def play(self, steps: int, *, greedy: bool = False) -> None:
        forms = [playing_forms(each, self._count, each.head.mask_size > 0) for each in self._architectures]
        arrays = RolloutMemory(forms, f"{self._count:,} environments").take()
        streams = None if greedy else self._backend.action_streams()
        with self._backend.reserved(), self._acting(arrays, streams):
            self._load()
            for _ in range(steps):
                if self._backend.buffers.ended.all():
                    break
                self._step(arrays, 0, Mode.HOLD)

    def _step(self, arrays: list[Arrays], step: int, mode: Mode) -> None:
        acting, actions = self._backend.acting(), {}
        for k, (agent, own, actor) in enumerate(zip(self.policies, arrays, self._actors, strict=True)):
            own["observations"][step], own["active"][step] = self._backend.buffers.observations[k], acting[k]
            if (masks := self._masks[k].read()) is not None:
                self._masked.add(k)
            if "action_masks" in own:
                own["action_masks"][step] = True if masks is None else masks
            actor.act(0, self._count, step)
            actions[agent] = self._architectures[k].head.as_flat(own["actions"][step])
        self._raise_failures()
        self._backend.step(actions if self._by_agent else actions.popitem()[1], mode, None)
