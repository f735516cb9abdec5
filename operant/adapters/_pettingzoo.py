"""One world as a PettingZoo ``ParallelEnv``."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pettingzoo
from gymnasium import Space
from numpy.typing import NDArray

from operant.engine import ArgumentError, BatchedEngine, ObsSpec, ResetNeededError
from operant.engine._catalog import EnvLike, whole_game
from operant.engine._layout import action_bounds
from operant.engine.arguments import Seed, seed_bits
from operant.engine.observation import Observation
from operant.vector._face import Face
from operant.vector._stepping import Stepping


def idle_action(space: Space[Any]) -> NDArray[Any]:
    """Some valid action, for an agent that has left."""
    bounds = action_bounds(space)
    return bounds[0].reshape(space.shape or ()) if bounds else np.zeros(space.shape or ())


def with_idle_actions(actions: Any, live: list[Any], idle: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """An action for every possible agent, from those of the ``live`` ones."""
    if not live:
        raise ResetNeededError("the episode has ended or not begun, so call reset() before step()")
    if not isinstance(actions, Mapping) or not all(agent in actions for agent in live):
        found = f"has {list(actions)}" if isinstance(actions, Mapping) else f"is {actions!r:.80}"
        raise ArgumentError(f"actions must be a dict with the keys {live}, but {found}")
    if len(live) == len(idle):
        return actions
    return {**actions, **{agent: action for agent, action in idle.items() if agent not in live}}


class PettingZooEnv(Face, Stepping, pettingzoo.ParallelEnv):
    """What ``operant.parallel_env`` builds. It takes the arguments of ``make`` that apply to one world.

    Attributes
    ----------
    engine : BatchedEngine
        The one world underneath, for fields and snapshots.
    """

    _by_agent = True

    def __init__(self, env: EnvLike, *, seed: Seed = None, render_mode: str | None = None, **arguments: Any) -> None:
        engine = BatchedEngine.from_env(whole_game(env), 1, seed=seed, **arguments)
        self._attach(engine, seed, render_mode, copy=True, batched=False)
        self.metadata |= {"name": engine._layout.name, "is_parallelizable": True}
        self.possible_agents = list(self._agents)
        self.agents: list[str] = []
        spaces = {agent: self._spaces(agent) for agent in self._agents}
        self.observation_spaces = {agent: both[0] for agent, both in spaces.items()}
        self.action_spaces = {agent: both[1] for agent, both in spaces.items()}
        self._idle = {agent: idle_action(space) for agent, space in self.action_spaces.items()}

    def observation_space(self, agent: str) -> Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[Any]:
        return self.action_spaces[agent]

    def _infos(self, info: dict[str, Any], agents: list[str]) -> dict[str, dict[str, Any]]:
        fields = self.engine._layout.fields

        def share(name: str, agent: str) -> Any:
            value = info[name][self._agents.index(agent)] if fields[name].by_agent else info[name]
            return value.item() if isinstance(value, np.generic) else value

        return {agent: {name: share(name, agent) for name in info} for agent in agents}

    def reset(self, seed: Seed = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        """Start an episode. Without a seed, the random stream continues."""
        observations, info = self._reset(None, None if seed is None else seed_bits(seed), options)
        self.agents = list(self._agents)
        return observations, self._infos(info, self.agents)

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        """Take an action for each of ``agents``. Those that finish are reported once more, and removed."""
        live = self.agents
        self._results.check_open(needs_reset=True)
        *results, info = self._results.step_single(with_idle_actions(actions, live, self._idle))
        observations, rewards, terminated, truncated = ({agent: by[agent] for agent in live} for by in results)
        self.agents = [agent for agent in live if not (terminated[agent] or truncated[agent])]
        return observations, rewards, terminated, truncated, self._infos(info, live)

    @cached_property
    def _state_fields(self) -> list[str]:
        return [field.name for field in self.engine._layout.of_kind("state")]

    @cached_property
    def state_space(self) -> Space[Any]:
        return Observation(ObsSpec(self._state_fields)).space(self.engine._layout.fields)

    def state(self) -> NDArray[np.float32]:
        """Every state field, flattened and joined."""
        return np.concatenate([self.engine.field(name) for name in self._state_fields], axis=None, dtype=np.float32)

    def render(self) -> Any:
        return self._frame()

    def close(self) -> None:
        self._results.close()
