"""One emulated world as a PettingZoo ``ParallelEnv``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space

from operant._utils.spaces import SOLE_AGENT
from operant.adapters._emulation.env import EmulatedVectorEnv
from operant.adapters._infos import Info, split_infos
from operant.adapters._pettingzoo import ParallelBase
from operant.engine import StepError
from operant.engine.arguments import Seed


class EmulatedParallelEnv(ParallelBase):
    """What ``operant.parallel_env`` builds from a Python environment. Its spaces are the packed ones.

    Attributes
    ----------
    envs : EmulatedVectorEnv
        The batch of one underneath.
    """

    def __init__(self, envs: EmulatedVectorEnv) -> None:
        self.envs, self.render_mode = envs, envs.render_mode
        signature = envs._batch.buffers.signature
        self.metadata = signature.metadata | {"name": signature.name, "is_parallelizable": True}
        observations, actions = self._by_agent(envs.single_observation_space), self._by_agent(envs.single_action_space)
        self._set_spaces({agent: (observations[agent], actions[agent]) for agent in envs.agents})

    def _by_agent(self, values: Any) -> Any:
        return values if self.envs.multi_agent else {SOLE_AGENT: values}

    def _results(self, columns: list[Any], info: Info, acted: list[Any]) -> list[dict[Any, Any]]:
        """The results by agent, for those that acted and those that have just joined."""
        present = info.pop("agent_mask")[0] if self.envs.multi_agent else [True]
        own = self._by_agent(split_infos(info, 1)[0])
        shared = {key: value for key, value in own.items() if key not in self.possible_agents}  # such as "common"
        agents = [agent for agent, there in zip(self.possible_agents, present, strict=True) if there or agent in acted]
        observations, *scalars = map(self._by_agent, columns)
        return [
            {agent: observations[agent][0, ...] for agent in agents},
            *({agent: column[agent].item() for agent in agents} for column in scalars),
            {agent: own.get(agent, {}) for agent in agents} | shared,
        ]

    def reset(self, seed: Seed = None, options: dict[str, Any] | None = None) -> tuple[Any, ...]:
        """Start an episode. Without a seed, the random stream continues."""
        try:
            return self._after_reset(*self.envs.reset(seed=seed, options=options))
        except StepError as error:
            error.result = self._after_reset(*error.result)
            if self.envs._batch.buffers.ended[0]:
                self.agents = []
            raise

    def _after_reset(self, observations: Any, info: Info) -> tuple[Any, ...]:
        result = self._results([observations], info, [])
        self.agents = list(result[0])
        return tuple(result)

    def step(self, actions: Mapping[Any, Any]) -> tuple[Any, ...]:
        """Take an action for each of ``agents``. Those that finish are reported once more, and removed."""
        rows = {agent: np.asarray(action)[None] for agent, action in self._with_idle(actions).items()}
        try:
            return self._after_step(self.envs.step_no_reset(rows if self.envs.multi_agent else rows[SOLE_AGENT]))
        except StepError as error:  # the game may have moved, or even ended
            error.result = self._after_step(error.result)
            raise

    def _after_step(self, step: tuple[Any, ...]) -> tuple[Any, ...]:
        *columns, info = step
        _, _, terminated, truncated, _ = result = self._results(columns, info, self.agents)
        self.agents = [agent for agent in terminated if not (terminated[agent] or truncated[agent])]
        return tuple(result)

    @property
    def state_space(self) -> Space[Any]:
        return self.envs.single_state_space

    def state(self) -> Any:
        """What the environment's own ``state()`` returns."""
        return self.envs._batch.states()[0]

    def render(self) -> Any:
        return self.envs.render_world(0)

    def close(self) -> None:
        self.envs.close()
