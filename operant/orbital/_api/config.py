"""The description of a scenario."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from operant.engine import ConfigError, Kernel
from operant.engine.arguments import seed_bits
from operant.engine.errors import unknown
from operant.orbital._api.observations import FullObservation
from operant.orbital._api.terminations import AnyOfTermination, GameTermination, Termination
from operant.orbital._kernels.functional import Ruling, Workbench, borrow
from operant.orbital._physics import orbits as _orbits
from operant.orbital._scenario.checks import Batch, Checked, lead, member, number, require, require_function, tuple_of
from operant.orbital._scenario.frames import (
    DynamicsKey,
    Frame,
    ReferenceOrbitState,
    StateComponentKey,
    StateLayout,
    VehicleParamsSpec,
    checked_orbit,
)
from operant.orbital._scenario.games import Game, GameReward, NoGame
from operant.orbital._scenario.records import (
    Actions,
    BySide,
    Command,
    EnvState,
    InPlaneCommand,
    PlanarCommand,
    Side,
    batch_of_state,
)
from operant.orbital._scenario.sampling import ICSpec, RelativeEllipse
from operant.orbital._scenario.tree import Opaque
from operant.orbital.policies import ZeroControl

if TYPE_CHECKING:
    from operant.orbital._api.descriptions import Match

_KEEP: Any = object()
_OPPOSITE_ENDS = ICSpec(RelativeEllipse(1000.0, phase_rad=0.0), RelativeEllipse(1000.0, phase_rad=math.pi))


@dataclass(frozen=True, kw_only=True)
class _Settings(Checked, Opaque):
    game: Game = field(default_factory=NoGame)
    n_guards: int = number(1, low=1, high=4096, whole=True)
    n_bandits: int = number(1, low=1, high=4096, whole=True)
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


# Each default reads the config when it is called, so none can go stale.
_FUNCTIONS: dict[str, Any] = {
    "guard_policy": ZeroControl(),
    "bandit_policy": ZeroControl(),
    "guard_observation_fn": FullObservation(),
    "bandit_observation_fn": FullObservation(),
    "reward_fn": GameReward(),
    "termination_fn": GameTermination(),
}
FIELDS = (*(each.name for each in dataclasses.fields(_Settings) if not each.name.startswith("_")), "action_frame")


class ScenarioConfig(_Settings):
    """Everything about a two-sided scenario. It is frozen: vary it with ``dataclasses.replace``.

    The ``make_...`` builders fill in a game and its defaults. ``OrbitalGymEnv``, ``operant.make``,
    ``operant.make_multi`` and ``operant.parallel_env`` all take one. Every argument is a keyword.

    Parameters
    ----------
    game : PursuitEvasion, LadyBanditGuard, GetOffMyLawn, SunBlocking, ObservationBlocking or NoGame
    n_guards, n_bandits : int
    dt, max_horizon_s : float
        Seconds in a step, and at most in an episode.
    epoch_mjd_utc : float
        When the episode starts, for the Sun and the Earth's rotation.
    reference_orbit : ReferenceOrbitState
    truth_dynamics : DynamicsKey or str
    guard_components, bandit_components : tuple of StateComponentKey or str
        The frame of the dynamics, and ``"mass"`` for a side that spends propellant.
    guard_params, bandit_params : VehicleParamsSpec
    ic_sampler : ICSpec
    action_frame : Frame or str, optional
        By default the frame of the dynamics, so inertial dynamics take inertial commands.
    controlled_side : Side or str
        Which side a single agent plays.
    guard_policy, bandit_policy : policy, optional
        The single agent's opponent is the other side's. By default it coasts.
    guard_observation_fn, bandit_observation_fn : callable, optional
        ``(state, actions, side, config, seed, t)`` gives a tuple of ``Observation`` channels.
    reward_fn : callable, optional
        ``(prev_state, actions, next_state, side, config, t)`` gives one reward, or one for each vehicle.
    termination_fn : callable, optional
        ``(prev_state, state, config, t)`` replaces the game's ending, but never the time limit.
    seed, policy_dynamics
        Stored for your own use.
    """

    def __init__(self, *, action_frame: Frame | str | None = _KEEP, **fields: Any) -> None:
        for name in fields.keys() - {*FIELDS, "_chosen_frame"}:
            raise TypeError(unknown("ScenarioConfig field", name, FIELDS))
        super().__init__(**fields if action_frame is _KEEP else fields | {"_chosen_frame": action_frame})

    def __post_init__(self) -> None:
        super().__post_init__()
        kinds = {"game": Game, "reference_orbit": ReferenceOrbitState, "ic_sampler": ICSpec}
        for name, kind in (kinds | dict.fromkeys(("guard_params", "bandit_params"), VehicleParamsSpec)).items():
            require(getattr(self, name), (kind,), name)
        for name, default in _FUNCTIONS.items():
            if getattr(self, name) is None:
                self._set(name, default)
            require_function(getattr(self, name), name)
        for name in "truth_dynamics", "policy_dynamics":
            self._set(name, member(DynamicsKey, getattr(self, name), name))
        self._set("controlled_side", member(Side, self.controlled_side, "controlled_side"))
        self._set("reference_orbit", checked_orbit(self.reference_orbit))
        seed_bits(self.seed)
        if not 1 <= self.max_horizon_s / self.dt <= 2**62:
            raise ConfigError(f"max_horizon_s is {self.max_horizon_s}, but must be 1 to 2**62 times dt ({self.dt})")
        self._check_frames()
        for part in self.game, self.ic_sampler, *self._endings():
            if isinstance(part, Game | ICSpec | Termination):
                part._check_scenario(self)

    def _check_frames(self) -> None:
        truth = self.truth_dynamics
        for name in "guard_components", "bandit_components":
            keys = tuple(member(StateComponentKey, key, name) for key in tuple_of(getattr(self, name), name))
            self._set(name, keys)
            listed = [key.value for key in keys]
            if truth.frame not in listed:
                raise ConfigError(f"{name} must have '{truth.frame}' under truth_dynamics '{truth}', but is {listed}")
            if "rt" in listed and ("rtn" in listed or truth.frame is Frame.ECI):
                raise ConfigError(f"{name} is {listed}, but 'rt' goes with neither 'rtn' nor inertial dynamics")
        if self._chosen_frame is not None:
            self._set("_chosen_frame", member(Frame, self._chosen_frame, "action_frame"))
        if truth.frame is Frame.RT and self.action_frame is not Frame.RT:
            raise ConfigError(f"action_frame is '{self.action_frame}', but must be 'rt' under truth_dynamics '{truth}'")

    def _name(self, field: str) -> str:
        return field

    @property
    def action_frame(self) -> Frame:
        return self._chosen_frame or self.truth_dynamics.frame

    @property
    def max_steps(self) -> int:
        return math.ceil(self.max_horizon_s / self.dt)

    @cached_property
    def layout(self) -> StateLayout:
        return StateLayout(self.n_guards, self.n_bandits, 4 if self.truth_dynamics is DynamicsKey.HCW_RT else 6)

    @cached_property
    def n_vehicles(self) -> BySide[int]:
        return BySide(self.n_guards, self.n_bandits)

    @cached_property
    def mean_motion(self) -> float:
        """Of the reference orbit, in radians a second."""
        return _orbits.mean_motion(self.reference_orbit)

    @property
    def command_cls(self) -> type[Command]:
        """The class of both sides' commands."""
        if self.action_frame is not Frame.RT:
            return Command
        return PlanarCommand if self.truth_dynamics is DynamicsKey.HCW_RT else InPlaneCommand

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        """The controlled side against its opponent's policy. ``params`` replace settings, as in ``operant.make``."""
        return self._match().build_kernel(num_worlds, **params)

    def all_agents(self) -> Match:
        """The description in which every vehicle is an agent."""
        return self._match().all_agents()

    @classmethod
    def merge(cls, configs: Sequence[ScenarioConfig]) -> Match:
        """One description of worlds that differ only in their game's and vehicles' numbers."""
        return configs[0]._match().merge([config._match() for config in configs])

    def _match(self) -> Match:
        from operant.orbital._api.descriptions import Match

        return Match(self)

    def _of(self, side: Side, name: str) -> Any:
        return getattr(self, f"{side}_{name}")

    def _endings(self) -> list[Any]:
        return AnyOfTermination((self.termination_fn,))._parts()

    def _idle(self, batch: Batch) -> Actions:
        kind = self.command_cls
        return Actions(self.n_vehicles.map(lambda count: kind(np.zeros((*lead(batch), count, kind.width)))))

    def _judge(self, prev_state: EnvState, state: EnvState, ending: Termination | None = None) -> Ruling:
        """The game's rewards for a step, and whether the game's ending, or this built-in one, holds."""
        if ending not in self._judges:
            functions: dict[str, Any] = {**_FUNCTIONS, "termination_fn": ending}
            self._judges[ending] = dataclasses.replace(self, **functions)
        with borrow(self._judges[ending], batch_of_state(state)) as bench:
            return bench.judge(prev_state, state)

    @cached_property
    def _judges(self) -> dict[Termination | None, ScenarioConfig]:
        return {}

    @cached_property
    def _workbenches(self) -> dict[Batch, Workbench]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
