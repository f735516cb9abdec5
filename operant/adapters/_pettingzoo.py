"""One world as a PettingZoo ``ParallelEnv``."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pettingzoo
from gymnasium import Space
from numpy.typing import NDArray

from operant._utils.spaces import idle_action
from operant.engine import ArgumentError, BatchedEngine, ObsSpec, ResetNeededError
from operant.engine.arguments import Seed, seed_bits
from operant.engine.internal import EnvLike, Observation, layout_of, whole_game
from operant.vector.internal import EngineBackend, EngineEnv, engine_backend_of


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


class PettingZooEnv(EngineEnv, pettingzoo.ParallelEnv):
    """What ``operant.parallel_env`` builds. It takes the arguments of ``make`` that apply to one world.

    Attributes
    ----------
    engine : BatchedEngine
        The one world underneath, for fields and snapshots.
    """

    def __init__(self, env: EnvLike, *, seed: Seed = None, render_mode: str | None = None, **arguments: Any) -> None:
        engine = BatchedEngine.from_env(whole_game(env), 1, seed=seed, **arguments)
        backend = EngineBackend(engine, seed, copy=True, batched=False, by_agent=True)
        EngineEnv.__init__(self, backend, render_mode)
        self.metadata |= {"name": backend.name, "is_parallelizable": True}
        self.possible_agents = list(backend.agents)
        self.agents: list[str] = []
        spaces = {agent: backend.spaces(agent) for agent in backend.agents}
        self.observation_spaces = {agent: both[0] for agent, both in spaces.items()}
        self.action_spaces = {agent: both[1] for agent, both in spaces.items()}
        self._idle = {agent: idle_action(space) for agent, space in self.action_spaces.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:  # type: ignore[override]
        super().__setstate__(state, by_agent=True)

    def observation_space(self, agent: str) -> Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[Any]:
        return self.action_spaces[agent]

    def _infos(self, info: dict[str, Any], agents: list[str]) -> dict[str, dict[str, Any]]:
        layout = engine_backend_of(self).layout

        def share(name: str, agent: str) -> Any:
            value = info[name][layout.agents.index(agent)] if layout.fields[name].by_agent else info[name]
            return value.item() if isinstance(value, np.generic) else value

        return {agent: {name: share(name, agent) for name in info} for agent in agents}

    def reset(self, seed: Seed = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        """Start an episode. Without a seed, the random stream continues."""
        backend = engine_backend_of(self)
        observations, info = backend.reset(None, None if seed is None else seed_bits(seed), options)
        self.agents = list(backend.agents)
        return observations, self._infos(info, self.agents)

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        """Take an action for each of ``agents``. Those that finish are reported once more, and removed."""
        live, backend = self.agents, engine_backend_of(self)
        backend.check_open(needs_reset=True)
        *results, info = backend.step_single(with_idle_actions(actions, live, self._idle))
        observations, rewards, terminated, truncated = ({agent: by[agent] for agent in live} for by in results)
        self.agents = [agent for agent in live if not (terminated[agent] or truncated[agent])]
        return observations, rewards, terminated, truncated, self._infos(info, live)

    @cached_property
    def _state_fields(self) -> list[str]:
        return [field.name for field in layout_of(self.engine.kernel).of_kind("state")]

    @cached_property
    def state_space(self) -> Space[Any]:
        return Observation(ObsSpec(self._state_fields)).space(layout_of(self.engine.kernel).fields)

    def state(self) -> NDArray[np.float32]:
        """Every state field, flattened and joined."""
        return np.concatenate([self.engine.field(name) for name in self._state_fields], axis=None, dtype=np.float32)

    def render(self) -> Any:
        return None if self.render_mode is None else engine_backend_of(self).render([0])[0]

    def close(self) -> None:
        engine_backend_of(self).close()
