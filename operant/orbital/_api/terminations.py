"""The built-in reward and termination functions: the scenario's plain data, made callable."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from operant._utils.modules import picklable
from operant.orbital._kernels.callbacks import any_ends
from operant.orbital._kernels.functional import score_step
from operant.orbital._scenario.games import GameScore
from operant.orbital._scenario.marks import built_in
from operant.orbital._scenario.records import Actions, EnvState, Side
from operant.orbital._scenario.scenario import Scenario
from operant.orbital._scenario.terminations import AnyEnding, DistanceEnding, Ending, GameEnding, ZoneEnding


@picklable
@dataclass(frozen=True)
class GameReward(GameScore):
    """The reward of ``config.game``, and the default ``reward_fn``. Call it to build another on top."""

    @built_in
    def __call__(
        self, prev_state: EnvState, actions: Actions, next_state: EnvState, side: Side, config: Scenario, t: Any
    ) -> Any:
        return score_step(config, prev_state, next_state).rewards.get(side)


class _ScoredEnding(Ending):
    @built_in
    def __call__(self, prev_state: EnvState, state: EnvState, config: Scenario, t: Any) -> Any:
        """Whether this condition holds on the step from ``prev_state`` to ``state``."""
        # A subclass that overrides this method may still call it, and then means the condition that it inherits.
        kind = next(cls for cls in type(self).__mro__ if _ScoredEnding in cls.__bases__)
        ending = kind(**{field.name: getattr(self, field.name) for field in fields(kind)})
        return score_step(config, prev_state, state, ending).ended


@picklable
@dataclass(frozen=True)
class GameTermination(GameEnding, _ScoredEnding):
    """The ending of ``config.game``, and the default ``termination_fn``."""


@dataclass(frozen=True)
class MaxDistanceTermination(DistanceEnding, _ScoredEnding):
    """End the episode when any vehicle is further than ``max_distance_m`` from the lady."""


@dataclass(frozen=True)
class LbgEventTermination(ZoneEnding, _ScoredEnding):
    """End the episode of any game on a catch, a breach or a repel, as lady-bandit-guard defines them.

    Its arguments mean what those of ``LadyBanditGuard`` do, but here no bandit is caught unless you give a
    ``catch_radius_m``. A dwell of two steps or more uses the counters that only that game keeps, so the config's game
    must then be ``LadyBanditGuard``, with the same radius and speed for that zone.
    """


@dataclass(frozen=True)
class MaxStepsOnly(Ending):
    """End the episode only at the time limit, whatever happens before it."""

    @built_in
    def __call__(self, prev_state: EnvState, state: EnvState, config: Scenario, t: Any) -> Any:
        return np.greater_equal(state.step, config.max_steps)


@dataclass(frozen=True)
class AnyOfTermination(AnyEnding):
    """End the episode when any of several conditions holds.

    Parameters
    ----------
    terminations : sequence of callable
        Built-in endings or functions of your own. To keep the game's ending, include ``config.termination_fn``.
    """

    @built_in
    def __call__(self, prev_state: EnvState, state: EnvState, config: Scenario, t: Any) -> Any:
        return any_ends(self.terminations, config, prev_state, state)
