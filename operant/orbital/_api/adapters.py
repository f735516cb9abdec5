"""Operant's Gymnasium and PettingZoo adapters, under the names that take an ``OrbitalGymEnv``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space

from operant._utils.validation import real_array
from operant.adapters import GymEnv, PettingZooEnv
from operant.engine import ArgumentError, BatchedEngine
from operant.orbital._api.config import ScenarioConfig
from operant.orbital._api.env import OrbitalGymEnv, SingleAgentView
from operant.orbital._kernels.kernel import OrbitalKernel
from operant.orbital._scenario.checks import require
from operant.orbital._scenario.marks import seeded

_EnvLike = OrbitalGymEnv | SingleAgentView | ScenarioConfig


def _functional(env: _EnvLike) -> OrbitalGymEnv:
    require(env, (OrbitalGymEnv, SingleAgentView, ScenarioConfig), "env")
    if isinstance(env, ScenarioConfig):
        return OrbitalGymEnv(env)
    return env.env if isinstance(env, SingleAgentView) else env


def _flat(action: Any, name: str, space: Space[Any], engine: BatchedEngine) -> Any:
    """An action that has a row for each vehicle, made flat. Any other is left for the engine to check."""
    rows, kernel = real_array(action, name, ArgumentError), engine.kernel
    assert isinstance(kernel, OrbitalKernel)  # its config has the adapter's arguments too
    is_by_vehicle = rows.shape[1:] == (kernel.config.command_cls.width,) and space.shape == (rows.size,)
    return rows.ravel() if is_by_vehicle else action


class GymnasiumAdapter(GymEnv):
    """The controlled side of a scenario as a ``gymnasium.Env``.

    An action is the side's velocity changes, either flat or with a row for each vehicle. The info has ``applied_dv``.

    Parameters
    ----------
    env : OrbitalGymEnv, SingleAgentView or ScenarioConfig
        The scenario.
    seed : int or None
        The seed to use until ``reset`` is given one.
    **arguments
        Passed to ``GymEnv``, such as ``action_bound`` or a setting of the game.
    """

    @seeded
    def __init__(self, env: _EnvLike, *, seed: int | None = 0, **arguments: Any) -> None:
        self.env = _functional(env)
        super().__init__(self.env.config, seed=seed, **{"applied_dv": True, **arguments})

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take one step, with an action that is flat or has a row for each vehicle."""
        if type(action) is not np.ndarray or action.ndim > 1:
            action = _flat(action, "action", self.action_space, self.engine)
        return super().step(action)

    @property
    def view(self) -> SingleAgentView:
        """The same game as pure functions, in a ``SingleAgentView``."""
        return SingleAgentView(self.env)


class PettingZooAdapter(PettingZooEnv):
    """A scenario as a PettingZoo ``ParallelEnv``, in which every vehicle is an agent.

    The agents are ``guard_0``, ``guard_1`` and so on, and then the bandits. ``env`` and ``seed`` are as for
    ``GymnasiumAdapter``, and other arguments are passed to ``PettingZooEnv``.
    """

    @seeded
    def __init__(self, env: _EnvLike, *, seed: int | None = 0, **arguments: Any) -> None:
        self.env = _functional(env)
        super().__init__(self.env.config, seed=seed, **arguments)

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        """Take one step. Each agent's action is its velocity change, which may have a vehicle axis of length 1."""
        if isinstance(actions, Mapping):
            actions = dict(actions)
            for agent, space in self.action_spaces.items():
                if agent in actions and (type(actions[agent]) is not np.ndarray or actions[agent].ndim > 1):
                    actions[agent] = _flat(actions[agent], f"actions[{agent!r}]", space, self.engine)
        return super().step(actions)
