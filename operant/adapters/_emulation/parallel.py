"""One emulated world as a PettingZoo ``ParallelEnv``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pettingzoo
from gymnasium import Space

from operant._utils.spaces import SOLE_AGENT
from operant.adapters._emulation import attributes
from operant.adapters._emulation.env import EmulatedVectorEnv
from operant.adapters._emulation.failures import reshape_result
from operant.adapters._infos import Info, split_infos
from operant.adapters._pettingzoo import ParallelBase
from operant.engine import StepError
from operant.engine.arguments import Seed

_OWN = ("agent_selection",)  # which an AECEnv gains at its first reset


class Forwarding:
    """Reads and assigns the attributes of the Python environment underneath, wherever that lives."""

    def _forwarded_to(self, name: str) -> EmulatedVectorEnv | None:
        """The batch of one, if its environment has this name."""
        envs = vars(self).get("envs")
        if envs is None or envs.closed or name.startswith("_") or name in _OWN or hasattr(type(self), name):
            return None
        return envs if envs._batch.map(attributes.has, name)[0] else None

    def __getattr__(self, name: str) -> Any:
        if (envs := self._forwarded_to(name)) is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return envs.get_attr(name)[0]

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) or (envs := self._forwarded_to(name)) is None:
            super().__setattr__(name, value)
        else:
            envs.set_attr(name, [value])


# skrl knows a library by a class's direct bases, so PettingZoo's is named again.
class EmulatedParallelEnv(Forwarding, ParallelBase, pettingzoo.ParallelEnv):
    """What ``operant.parallel_env`` builds from a Python environment. Its spaces are the packed ones.

    It has that environment's attributes too.

    Attributes
    ----------
    envs : EmulatedVectorEnv
        The batch of one underneath.
    """

    def __init__(self, envs: EmulatedVectorEnv) -> None:
        signature = envs._batch.buffers.signature
        self.metadata = signature.metadata | {"name": signature.name, "is_parallelizable": True}
        spaces: tuple[Any, Any] = envs.single_observation_space, envs.single_action_space
        observations, actions = spaces if envs.multi_agent else ({SOLE_AGENT: space} for space in spaces)
        self._set_spaces({agent: (observations[agent], actions[agent]) for agent in envs.agents})
        self.envs = envs  # last, since new names are forwarded from now on

    @property
    def render_mode(self) -> str | None:
        return self.envs.render_mode

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        self.envs.set_attr("render_mode", mode)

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
        except BaseException as error:
            reshape_result(error, lambda result: self._after_reset(*result))
            if isinstance(error, StepError) and self.envs._batch.buffers.ended[0]:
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
        except BaseException as error:
            reshape_result(error, self._after_step)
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
