"""Plays Python environments with policies, one step at a time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.adapters import EmulatedVectorEnv
from operant.adapters.internal import emulated_backend_of
from operant.engine.internal import Mode
from operant.learning._playing.critic import EmulatedStates
from operant.learning._playing.masks import EmulatedMasks
from operant.learning._playing.player import Agent, Player
from operant.learning._policy import Policy
from operant.learning._rollout import Arrays, Rollout, RolloutMemory, playing_forms, rollout_forms


class EmulatedPlayer(Player):
    def __init__(
        self, envs: EmulatedVectorEnv, policies: Mapping[Agent, Policy], critics: Mapping[Agent, Policy]
    ) -> None:
        super().__init__(envs, policies, critics, 1)
        self._backend, self._states = emulated_backend_of(envs), EmulatedStates(envs) if critics else None
        self._masked: set[int] = set()  # the agents that have been given a mask
        self._masks = [EmulatedMasks(envs, k, each._architecture.head) for k, each in enumerate(policies.values())]

    def ended(self) -> NDArray[np.bool_]:
        return self._backend.buffers.ended.copy()

    def collect(self, steps: int) -> dict[Agent, Rollout]:
        with self._backend.reserved():
            return self._collect(steps)

    def _collect(self, steps: int) -> dict[Agent, Rollout]:
        self._load()
        buffers, count = self._backend.buffers, self._count
        architectures = [each.architecture for each in self._participants]
        forms = [rollout_forms(each, count, each.head.mask_size > 0, steps) for each in architectures]
        for form in forms:
            shape, dtype = form["observations"]
            form |= {"rewards": ((steps, count), np.float64), "finals": ((1, *shape[1:]), dtype)}
        for form in forms[len(self.policies) :]:
            del form["action_masks"]
        arrays = RolloutMemory(forms, f"{steps:,} steps of {count:,} environments").take()
        if (ended := self.ended()).any():
            self._backend.reset(ended, None, None)
        if self._states is not None:
            self._states.read(np.ones(count, bool))
        with self._acting(arrays, self._backend.action_streams()):
            for step in range(steps):
                if self._states is None:
                    self._step(arrays, step, Mode.SAME_STEP)
                else:
                    self._step_with_critics(arrays, step, self._states)
                for k, own in enumerate(arrays):
                    place = self._participants[k].place
                    own["rewards"][step] = buffers.rewards[place]
                    own["terminated"][step] = buffers.terminated[place]
                    own["truncated"][step] = buffers.truncated[place]
                    own["finals"][0] = self._observed(k)
                    if self._states is None:
                        own["finals"][0, buffers.restarted] = buffers.finals[k][buffers.restarted]
                for slot in self._slots:
                    for worlds in slot.worlds:
                        slot.actor.bootstrap(worlds.start, worlds.stop, step)
                if self._states is not None and (ended := self.ended()).any():
                    self._backend.reset(ended, None, None)
                    self._states.read(ended)
        self._raise_failures()
        for k, own in enumerate(arrays):
            if k not in self._masked:
                own.pop("action_masks", None)
        return self._rollouts(arrays)

    def play(self, steps: int, *, greedy: bool = False) -> None:
        architectures = [each.architecture for each in self._participants]
        forms = [playing_forms(each, self._count, each.head.mask_size > 0) for each in architectures]
        arrays = RolloutMemory(forms, f"{self._count:,} environments").take()
        with self._backend.reserved(), self._acting(arrays, self._backend.action_streams(), greedy):
            self._load()
            for _ in range(steps):
                if self._backend.buffers.ended.all():
                    break
                self._step(arrays[: len(self.policies)], 0, Mode.HOLD)

    def _observed(self, k: int) -> NDArray[Any]:
        """What the agent or critic with this index sees now."""
        participant = self._participants[k]
        if self._states is None or not participant.is_critic:
            return self._backend.buffers.observations[k]
        return self._states.rows(participant.place, participant.architecture.inputs.packing)

    def _step_with_critics(self, arrays: list[Arrays], step: int, states: EmulatedStates) -> None:
        """A world that ends waits, so that the critics can see its last state if a time limit has cut it short."""
        self._step(arrays, step, Mode.HOLD)
        buffers = self._backend.buffers
        states.read(~buffers.ended | (buffers.truncated & ~buffers.terminated).any(axis=0))

    def _step(self, arrays: list[Arrays], step: int, mode: Mode) -> None:
        acting = self._backend.acting()
        for k, own in enumerate(arrays):
            own["observations"][step], own["active"][step] = self._observed(k), acting[self._participants[k].place]
        for k, (own, reader) in enumerate(zip(arrays, self._masks, strict=False)):  # a critic has no masks
            if (masks := reader.read()) is not None:
                self._masked.add(k)
            if "action_masks" in own:
                own["action_masks"][step] = True if masks is None else masks
        for slot in self._slots:
            if slot.participant.index < len(arrays):  # ``play`` leaves the critics out
                for worlds in slot.worlds:
                    slot.actor.act(worlds.start, worlds.stop, step)
        self._raise_failures()
        actions = {
            agent: policy._architecture.head.as_flat(arrays[k]["actions"][step])
            for k, (agent, policy) in enumerate(self.policies.items())
        }
        self._backend.step(actions if self._by_agent else actions.popitem()[1], mode, None)
