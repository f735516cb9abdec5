"""The public form of a scenario, and how it reaches the engine with arguments that vary it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from operant._utils.modules import picklable
from operant._utils.validation import real_array, unknown
from operant.engine import Attribute, ConfigError, Kernel, UnknownArgumentError
from operant.orbital._api.terminations import GameReward, GameTermination
from operant.orbital._files import reading, writing
from operant.orbital._kernels.commands import AgentOptions, SideAgent, VehicleAgents
from operant.orbital._kernels.functional import observation_length
from operant.orbital._kernels.kernel import OrbitalKernel
from operant.orbital._kernels.observers import FlatObserver
from operant.orbital._kernels.sensors import FullObservation
from operant.orbital._scenario.frames import Frame
from operant.orbital._scenario.scenario import FIELDS, Scenario, parameters_of, settings_of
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

    def to_json(self) -> str:
        """Text from which ``from_json`` makes an equal config. A function or class of your own is a ``ValueError``."""
        return writing.to_json(self)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """The config that ``to_json`` wrote, be it Operant's or orbitalgym's. Nothing in it is imported or run."""
        return cls(**reading.fields_from_json(text))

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


def with_arguments(config: ScenarioConfig, arguments: Mapping[str, Any], error: type[Exception]) -> ScenarioConfig:
    """A config with some of its own fields replaced, or its game's, or a vehicle's such as ``guard_isp_s``."""
    changes = {name: value for name, value in arguments.items() if name in FIELDS}
    known = list(FIELDS)
    for part, prefix in ("game", ""), ("guard_params", "guard_"), ("bandit_params", "bandit_"):
        settings = changes.get(part, getattr(config, part))
        if not dataclasses.is_dataclass(settings) or isinstance(settings, type):
            continue  # the config will refuse it
        names = {prefix + each.name: each.name for each in dataclasses.fields(settings)}
        if given := {name: arguments[key] for key, name in names.items() if key in arguments}:
            changes[part] = replace(settings, **given)
        known += names
    if unexpected := arguments.keys() - set(known):
        explanation = unknown("argument", min(unexpected), known)
        raise UnknownArgumentError.of(min(unexpected), explanation) if error is ConfigError else error(explanation)
    return replace(config, **changes) if changes else config


@picklable
@dataclass(frozen=True, eq=False)
class ScenarioDescription:
    """A scenario with the agents that play it: the controlled side as one, or each vehicle.

    ``numbers`` has the parameters in which the worlds differ.
    """

    config: ScenarioConfig
    by_vehicle: bool = False
    numbers: Mapping[str, Any] = field(default_factory=dict)

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        options = AgentOptions(**{name: params.pop(name) for name in vars(AgentOptions()) if name in params})
        by_world = {
            name: value
            for name, value in params.items()
            if name in parameters_of(self.config)
            and (real_array(value, name, ConfigError).ndim or name in self.numbers)
        }
        shared = {name: value for name, value in params.items() if name not in by_world}
        # World 0 stands for the batch while the config is checked, and in what Python callbacks are given.
        firsts = {name: np.ravel(value)[0] for name, value in by_world.items() if np.size(value)}
        config = with_arguments(self.config, shared | firsts, ConfigError)
        observer = FlatObserver(partial(observation_length, config), self.by_vehicle)
        agents = VehicleAgents if self.by_vehicle else SideAgent
        numbers = {**self.numbers, **by_world}
        kernel = OrbitalKernel(num_worlds, config, agents(observer, config, options), observer, numbers)
        settings, parameters = settings_of(config) | vars(options), parameters_of(config)
        kernel.expose(**{name: Attribute.argument(value) for name, value in settings.items() if name not in parameters})
        return kernel

    def all_agents(self) -> ScenarioDescription:
        return replace(self, by_vehicle=True)

    @classmethod
    def merge(cls, descriptions: Sequence[ScenarioDescription]) -> ScenarioDescription:
        first = descriptions[0]
        shared = {name: value for name, (value, _) in parameters_of(first.config).items()}
        for i, description in enumerate(descriptions):
            same_game = type(description.config.game) is type(first.config.game)
            levelled = with_arguments(description.config, shared, ConfigError) if same_game else description.config
            differing = [name for name in FIELDS if getattr(levelled, name) != getattr(first.config, name)]
            if differing or description.by_vehicle != first.by_vehicle:
                what = differing[0] if differing else "its agents"
                raise ConfigError(f"world {i} differs from world 0 in {what}, which all worlds of a batch must share")
        rows = [parameters_of(description.config) for description in descriptions]
        columns = {name: [row[name][0] for row in rows] for name in shared}
        return replace(
            first, numbers={name: np.array(column) for name, column in columns.items() if len(set(column)) > 1}
        )
