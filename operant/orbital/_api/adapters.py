"""Operant's Gymnasium and PettingZoo adapters, under the names that take an ``OrbitalGymEnv``."""

from __future__ import annotations

from typing import Any

import numpy as np

from operant._utils.validation import real_array
from operant.adapters import GymEnv, PettingZooEnv
from operant.engine import ArgumentError
from operant.orbital._api.config import ScenarioConfig
from operant.orbital._api.env import OrbitalGymEnv, SingleAgentView
from operant.orbital._scenario.checks import require
from operant.orbital._scenario.frames import Frame
from operant.orbital._scenario.marks import seeded

_EnvLike = OrbitalGymEnv | SingleAgentView | ScenarioConfig


def _functional(env: _EnvLike) -> OrbitalGymEnv:
    require(env, (OrbitalGymEnv, SingleAgentView, ScenarioConfig), "env")
    if isinstance(env, ScenarioConfig):
        return OrbitalGymEnv(env)
    return env.env if isinstance(env, SingleAgentView) else env


class GymnasiumAdapter(GymEnv):
    """The controlled side as a ``gymnasium.Env``. An action is its ``dv`` made flat, and info has ``applied_dv``."""

    @seeded
    def __init__(self, env: _EnvLike, *, seed: int | None = 0, **arguments: Any) -> None:
        self.env = _functional(env)
        super().__init__(self.env.config, seed=seed, **{"applied_dv": True, **arguments})

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take the flat action, or one with a row for each vehicle."""
        if type(action) is not np.ndarray or action.ndim > 1:
            action = self._flat(action)
        return super().step(action)

    def _flat(self, action: Any) -> Any:
        rows = real_array(action, "action", ArgumentError)
        width = 2 if self.action_frame is Frame.RT else 3  # arguments may have changed the config's, and its sizes
        is_by_vehicle = rows.shape[1:] == (width,) and self.action_space.shape == (rows.size,)
        return rows.ravel() if is_by_vehicle else action

    @property
    def view(self) -> SingleAgentView:
        """The same game as pure functions."""
        return SingleAgentView(self.env)


class PettingZooAdapter(PettingZooEnv):
    """A ``ParallelEnv`` whose agents are ``guard_0``, ``guard_1``, ... and then ``bandit_0``, ..."""

    @seeded
    def __init__(self, env: _EnvLike, *, seed: int | None = 0, **arguments: Any) -> None:
        self.env = _functional(env)
        super().__init__(self.env.config, seed=seed, **arguments)
