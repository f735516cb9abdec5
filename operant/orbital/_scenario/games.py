"""The five games' settings. Their builders' docstrings describe the rules."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from operant._utils.validation import Boolean, first
from operant.engine import ConfigError
from operant.orbital._scenario.checks import Checked, number


class GameKey(StrEnum):
    """The games' names. ``make_game`` takes all but ``NONE``, which has no builder."""

    NONE = "no_game"
    PURSUIT_EVASION = "pursuit_evasion"
    LADY_BANDIT_GUARD = "lady_bandit_guard"
    GET_OFF_MY_LAWN = "get_off_my_lawn"
    SUN_BLOCKING = "sun_blocking"
    OBSERVATION_BLOCKING = "observation_blocking"


class RewardScope(StrEnum):
    """A label for a reward function. Only the shape of its result decides who is paid."""

    PER_VEHICLE = "per_vehicle"
    PER_SIDE = "per_side"


@dataclass(frozen=True)
class Game(Checked):
    """Rewards and an ending. Each number is a kernel parameter, so the worlds of a batch may differ in it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_together(vars(self))

    def _check_together(self, numbers: Mapping[str, Any]) -> None:
        """Refuse numbers, or arrays of them by world, that do not fit together."""


@dataclass(frozen=True)
class NoGame(Game):
    """No reward, and no end but the time limit."""


@dataclass(frozen=True)
class PursuitEvasion(Game):
    """The settings of ``make_pursuit_evasion``."""

    capture_distance_m: float = number(10.0, low=0)


@dataclass(frozen=True)
class Zones(Checked):
    """What it takes to catch a bandit, to breach the lady's zone, and to repel the bandits."""

    breach_radius_m: float = number(5.0, low=0)
    catch_radius_m: float = number(50.0, low=0)
    breach_speed_mps: float = number(math.inf, low=0, finite=False)
    catch_speed_mps: float = number(math.inf, low=0, finite=False)
    catch_dwell_steps: int = number(0, low=0, integer=True)
    breach_dwell_steps: int = number(0, low=0, integer=True)
    escape_radius_m: float = number(0.0, low=0, finite=False)
    repel_on_empty_tank: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        Boolean().check(self.repel_on_empty_tank, self._name("repel_on_empty_tank"), ConfigError)


@dataclass(frozen=True)
class LadyBanditGuard(Zones, Game):
    """The settings of ``make_lady_bandit_guard``."""

    dv_cost: float = number(0.0)
    shaping_scale_m: float = number(300.0, positive=True)
    shaping_gain: float = number(50.0)
    shaping_discount: float = number(1.0)
    home_weight: float = number(0.0)
    guard_separation_m: float = number(20.0, low=0)
    lady_keepout_m: float = number(20.0, low=0)
    separation_cost: float = number(10.0)
    refund_at_time_limit: bool = True  # whether the potentials count as zero there, as they do after an event

    def __post_init__(self) -> None:
        super().__post_init__()
        Boolean().check(self.refund_at_time_limit, self._name("refund_at_time_limit"), ConfigError)


@dataclass(frozen=True)
class GetOffMyLawn(Game):
    """The settings of ``make_get_off_my_lawn``."""

    r_min_keep_m: float = number(100.0)
    r_max_keep_m: float = number(500.0)
    catch_radius_m: float = number(50.0, low=0)
    keep_out_radius_m: float = number(1500.0, finite=False)
    r_loiter: float = number(1.0)
    alpha: float = number(1e-3)
    r_catch: float = number(1000.0)
    r_pushout: float = number(500.0)
    alpha_chase: float = number(1e-3)

    def _check_together(self, numbers: Mapping[str, Any]) -> None:
        for inner, outer in ("r_min_keep_m", "r_max_keep_m"), ("r_max_keep_m", "keep_out_radius_m"):
            low, high = np.atleast_1d(numbers[inner], numbers[outer])
            if (low >= high).any():
                (i,) = first(low >= high)
                world = f" in world {i}" if len(low) > 1 else ""
                raise ConfigError(f"{inner} must be below {outer}, but they are {low[i]} and {high[i]}{world}")


@dataclass(frozen=True)
class Blocking(Game):
    """The settings that both blocking games have."""

    target_viewing_distance_m: float = number(500.0, low=0)
    range_decay_coef: float = number(4e-6, low=0)


@dataclass(frozen=True)
class SunBlocking(Blocking):
    """The settings of ``make_sun_blocking``."""


@dataclass(frozen=True)
class ObservationBlocking(Blocking):
    """The settings of ``make_observation_blocking``."""

    target_lat_deg: float = number(37.4, low=-90, high=90)
    target_lon_deg: float = number(-122.2, low=-360, high=360)
    target_alt_m: float = number(0.0)
    min_elevation_deg: float = number(5.0, low=-90, high=90)


@dataclass(frozen=True)
class GameScore:
    """As a ``reward_fn``, it stands for the reward of the scenario's game."""

    scope = RewardScope.PER_SIDE
