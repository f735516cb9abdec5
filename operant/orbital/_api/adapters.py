"""Operant's Gymnasium and PettingZoo adapters, under the names that take an ``OrbitalGymEnv``."""

from __future__ import annotations

from typing import Any

from operant.adapters import GymEnv, PettingZooEnv
from operant.orbital._api.config import ScenarioConfig
from operant.orbital._api.env import OrbitalGymEnv, SingleAgentView
from operant.orbital._scenario.checks import require

_EnvLike = OrbitalGymEnv | SingleAgentView | ScenarioConfig


def _functional(env: _EnvLike) -> OrbitalGymEnv:
    require(env, (OrbitalGymEnv, SingleAgentView, ScenarioConfig), "env")
    if isinstance(env, ScenarioConfig):
        return OrbitalGymEnv(env)
    return env.env if isinstance(env, SingleAgentView) else env


class GymnasiumAdapter(GymEnv):
    """The controlled side as a ``gymnasium.Env``. An action is its ``dv`` made flat, and info has ``applied_dv``."""

    def __init__(self, env: _EnvLike, *, seed: int | None = 0, **arguments: Any) -> None:
        self.env = _functional(env)
        super().__init__(self.env.config, seed=seed, **{"applied_dv": True, **arguments})

    @property
    def view(self) -> SingleAgentView:
        """The same game as pure functions."""
        return SingleAgentView(self.env)


class PettingZooAdapter(PettingZooEnv):
    """A ``ParallelEnv`` whose agents are ``guard_0``, ``guard_1``, ... and then ``bandit_0``, ..."""

    def __init__(self, env: _EnvLike, *, seed: int | None = 0, **arguments: Any) -> None:
        self.env = _functional(env)
        super().__init__(self.env.config, seed=seed, **arguments)
