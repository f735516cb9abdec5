"""Plays native worlds with policies that are evaluated inside the engine's tiles."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from operant.engine.internal import Mode, Outputs, field_plan, flag_plan, scheduler_of
from operant.learning._playing.critic import critic_plan
from operant.learning._playing.masks import mask_field
from operant.learning._playing.player import Agent, Player
from operant.learning._playing.slots import Substitute
from operant.learning._playing.source import PolicySource
from operant.learning._policy import Policy
from operant.learning._rollout import Arrays, Rollout, RolloutMemory, playing_forms, rollout_forms
from operant.vector import VectorEnv
from operant.vector.internal import engine_backend_of


class NativePlayer(Player):
    """It holds the engine but not the environment, so that it can be kept for as long as the environment lives."""

    def __init__(self, envs: VectorEnv, policies: Mapping[Agent, Policy], critics: Mapping[Agent, Policy]) -> None:
        self._backend = engine_backend_of(envs)
        self._scheduler, self._layout = scheduler_of(envs.engine), self._backend.layout
        super().__init__(envs, policies, critics, self._scheduler.max_threads)
        self._streams = self._layout.internals["action_stream"].storage

        # What the tiles write for each agent and critic, named INDEX/ARRAY, and the arrays of a single step.
        self._plans, self._one_step = {}, []
        for k, participant in enumerate(self._participants):
            agent, architecture, mask = self._layout.agents[participant.place], participant.architecture, None
            if participant.is_critic:
                self._plans[f"{k}/observations"] = critic_plan(self._layout, agent)
            else:
                self._plans[f"{k}/observations"] = self._layout.observations[agent].plan(self._layout.fields)
                if (mask := mask_field(self._layout, k, architecture.head)) is not None:
                    self._plans[f"{k}/action_masks"] = flag_plan(mask)
            forms = playing_forms(architecture, self._layout.num_worlds, mask is not None)
            self._one_step.append({name: np.zeros(*form) for name, form in forms.items()})
        self._final_turns = np.zeros((1, self._layout.num_worlds), np.intc)  # if the agents take turns
        self._recording: tuple[Outputs, RolloutMemory] | None = None  # for the latest length of a rollout

    def set_substitutes(self, substitutes: Sequence[Substitute]) -> None:
        super().set_substitutes(substitutes)
        self._source = PolicySource(self._layout, self._slots)

    def is_outdated(self) -> bool:
        return scheduler_of(self._backend.engine) is not self._scheduler

    def _planned(self, arrays: list[Arrays]) -> Arrays:
        """Those of each agent's arrays that the tiles write, by the names of their outputs."""
        named = {f"{k}/{name}": array for k, own in enumerate(arrays) for name, array in own.items()}
        return {name: named[name] for name in self._plans}

    def _recording_of(self, steps: int) -> tuple[Outputs, RolloutMemory]:
        if self._recording is None or self._recording[0].steps != steps:
            layout = self._layout
            forms = [
                rollout_forms(each.architecture, layout.num_worlds, "action_masks" in one_step, steps)
                for each, one_step in zip(self._participants, self._one_step, strict=True)
            ]
            memory = RolloutMemory(forms, f"{steps:,} steps of {layout.batch_name}")
            recorded = [*self._plans, "reward", "terminated", "truncated"]
            if "departed" in layout.internals:
                recorded.append("departed")
            turns = {} if layout.turns is None else {"to_play": field_plan(layout.turns)}
            outputs = Outputs(layout, self._plans | turns, by_agent=True, steps=steps, recorded=recorded)
            if turns:
                outputs["to_play"].keep_last_finals(self._final_turns)
            for name, array in self._planned(self._one_step).items():
                outputs[name].keep_last_finals(array)
            self._recording = outputs, memory
        return self._recording

    def ended(self) -> NDArray[np.bool_]:
        return self._layout.internals["ended"].view != 0

    def collect(self, steps: int) -> dict[Agent, Rollout]:
        self._backend.check_open(True)
        scheduler = self._scheduler
        with scheduler:
            self._load()
            outputs, memory = self._recording_of(steps)
            arrays = memory.take()
            terminated, truncated = arrays[0]["terminated"], arrays[0]["truncated"]  # of whole worlds
            shared = {"terminated": terminated, "truncated": truncated}
            bound = [
                own | shared | {"finals": one_step["observations"]}
                for own, one_step in zip(arrays, self._one_step, strict=True)
            ]
            if self._layout.turns is not None:
                for own in bound:
                    own["final_turns"] = self._final_turns
            if outputs.departed is not None:
                shared["departed"] = departed = np.empty((steps, len(self.policies), self._layout.num_worlds), bool)
                for participant, own in zip(self._participants, bound, strict=True):
                    own["departed"] = departed[:, participant.place]
            if (ended := self.ended()).any():
                scheduler.reset(ended, None, None)
                scheduler.raise_failures(None)

            planned = self._planned(arrays)
            for name, array in planned.items():
                outputs[name].write_to(array)
            scheduler.observe(outputs)
            for name, array in ({name: array[1:] for name, array in planned.items()} | shared).items():
                outputs[name].write_to(array)
            with self._acting(bound, self._streams):
                scheduler.run_ahead(self._source, outputs, Mode.SAME_STEP)

            for k in reversed(range(len(arrays))):  # the first agent's arrays hold the worlds' flags until last
                own, place = arrays[k], self._participants[k].place
                own["rewards"] = np.ascontiguousarray(outputs.reward.array[:, place])
                if k:
                    own["terminated"][...], own["truncated"][...] = terminated, truncated
                if outputs.departed is not None:
                    own["terminated"] |= departed[:, place]
            rollouts = self._rollouts(arrays)
            scheduler.raise_failures(rollouts if self._by_agent else next(iter(rollouts.values())))
            self._raise_failures()
        return rollouts

    def play(self, steps: int, *, greedy: bool = False) -> None:
        self._backend.check_open(True)
        scheduler = self._scheduler
        with scheduler:
            self._load()
            outputs = Outputs(self._layout, self._plans, by_agent=True, steps=steps)
            for name, array in self._planned(self._one_step).items():
                outputs[name].write_to(array)
            scheduler.observe(outputs)
            with self._acting(self._one_step, self._streams, greedy):
                try:
                    scheduler.run_ahead(self._source, outputs, Mode.HOLD)
                finally:  # a later exception must not hide that a world was played wrongly
                    self._raise_failures()
                    scheduler.raise_failures(None)
