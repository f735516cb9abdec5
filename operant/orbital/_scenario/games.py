"""The five games' settings. Their builders in ``_builders`` describe the rules."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from operant.engine import ConfigError
from operant.engine.arguments import first
from operant.orbital._kernels.calling import native
from operant.orbital._physics import blocking as _blocking
from operant.orbital._physics import defence as _defence
from operant.orbital._physics import scoring as _scoring
from operant.orbital._scenario.checks import Array, Checked, number, require
from operant.orbital._scenario.frames import DynamicsKey, StateComponentKey
from operant.orbital._scenario.records import Actions, EnvState, Side

if TYPE_CHECKING:
    from operant.orbital._api.config import ScenarioConfig
    from operant.orbital._kernels.fields import ScenarioKernel
    from operant.orbital._physics.stages import Stage


@dataclass(frozen=True)
class Game(Checked):
    """Rewards and an ending. Each number is a kernel parameter, so the worlds of a batch may differ in it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_together(vars(self))

    def _check_together(self, numbers: Mapping[str, Any]) -> None:
        """Refuse numbers, or arrays of them by world, that do not fit together."""

    def _check_scenario(self, config: ScenarioConfig) -> None:
        """Refuse a scenario in which this game cannot be played."""

    def _stages(self, kernel: ScenarioKernel, ended: Array) -> list[Stage]:
        return []


@dataclass(frozen=True)
class NoGame(Game):
    """No reward, and no end but the time limit."""


@dataclass(frozen=True)
class PursuitEvasion(Game):
    """The settings of ``make_pursuit_evasion``."""

    capture_distance_m: float = number(10.0, low=0)

    def _stages(self, kernel: ScenarioKernel, ended: Array) -> list[Stage]:
        return [_scoring.Pursuit(*kernel.pair, ended, kernel.numbers)]


@dataclass(frozen=True)
class Zones(Checked):
    """What it takes to catch a bandit, to breach the lady's zone, and to repel the bandits."""

    breach_radius_m: float = number(5.0, low=0)
    catch_radius_m: float = number(50.0, low=0)
    breach_speed_mps: float = number(math.inf, low=0, finite=False)
    catch_speed_mps: float = number(math.inf, low=0, finite=False)
    catch_dwell_steps: int = number(0, low=0, whole=True)
    breach_dwell_steps: int = number(0, low=0, whole=True)
    escape_radius_m: float = number(0.0, low=0, finite=False)
    repel_on_empty_tank: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.repel_on_empty_tank, (bool, np.bool_), self._name("repel_on_empty_tank"))

    def _check_scenario(self, config: ScenarioConfig) -> None:
        tanks = StateComponentKey.MASS in config.bandit_components
        if self.repel_on_empty_tank and not (tanks and config.truth_dynamics is DynamicsKey.HCW_RTN):
            raise ConfigError(
                "repel_on_empty_tank needs truth_dynamics 'hcw_rtn' and 'mass' in bandit_components, but they are "
                f"{config.truth_dynamics.value!r} and {[key.value for key in config.bandit_components]}"
            )

    def _sweep(self, kernel: ScenarioKernel, numbers: Mapping[str, Array]) -> tuple[Stage, Array]:
        """The stage that finds which bandits passed through the catch and breach zones, and where it says so."""
        kernel._remember()
        inside = kernel._scratch("inside", np.int64, (2, kernel.config.n_bandits))
        return _defence.Sweep(*kernel.pair, numbers, kernel.config.dt, inside), inside

    def _verdict(
        self, kernel: ScenarioKernel, numbers: Mapping[str, Array], counters: list[Array], events: Array, ended: Array
    ) -> Stage:
        config = kernel.config
        timing = config.dt, config.mean_motion, config.max_steps, kernel.rows.step
        (guards, bandits), (catch, breach), strands = kernel.pair, counters, self.repel_on_empty_tank
        return _defence.Verdict(guards, bandits, ended, numbers, *timing, strands, catch, breach, events)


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

    def _stages(self, kernel: ScenarioKernel, ended: Array) -> list[Stage]:
        sweep, inside = self._sweep(kernel, kernel.numbers)
        counters = [kernel.rows.dwell_catch, kernel.rows.dwell_breach]
        events = kernel._scratch("events", np.int64, (3,))
        return [
            sweep,
            *map(_defence.Dwell, counters, inside),
            self._verdict(kernel, kernel.numbers, counters, events, ended),
            _defence.Defence(*kernel.pair, kernel.numbers, kernel.config.max_steps, kernel.rows.step, events),
        ]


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

    def _stages(self, kernel: ScenarioKernel, ended: Array) -> list[Stage]:
        return [_scoring.Lawn(*kernel.pair, ended, kernel.numbers)]


@dataclass(frozen=True)
class Blocking(Game):
    target_viewing_distance_m: float = number(500.0, low=0)
    range_decay_coef: float = number(4e-6, low=0)

    def _stages(self, kernel: ScenarioKernel, ended: Array) -> list[Stage]:
        orbit, epoch = kernel.config.reference_orbit, kernel.config.epoch_mjd_utc
        return [_blocking.Blocking(*kernel.pair, kernel.numbers, kernel.rows.t, orbit, epoch)]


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
class GameReward:
    """The reward of ``config.game``, and the default ``reward_fn``. Call it to build another on top."""

    @native
    def __call__(
        self, prev_state: EnvState, actions: Actions, next_state: EnvState, side: Side, config: ScenarioConfig, t: Any
    ) -> Any:
        return config._judge(prev_state, next_state).rewards.get(side)
