"""The public form of a scenario: its data, its default functions, and the methods that make it a description."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from operant._utils.validation import unknown
from operant.engine import Kernel
from operant.orbital._api.descriptions import ScenarioDescription
from operant.orbital._api.observations import FullObservation
from operant.orbital._api.terminations import GameReward, GameTermination
from operant.orbital._scenario.frames import Frame
from operant.orbital._scenario.scenario import FIELDS, Scenario
from operant.orbital.policies import ZeroControl

_KEEP: Any = object()

# Each default reads the config when it is called, so none can go stale.
_DEFAULTS = {
    "guard_policy": ZeroControl(),
    "bandit_policy": ZeroControl(),
    "guard_observation_fn": FullObservation(),
    "bandit_observation_fn": FullObservation(),
    "reward_fn": GameReward(),
    "termination_fn": GameTermination(),
}


class ScenarioConfig(Scenario):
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
        An ellipse whose perigee is above the Earth's surface.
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
        if unexpected := fields.keys() - {*FIELDS, "_chosen_frame"}:
            raise TypeError(unknown("ScenarioConfig field", min(unexpected), FIELDS))
        if action_frame is not _KEEP:
            fields["_chosen_frame"] = action_frame
        super().__init__(**fields)

    def __post_init__(self) -> None:
        for name, default in _DEFAULTS.items():
            if getattr(self, name) is None:
                self._set(name, default)
        super().__post_init__()

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        """The controlled side against its opponent's policy. ``params`` replace settings, as in ``operant.make``."""
        return ScenarioDescription(self).build_kernel(num_worlds, **params)

    def all_agents(self) -> ScenarioDescription:
        """The description in which every vehicle is an agent."""
        return ScenarioDescription(self, by_vehicle=True)

    @classmethod
    def merge(cls, configs: Sequence[ScenarioConfig]) -> ScenarioDescription:
        """One description of worlds that differ only in their game's and vehicles' numbers."""
        return ScenarioDescription.merge([ScenarioDescription(config) for config in configs])
