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
    """The games' names, as a string enum.

    The members are ``PURSUIT_EVASION``, ``LADY_BANDIT_GUARD``, ``GET_OFF_MY_LAWN``, ``SUN_BLOCKING`` and
    ``OBSERVATION_BLOCKING``, whose values are their names in lower case, and ``NONE`` (``"no_game"``).
    ``operant.orbital.make_game`` takes all but ``NONE``, which has no builder.
    """

    NONE = "no_game"
    PURSUIT_EVASION = "pursuit_evasion"
    LADY_BANDIT_GUARD = "lady_bandit_guard"
    GET_OFF_MY_LAWN = "get_off_my_lawn"
    SUN_BLOCKING = "sun_blocking"
    OBSERVATION_BLOCKING = "observation_blocking"


class RewardScope(StrEnum):
    """A label for a reward function: ``PER_VEHICLE`` or ``PER_SIDE``.

    It is here for code that was written for orbitalgym, and has no effect. The shape of the function's result decides
    whether each vehicle has its own reward.
    """

    PER_VEHICLE = "per_vehicle"
    PER_SIDE = "per_side"


@dataclass(frozen=True)
class Game(Checked):
    """The base class of the games' settings, which decide the rewards and the ending.

    Each number of a game may differ between the worlds of a batch, and ``set_params`` changes it. For rules of your
    own, give ``ScenarioConfig`` a ``reward_fn`` and a ``termination_fn``.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_together(vars(self))

    def _check_together(self, numbers: Mapping[str, Any]) -> None:
        """Refuse numbers, or arrays of them by world, that do not fit together."""


@dataclass(frozen=True)
class NoGame(Game):
    """A game with no reward, no winner and no ending but the time limit. Its info has no ``is_success``."""


@dataclass(frozen=True)
class PursuitEvasion(Game):
    """The settings of ``operant.orbital.make_pursuit_evasion``.

    Parameters
    ----------
    capture_distance_m : float
        The episode ends after a step that leaves vehicle 0 of each side closer than this.
    """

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
    """The settings of ``operant.orbital.make_lady_bandit_guard``.

    A bandit is *caught* when it enters a guard's zone, and *breaches* when it enters the lady's. Zones are tested along
    the straight line of the whole step, so a fast vehicle cannot slip through between two steps.

    Each side's shaping reward is ``shaping_gain / shaping_scale_m * (before - shaping_discount * after)``, where
    ``before`` and ``after`` are its distance to its target before and after the step. For the guards that is the least
    distance between a guard and a bandit, and for the bandits the least distance to the lady. When a catch, a breach or
    a repel ends the episode, ``after`` counts as 0.

    Parameters
    ----------
    breach_radius_m : float
        The radius of the lady's zone.
    catch_radius_m : float
        The radius of each guard's zone.
    breach_speed_mps : float
        A bandit breaches only if it is slower than this relative to the lady.
    catch_speed_mps : float
        A bandit is caught only if it is slower than this relative to the guard.
    catch_dwell_steps : int
        For how many consecutive steps a bandit must be in a guard's zone. With 0 or 1, one step is enough.
    breach_dwell_steps : int
        The same for the lady's zone.
    escape_radius_m : float
        A bandit further than this from the lady is *repelled*, and the guards win when all are. 0 turns this off.
    repel_on_empty_tank : bool
        Whether a bandit also counts as repelled when it has no propellant and cannot coast into the lady's zone before
        the time limit. It needs ``hcw_rtn`` dynamics, and ``"mass"`` in ``bandit_components``. The coast is followed to
        the end of the episode, skipping the stretches that cannot come near the lady. One that skirts her zone for ten
        million steps without a breach counts as harmless.
    dv_cost : float
        What a side pays for each m/s of velocity change, if it has the ``"mass"`` component.
    shaping_scale_m : float
        The distance that a side must close to earn ``shaping_gain``.
    shaping_gain : float
        The reward for closing that distance.
    shaping_discount : float
        The discount in the shaping reward.
    home_weight : float
        The guards' distance also includes this times the distance from the nearest guard to the lady.
    guard_separation_m : float
        Two guards that are closer than this are crowding.
    lady_keepout_m : float
        A guard that is closer than this to the lady is crowding.
    separation_cost : float
        For each case of crowding at a distance d within a radius r, the guards pay this times (1 - d / r)².
    refund_at_time_limit : bool
        Whether ``after`` also counts as 0 at the time limit. The last step then pays each side for all the distance
        that is left, which rewards a guard for fleeing. It is false in ``LadyBanditGuard-v1``.
    """

    dv_cost: float = number(0.0)
    shaping_scale_m: float = number(300.0, positive=True)
    shaping_gain: float = number(50.0)
    shaping_discount: float = number(1.0)
    home_weight: float = number(0.0)
    guard_separation_m: float = number(20.0, low=0)
    lady_keepout_m: float = number(20.0, low=0)
    separation_cost: float = number(10.0)
    refund_at_time_limit: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        Boolean().check(self.refund_at_time_limit, self._name("refund_at_time_limit"), ConfigError)


@dataclass(frozen=True)
class GetOffMyLawn(Game):
    """The settings of ``operant.orbital.make_get_off_my_lawn``.

    In a distance from the lady, the along-track part counts half, so the band has the shape of a coasting ellipse.
    ``r_min_keep_m``, ``r_max_keep_m`` and ``keep_out_radius_m`` must rise in that order. The guards get the negative of
    the bandits' reward, besides their own two terms.

    Parameters
    ----------
    r_min_keep_m : float
        The inner edge of the band in which the bandits want to be.
    r_max_keep_m : float
        Its outer edge.
    catch_radius_m : float
        A bandit that ends a step closer than this to a guard is caught.
    keep_out_radius_m : float
        The bandits are pushed out when all are further than this from the lady.
    r_loiter : float
        The bandits' reward for each step on which any of them is in the band.
    alpha : float
        What the bandits pay at each step for each metre that each is outside the band.
    r_catch : float
        What the bandits pay when one is caught.
    r_pushout : float
        The guards' reward for pushing the bandits out.
    alpha_chase : float
        What the guards pay at each step for each metre between the nearest guard and bandit.
    """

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
    """The settings of ``operant.orbital.make_sun_blocking``.

    Parameters
    ----------
    target_viewing_distance_m : float
        The distance between the guard and the bandit at which the reward is largest.
    range_decay_coef : float
        At e metres from that distance, the reward is multiplied by ``exp(-range_decay_coef * e**2)``.
    """


@dataclass(frozen=True)
class ObservationBlocking(Blocking):
    """The settings of ``operant.orbital.make_observation_blocking``.

    Parameters
    ----------
    target_viewing_distance_m : float
        As for ``SunBlocking``.
    range_decay_coef : float
        As for ``SunBlocking``.
    target_lat_deg : float
        The geodetic latitude of the place on the ground.
    target_lon_deg : float
        Its longitude, positive to the east.
    target_alt_m : float
        Its height above the WGS 84 ellipsoid.
    min_elevation_deg : float
        The reward is 0 while the guard is lower than this above the place's horizon.
    """

    target_lat_deg: float = number(37.4, low=-90, high=90)
    target_lon_deg: float = number(-122.2, low=-360, high=360)
    target_alt_m: float = number(0.0)
    min_elevation_deg: float = number(5.0, low=-90, high=90)


@dataclass(frozen=True)
class GameScore:
    """As a ``reward_fn``, it stands for the reward of the scenario's game."""

    scope = RewardScope.PER_SIDE
