"""Everything about a scenario as one checked value."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from operant._utils.validation import Choice
from operant.engine import ConfigError
from operant.engine.arguments import seed_bits
from operant.orbital._physics import orbits
from operant.orbital._scenario.checks import (
    Batch,
    Checked,
    Rule,
    batch_shape,
    number,
    require,
    require_function,
    rules_of,
    tuple_of,
)
from operant.orbital._scenario.frames import (
    DynamicsKey,
    Frame,
    ReferenceOrbitState,
    StateComponentKey,
    StateLayout,
    VehicleParamsSpec,
    check_perigee,
    checked_orbit,
    state_vector,
)
from operant.orbital._scenario.games import Game, LadyBanditGuard, NoGame, Zones
from operant.orbital._scenario.records import Actions, BySide, Command, InPlaneCommand, PlanarCommand, Side, side_of
from operant.orbital._scenario.sampling import ICSpec, RelativeEllipse, sampler_tables
from operant.orbital._scenario.terminations import ZoneEnding, conditions_of
from operant.orbital._scenario.tree import Opaque

_DYNAMICS, _COMPONENT, _FRAME = Choice(DynamicsKey), Choice(StateComponentKey), Choice(Frame)
_OPPOSITE_ENDS = ICSpec(RelativeEllipse(1000.0, phase_rad=0.0), RelativeEllipse(1000.0, phase_rad=math.pi))
_PARTS = {
    "game": Game,
    "reference_orbit": ReferenceOrbitState,
    "ic_sampler": ICSpec,
    "guard_params": VehicleParamsSpec,
    "bandit_params": VehicleParamsSpec,
}
FUNCTIONS = (
    "guard_policy",
    "bandit_policy",
    "guard_observation_fn",
    "bandit_observation_fn",
    "reward_fn",
    "termination_fn",
)


@dataclass(frozen=True, kw_only=True)
class Scenario(Checked, Opaque):
    """The data of ``ScenarioConfig``, which describes each field and replaces a ``None`` function by its default."""

    game: Game = field(default_factory=NoGame)
    n_guards: int = number(1, low=1, high=4096, integer=True)
    n_bandits: int = number(1, low=1, high=4096, integer=True)
    dt: float = number(10.0, positive=True)
    max_horizon_s: float = number(2000.0, positive=True)
    epoch_mjd_utc: float = number(60067.0)
    reference_orbit: ReferenceOrbitState = field(default_factory=ReferenceOrbitState)
    truth_dynamics: DynamicsKey = DynamicsKey.HCW_RTN
    policy_dynamics: DynamicsKey = DynamicsKey.HCW_RTN
    guard_components: tuple[StateComponentKey, ...] = (StateComponentKey.RTN,)
    bandit_components: tuple[StateComponentKey, ...] = (StateComponentKey.RTN,)
    guard_params: VehicleParamsSpec = field(default_factory=VehicleParamsSpec)
    bandit_params: VehicleParamsSpec = field(default_factory=VehicleParamsSpec)
    ic_sampler: ICSpec = _OPPOSITE_ENDS
    controlled_side: Side = Side.GUARD
    guard_policy: Any = None
    bandit_policy: Any = None
    guard_observation_fn: Any = None
    bandit_observation_fn: Any = None
    reward_fn: Any = None
    termination_fn: Any = None
    seed: int = 0
    # `dataclasses.replace` passes every field back in. Were action_frame a field, a frame
    # that merely followed the old dynamics could not be told from one that was asked for.
    _chosen_frame: Frame | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, kind in _PARTS.items():
            require(getattr(self, name), (kind,), name)
        for name in FUNCTIONS:
            require_function(getattr(self, name), name)
        for name in "truth_dynamics", "policy_dynamics":
            self._set(name, _DYNAMICS.check(getattr(self, name), name, ConfigError))
        self._set("controlled_side", side_of(self.controlled_side, "controlled_side"))
        self._set("reference_orbit", checked_orbit(self.reference_orbit))
        if not isinstance(self.game, NoGame):  # without one it may only serve to work out a mean motion
            check_perigee(self.reference_orbit)
        seed_bits(self.seed)
        if not 1 <= self.max_horizon_s / self.dt <= 2**62:
            raise ConfigError(f"max_horizon_s is {self.max_horizon_s}, but must be 1 to 2**62 times dt ({self.dt})")
        self._check_frames()
        for part in self.game, *conditions_of(self.termination_fn):
            if isinstance(part, Zones) and part.repel_on_empty_tank:
                self._check_repel()
            if isinstance(part, ZoneEnding):
                self._check_dwell(part)
        self._check_starts(complete=False)

    def _check_starts(self, complete: bool) -> None:
        """A config may get its mass samplers later, from ``replace``. An environment needs it ``complete``."""
        for side, sampler in self.ic_sampler._samplers().items():
            has_tanks = self._has_mass(side) and (complete or sampler.mass_sampler is not None)
            sampler_tables(sampler, side, self.n_vehicles.get(side), has_tanks)

    def _check_frames(self) -> None:
        truth = self.truth_dynamics
        for name in "guard_components", "bandit_components":
            keys = tuple(_COMPONENT.check(key, name, ConfigError) for key in tuple_of(getattr(self, name), name))
            self._set(name, keys)
            listed = [key.value for key in keys]
            if truth.frame not in listed:
                raise ConfigError(f"{name} must have '{truth.frame}' under truth_dynamics '{truth}', but is {listed}")
            if "rt" in listed and ("rtn" in listed or truth.frame is Frame.ECI):
                raise ConfigError(f"{name} is {listed}, but 'rt' cannot be used with 'rtn' or inertial dynamics")
        if self._chosen_frame is not None:
            self._set("_chosen_frame", _FRAME.check(self._chosen_frame, "action_frame", ConfigError))
        if truth.frame is Frame.RT and self.action_frame is not Frame.RT:
            raise ConfigError(f"action_frame is '{self.action_frame}', but must be 'rt' under truth_dynamics '{truth}'")

    def _check_repel(self) -> None:
        if not (self._has_mass(Side.BANDIT) and self.truth_dynamics is DynamicsKey.HCW_RTN):
            raise ConfigError(
                "repel_on_empty_tank needs truth_dynamics 'hcw_rtn' and 'mass' in bandit_components, but they are "
                f"{self.truth_dynamics.value!r} and {[key.value for key in self.bandit_components]}"
            )

    def _check_dwell(self, ending: ZoneEnding) -> None:
        for zone in "catch", "breach":
            names = f"{zone}_radius_m", f"{zone}_speed_mps"
            counted = isinstance(self.game, LadyBanditGuard) and all(
                getattr(ending, name) == getattr(self.game, name) for name in names
            )
            if getattr(ending, f"{zone}_dwell_steps") > 1 and not counted:
                raise ConfigError(
                    f"LbgEventTermination.{zone}_dwell_steps is above 1, so game must be "
                    f"LadyBanditGuard with the same {' and '.join(names)}, but is {self.game!r:.200}"
                )

    def _name(self, field: str) -> str:
        return field

    @property
    def action_frame(self) -> Frame:
        """The frame of the commands."""
        return self._chosen_frame or self.truth_dynamics.frame

    @property
    def max_steps(self) -> int:
        """The time limit in steps: ``max_horizon_s / dt``, rounded up."""
        return math.ceil(self.max_horizon_s / self.dt)

    @cached_property
    def layout(self) -> StateLayout:
        state_dim = 4 if self.truth_dynamics is DynamicsKey.HCW_RT else 6
        return StateLayout(self.n_guards, self.n_bandits, state_dim, (self.guard_components, self.bandit_components))

    @cached_property
    def n_vehicles(self) -> BySide[int]:
        """The number of vehicles on each side."""
        return BySide(self.n_guards, self.n_bandits)

    @cached_property
    def mean_motion(self) -> float:
        """The mean motion of the reference orbit, in radians a second."""
        return orbits.mean_motion(state_vector(self.reference_orbit))

    @property
    def command_cls(self) -> type[Command]:
        """The class of both sides' commands."""
        if self.action_frame is not Frame.RT:
            return Command
        return PlanarCommand if self.truth_dynamics is DynamicsKey.HCW_RT else InPlaneCommand

    def _components(self, side: Side) -> tuple[StateComponentKey, ...]:
        return self.guard_components if side is Side.GUARD else self.bandit_components

    def _has_mass(self, side: Side) -> bool:
        return StateComponentKey.MASS in self._components(side)

    def _policy(self, side: Side) -> Any:
        return self.guard_policy if side is Side.GUARD else self.bandit_policy

    def _observation_fn(self, side: Side) -> Any:
        return self.guard_observation_fn if side is Side.GUARD else self.bandit_observation_fn

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}


FIELDS = (*(each.name for each in dataclasses.fields(Scenario) if not each.name.startswith("_")), "action_frame")


def game_settings(game: Game) -> dict[str, Any]:
    return {each.name: getattr(game, each.name) for each in dataclasses.fields(game)}


def settings_of(config: Scenario) -> dict[str, Any]:
    """The config's fields and its game's, under the names that ``make`` takes. The seed there is the engine's."""
    return {name: getattr(config, name) for name in FIELDS if name != "seed"} | game_settings(config.game)


def parameters_of(config: Scenario) -> dict[str, tuple[float, Rule]]:
    """The numbers in which the worlds of a batch may differ."""
    owners = {"": config.game, "guard_": config.guard_params, "bandit_": config.bandit_params}
    return {
        prefix + name: (getattr(settings, name), rule)
        for prefix, settings in owners.items()
        for name, rule in rules_of(settings).items()
    }


def zero_actions(config: Scenario, batch: Batch) -> Actions:
    kind = config.command_cls
    return Actions(config.n_vehicles.map(lambda count: kind(np.zeros((*batch_shape(batch), count, kind.width)))))
