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
    """Everything that defines a two-sided scenario.

    You usually get one from a builder such as ``operant.orbital.make_pursuit_evasion``, which fills in a game and its
    defaults, and takes all of these arguments. ``operant.make``, ``operant.make_multi``, ``operant.parallel_env`` and
    ``OrbitalGymEnv`` all take a config, and give the same episode for the same seed.

    Every argument is a keyword, and becomes an attribute. A config is frozen, so vary it with ``dataclasses.replace``.
    The reward, the ending and the action frame then follow the new settings, unless you set them yourself.

    Parameters
    ----------
    game : Game, default NoGame()
        The rewards and the ending: ``PursuitEvasion``, ``LadyBanditGuard``, ``GetOffMyLawn``, ``SunBlocking``,
        ``ObservationBlocking`` or ``NoGame``.
    n_guards : int, default 1
        The number of guards, from 1 to 4,096.
    n_bandits : int, default 1
        The number of bandits, from 1 to 4,096.
    dt : float, default 10.0
        The length of a step, in seconds.
    max_horizon_s : float, default 2000.0
        The time limit of an episode, in seconds. Set it here and not with ``max_episode_steps``, which the rewards do
        not know of.
    epoch_mjd_utc : float, default 60067.0
        The modified Julian date on which an episode starts. It places the Sun and sets the Earth's rotation.
    reference_orbit : ReferenceOrbitState, default ReferenceOrbitState()
        The lady's orbit at the start of an episode.
    truth_dynamics : DynamicsKey or str, default "hcw_rtn"
        How the vehicles move.
    guard_components : tuple of StateComponentKey or str, default ("rtn",)
        What the guards' state consists of. It must include the frame of the dynamics. Add ``"mass"`` for a side that
        spends propellant.
    bandit_components : tuple of StateComponentKey or str, default ("rtn",)
        The same for the bandits.
    guard_params : VehicleParamsSpec, default VehicleParamsSpec()
        The guards' mass and thruster. The builders and ``operant.make`` also take its fields one by one, as
        ``guard_dry_mass_kg``, ``guard_isp_s`` and ``guard_max_thrust_n``.
    bandit_params : VehicleParamsSpec, default VehicleParamsSpec()
        The same for the bandits.
    ic_sampler : ICSpec, default ICSpec(...)
        How the initial conditions are drawn. By default the sides start at opposite ends of a coasting ellipse of
        radial size 1,000 m.
    action_frame : Frame or str, default None
        The frame of the commands. By default it is the frame of the dynamics, so **inertial dynamics take inertial
        commands** unless you pass ``"rtn"``. Under ``hcw_rt`` it must be ``"rt"``.
    controlled_side : Side or str, default "guard"
        The side that a single agent plays.
    guard_policy : policy, default ZeroControl()
        How the guards play when a single agent has the bandits.
    bandit_policy : policy, default ZeroControl()
        How the bandits play when a single agent has the guards.
    guard_observation_fn : callable, default FullObservation()
        The guards' sensor. Your own is called as ``fn(state, actions, side, config, seed, t)``, and returns a tuple of
        ``operant.orbital.Observation`` channels. It gets zero actions at a reset and after ``set_field``, and is called
        once beforehand to learn the length of its result.
    bandit_observation_fn : callable, default FullObservation()
        The same for the bandits.
    reward_fn : callable, default None
        Replaces the game's reward. It is called for each side as
        ``fn(prev_state, actions, next_state, side, config, t)``, and returns one number, or an array with one for each
        of the side's vehicles. In that case each agent of ``operant.make_multi`` gets its own, and an agent that
        commands a whole side gets their sum.
    termination_fn : callable, default None
        Replaces the game's ending, and leaves its rewards and the time limit alone. It is a built-in ending such as
        ``MaxDistanceTermination``, or a function ``fn(prev_state, state, config, t)`` that returns a bool.
    seed : int, default 0
        Only stored, for your own use. It does not seed anything.
    policy_dynamics : DynamicsKey or str, default "hcw_rtn"
        Only stored, for your own use. ``OrbitalGymEnv`` gives it back as a function.

    Attributes
    ----------
    layout : StateLayout
        The sizes of the scenario's arrays: ``n_guards``, ``n_bandits``, and ``dynamics_state_dim``, which is 6, or 4 in
        the plane. Its ``flatten(guards, bandits)`` turns two fleets into a vector of ``flat_dim`` values, laid out as
        in ``POMDPAdapter``, and ``unflatten(vec)`` reverses that.

    Raises
    ------
    ValueError
        If a setting is wrong or does not fit the others. The message names it.

    Notes
    -----
    These rules hold for your own ``reward_fn``, ``termination_fn`` and observation functions.

    - A plain function is called once for each world. One marked with ``operant.batched`` is called once for all of
      them, with a leading axis on every array, even if there is only one world.
    - The built-in functions, such as ``config.reward_fn``, can be called in either way, so yours can build on them.
    - A reward's ``t`` is the time before the step. The others get the time after it.
    - Each call gets its own copies of the arrays, which it may keep or change.
    - ``config`` is one object for the whole batch. It has world 0's numbers, and does not follow ``set_params``.

    Examples
    --------
    >>> from operant import orbital
    >>> config = orbital.make_lady_bandit_guard(
    ...     n_guards=2,
    ...     truth_dynamics="j2_eci",
    ...     guard_components=("eci", "mass"),
    ...     bandit_components=("eci",),
    ...     action_frame="rtn",
    ...     reference_orbit=orbital.ReferenceOrbitState.from_keplerian(6_978_000, 0.002, 51.6, 30, 15, 5),
    ...     guard_params=orbital.VehicleParamsSpec(dry_mass_kg=80, isp_s=220, max_thrust_n=4),
    ... )
    >>> config.max_steps
    200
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
        """Return the config as JSON text, from which ``from_json`` makes an equal config.

        The text is meant to be edited. It is described in docs/reference/formats.md#orbital-configs.

        Raises
        ------
        ValueError
            If the config holds a planner, or a function or subclass of your own. The message names the field. Save the
            config without it, and put it back with ``dataclasses.replace`` after loading.

        Examples
        --------
        >>> from operant import orbital
        >>> config = orbital.make_lady_bandit_guard(n_guards=2, bandit_policy=orbital.OrthogonalEvader(0.01))
        >>> orbital.ScenarioConfig.from_json(config.to_json()) == config
        True
        """
        return writing.to_json(self)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read a config that ``to_json`` wrote, in Operant or in orbitalgym 0.1.0.

        Nothing in the text is imported or run.

        Parameters
        ----------
        text : str or bytes
            The contents of the file, and not its name.

        Raises
        ------
        ValueError
            If a value is unknown, repeated or wrong. The message gives its path, such as
            ``ic_sampler.guard_sampler.sigma_cross_track_m``.
        """
        return cls(**reading.fields_from_json(text))

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        """Build the kernel in which one agent plays the controlled side. ``operant.make`` calls this."""
        return ScenarioDescription(self).build_kernel(num_worlds, **params)

    def all_agents(self) -> ScenarioDescription:
        """Return the description in which every vehicle is an agent. ``operant.make_multi`` calls this."""
        return ScenarioDescription(self, by_vehicle=True)

    @classmethod
    def merge(cls, configs: Sequence[ScenarioConfig]) -> ScenarioDescription:
        """Join configs, one for each world, that differ only in their game's and vehicles' numbers."""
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
            config = with_arguments(description.config, shared, ConfigError) if same_game else description.config
            differing = [name for name in FIELDS if getattr(config, name) != getattr(first.config, name)]
            if differing or description.by_vehicle != first.by_vehicle:
                what = differing[0] if differing else "its agents"
                raise ConfigError(f"world {i} differs from world 0 in {what}, which all worlds of a batch must share")
        rows = [parameters_of(description.config) for description in descriptions]
        columns = {name: [row[name][0] for row in rows] for name in shared}
        return replace(
            first, numbers={name: np.array(column) for name, column in columns.items() if len(set(column)) > 1}
        )
