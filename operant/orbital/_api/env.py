"""The functional interface: the caller holds the state, and a step changes nothing."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from operant.engine import ArgumentError
from operant.engine.errors import refuse_too_large
from operant.orbital._api.config import ScenarioConfig
from operant.orbital._api.dynamics import Dynamics, FleetParams, dynamics_of
from operant.orbital._kernels.callbacks import policy_check
from operant.orbital._kernels.calling import Purpose, batch_of, call
from operant.orbital._kernels.functional import EnginePool
from operant.orbital._kernels.scripted import bind_policy, first_state
from operant.orbital._kernels.telemetry import Telemetry
from operant.orbital._scenario.channels import flatten_observations
from operant.orbital._scenario.checks import Array, Batch, require
from operant.orbital._scenario.frames import StateLayout, VehicleParamsSpec, check_perigee
from operant.orbital._scenario.marks import seeded
from operant.orbital._scenario.records import SIDES, Actions, BySide, EnvState, SideOutput, StepOutput, batch_of_state


def batch_of_call(seed: Any, state: Any, name: str = "state") -> Batch:
    """The batch that a sequence of seeds, or else the state, asks for."""
    if type(seed) is int and type(state) is EnvState and isinstance(state.t, float):
        return None
    seeds, worlds = batch_of(seed), batch_of_state(state, name)
    if seeds and worlds and seeds != worlds:
        raise ArgumentError(f"there must be one seed for each of the {name}'s {worlds} worlds, but there are {seeds}")
    return seeds or worlds


class OrbitalGymEnv:
    """A scenario as pure functions of a state, with both sides under your control.

    You hold the state, and may step from any one again, which suits planning and search. It is not a Gymnasium
    environment: for that, pass the config to ``operant.make``.

    A ``seed`` is an integer, and may also be passed as ``key``. A sequence of seeds adds a leading batch axis to every
    array, and each row is then what its seed gives alone. A state or command without that axis is used for every world.

    Parameters
    ----------
    config : ScenarioConfig
        The scenario.

    Attributes
    ----------
    config : ScenarioConfig
        The scenario.
    layout : StateLayout
        The config's ``layout``.
    mean_motion : float
        That of the reference orbit, in radians a second.
    guard_command_cls, bandit_command_cls : type
        ``cls(dv=...)`` makes a command, and ``cls.zeros(n)`` one in which n vehicles coast.
    guard_observation_fn, bandit_observation_fn, reward_fn, termination_fn : callable
        The config's functions. These and the attributes below are read-only.
    truth_dynamics, policy_dynamics : callable
        The config's dynamics, as step functions such as ``operant.orbital.hcw_rtn_step``.
    guard_params, bandit_params : VehicleParamsSpec
        The side's vehicle with ``mean_motion`` added, which is the ``params`` that those functions take.

    Examples
    --------
    >>> import numpy as np
    >>> from operant import orbital
    >>> env = orbital.OrbitalGymEnv(orbital.make_pursuit_evasion())
    >>> state, outputs = env.reset(0)
    >>> burn, coast = env.guard_command_cls(dv=np.array([[0, 0.1, 0]])), env.bandit_command_cls.zeros(1)
    >>> result = env.step(0, state, orbital.Actions(orbital.BySide(guard=burn, bandit=coast)))
    >>> print(result.state.t, result.episode_done)
    10.0 False
    """

    def __init__(self, config: ScenarioConfig) -> None:
        require(config, (ScenarioConfig,), "config")
        check_perigee(config.reference_orbit)
        config._check_starts(complete=True)
        self.config, self.mean_motion = config, config.mean_motion
        self.guard_command_cls = self.bandit_command_cls = config.command_cls

    @property
    def guard_observation_fn(self) -> Callable[..., Any]:
        return self.config.guard_observation_fn

    @property
    def bandit_observation_fn(self) -> Callable[..., Any]:
        return self.config.bandit_observation_fn

    @property
    def reward_fn(self) -> Callable[..., Any]:
        return self.config.reward_fn

    @property
    def termination_fn(self) -> Callable[..., Any]:
        return self.config.termination_fn

    @property
    def truth_dynamics(self) -> Dynamics:
        return dynamics_of(self.config.truth_dynamics, self.config.epoch_mjd_utc)

    @property
    def policy_dynamics(self) -> Dynamics:
        return dynamics_of(self.config.policy_dynamics, self.config.epoch_mjd_utc)

    @property
    def guard_params(self) -> FleetParams:
        return self._with_mean_motion(self.config.guard_params)

    @property
    def bandit_params(self) -> FleetParams:
        return self._with_mean_motion(self.config.bandit_params)

    def _with_mean_motion(self, vehicle: VehicleParamsSpec) -> FleetParams:
        return FleetParams(vehicle.dry_mass_kg, vehicle.isp_s, vehicle.max_thrust_n, mean_motion=self.mean_motion)

    @cached_property
    def layout(self) -> StateLayout:
        return self.config.layout

    @cached_property
    def _engines(self) -> EnginePool:
        return EnginePool()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_engines"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "layout" in state and self.layout._components is None:  # it was stored before layouts could flatten
            del self.layout

    @seeded
    def reset(self, seed: Any) -> tuple[EnvState, BySide[SideOutput]]:
        """Draw the start of an episode.

        Parameters
        ----------
        seed : int or sequence of int
            Decides the start and the sensors' noise.

        Returns
        -------
        state : EnvState
            The first state.
        outputs : BySide of SideOutput
            What each side sees of it.
        """
        with self._engines.borrow(self.config, batch_of(seed)) as engine:
            return engine.reset(seed)

    @seeded
    def reset_from_state(self, state: EnvState, seed: Any) -> tuple[EnvState, BySide[SideOutput]]:
        """Start an episode from a state of your own, and return what ``reset`` does.

        Parameters
        ----------
        state : EnvState
            Its fleets and its reference orbit are used, and the clock and the dwell counters start at 0. Under inertial
            dynamics, ``rtn`` is worked out from ``eci``.
        seed : int or sequence of int
            Decides the sensors' noise.
        """
        with self._engines.borrow(self.config, batch_of_call(seed, state)) as engine:
            return engine.reset(seed, state)

    @seeded
    def step(self, seed: Any, state: EnvState, actions: Actions) -> StepOutput:
        """Take one step from ``state``, which is not changed. It neither resets nor stops at an episode's end.

        Parameters
        ----------
        seed : int or sequence of int
            Decides only the sensors' noise. It is mixed with the step count, so one seed serves a whole episode.
        state : EnvState
            The state before the step.
        actions : Actions
            Both sides' commands.

        Returns
        -------
        StepOutput
            The next state, and each side's observation and reward.
        """
        with self._engines.borrow(self.config, batch_of_call(seed, state)) as engine:
            return engine.step(seed, state, actions)

    def __repr__(self) -> str:
        config = self.config
        return f"<OrbitalGymEnv: {type(config.game).__name__}, {config.n_guards} against {config.n_bandits}>"


class SingleAgentView:
    """The config's controlled side as pure functions, against the config's policy for the other side.

    Seeds and batches work as in ``OrbitalGymEnv``.

    Parameters
    ----------
    env : OrbitalGymEnv
        The two-sided environment.

    Attributes
    ----------
    env : OrbitalGymEnv
        That environment.
    config : ScenarioConfig
        Its config.
    controlled_side, opponent_side : Side
        Your side and the other.
    opponent_policy : policy
        The other side's policy, with its ``n_vehicles`` and ``command_cls`` filled in.

    Examples
    --------
    >>> from operant import orbital
    >>> env = orbital.OrbitalGymEnv(orbital.make_learnable("pursuit_evasion"))
    >>> view, coast = orbital.SingleAgentView(env), env.guard_command_cls.zeros(1)
    >>> state, obs, opponent_state = view.reset(0)
    >>> state, obs, reward, done, opponent_state, info = view.step(0, state, coast, opponent_state)
    """

    def __init__(self, env: OrbitalGymEnv) -> None:
        require(env, (OrbitalGymEnv,), "env")
        self.env, self.config = env, env.config
        self.controlled_side = env.config.controlled_side
        self.opponent_side = other = self.controlled_side.opposite()
        self.opponent_policy = bind_policy(env.config._policy(other), env.config, other)

    @seeded
    @refuse_too_large("the observations and the opponent's state")
    def reset(self, seed: Any) -> tuple[EnvState, Array, Any]:
        """Return the first state, the controlled side's flat observation and the opponent's policy state."""
        state, outputs = self.env.reset(seed)
        observation = flatten_observations(outputs.get(self.controlled_side).obs)
        return state, observation, first_state(self.opponent_policy, batch_of(seed))

    @seeded
    @refuse_too_large("the observations and the opponent's state")
    def step(
        self, seed: Any, state: EnvState, controlled_action: Any, opp_policy_state: Any
    ) -> tuple[EnvState, Array, Any, Any, Any, dict[str, Any]]:
        """Take one step, in which the opponent follows its policy.

        Parameters
        ----------
        seed : int or sequence of int
            Decides the noise of the sensors and of the opponent's policy.
        state : EnvState
            The state before the step.
        controlled_action : command
            Your side's command.
        opp_policy_state : any
            The opponent's policy state, from ``reset`` or the last step.

        Returns
        -------
        tuple
            ``(state, observation, reward, done, opp_policy_state, info)``. The observation is flat, and ``info`` is as
            in ``StepOutput``.
        """
        config, other, batch = self.config, self.opponent_side, batch_of_call(seed, state)
        with self.env._engines.borrow(config, batch) as engine:
            state, channels = engine.observe(seed, state, other)
            seeds = engine.fields.seeds(Purpose.POLICY, other)
            inputs = opp_policy_state, flatten_observations(channels), seeds, state.t
            check = policy_check(f"{other}_policy", (config.n_vehicles.get(other), config.command_cls.width))
            with Telemetry(config, other, state):
                dv, opp_policy_state = call(self.opponent_policy, batch, inputs, check)
            commands = SIDES.map(lambda side: config.command_cls(dv) if side is other else controlled_action)
            result = engine.step(seed, state, Actions(commands))
        own = result.outputs.get(self.controlled_side)
        return result.state, flatten_observations(own.obs), own.reward, own.done, opp_policy_state, result.info
