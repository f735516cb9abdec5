"""One emulated environment as a PettingZoo ``ParallelEnv``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pettingzoo
from gymnasium import Space

from operant._utils.spaces import SOLE_AGENT, idle_action
from operant.adapters._emulation.env import EmulatedVectorEnv
from operant.adapters._infos import split_infos
from operant.adapters._pettingzoo import with_idle_actions
from operant.engine.arguments import Seed


class EmulatedParallelEnv(pettingzoo.ParallelEnv):
    """What ``operant.parallel_env`` builds from a Python environment. Its spaces are the packed ones.

    Attributes
    ----------
    envs : EmulatedVectorEnv
        The batch of one underneath.
    """

    def __init__(self, envs: EmulatedVectorEnv) -> None:
        self.envs, self.possible_agents, self.render_mode = envs, list(envs.agents), envs.render_mode
        self.metadata = {
            **envs._backend.buffers.signature.metadata,
            "name": envs._backend.name,
            "is_parallelizable": True,
        }
        self.agents: list[Any] = []
        self.observation_spaces = dict(self._named(envs.single_observation_space).items())
        self.action_spaces = dict(self._named(envs.single_action_space).items())
        self._idle = {agent: idle_action(space) for agent, space in self.action_spaces.items()}

    def _named(self, values: Any) -> Any:
        return values if self.envs.multi_agent else {SOLE_AGENT: values}

    def observation_space(self, agent: Any) -> Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: Any) -> Space[Any]:
        return self.action_spaces[agent]

    def _shares(self, columns: list[Any], info: dict[str, Any], acted: list[Any]) -> list[dict[Any, Any]]:
        """The results by agent, for those that acted and those that have just joined."""
        (own,) = split_infos(info, 1)
        present = own.pop("agent_mask") if self.envs.multi_agent else [True]
        agents = [agent for agent, there in zip(self.possible_agents, present, strict=True) if there or agent in acted]
        observations, *scalars = map(self._named, columns)
        return [
            {agent: observations[agent][0, ...] for agent in agents},
            *({agent: column[agent].item() for agent in agents} for column in scalars),
            {agent: self._named(own).get(agent, {}) for agent in agents},
        ]

    def reset(self, seed: Seed = None, options: dict[str, Any] | None = None) -> tuple[Any, ...]:
        """Start an episode. Without a seed, the random stream continues."""
        observations, info = self.envs.reset(seed=seed, options=options)
        result = self._shares([observations], info, [])
        self.agents = list(result[0])
        return tuple(result)

    def step(self, actions: Mapping[Any, Any]) -> tuple[Any, ...]:
        """Take an action for each of ``agents``. Those that finish are reported once more, and removed."""
        rows = {
            agent: np.asarray(action)[None]
            for agent, action in with_idle_actions(actions, self.agents, self._idle).items()
        }
        *columns, info = self.envs.step_no_reset(rows if self.envs.multi_agent else rows[SOLE_AGENT])
        _, _, terminated, truncated, _ = result = self._shares(columns, info, self.agents)
        self.agents = [agent for agent in terminated if not (terminated[agent] or truncated[agent])]
        return tuple(result)

    def render(self) -> Any:
        return self.envs.render_world(0)

    def close(self) -> None:
        self.envs.close()
