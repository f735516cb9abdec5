"""Whole episodes, for one seed or for a sequence of them at once.

The module can be called like its function ``rollout``, so ``operant.orbital.rollout(...)`` works too.
"""

from __future__ import annotations

import inspect
import sys
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

from operant._utils.modules import set_module
from operant._utils.validation import Integer
from operant.engine import ArgumentError
from operant.engine.errors import refuse_too_large
from operant.orbital._api.env import OrbitalGymEnv, SingleAgentView, batch_of_call
from operant.orbital._kernels.calling import Seeds, batch_of
from operant.orbital._kernels.combinators import ActionRepeatPolicy
from operant.orbital._kernels.recorder import BeliefRecorder, Recorder
from operant.orbital._kernels.scripted import bind_policy
from operant.orbital._scenario.checks import Batch, require, require_function
from operant.orbital._scenario.marks import seeded
from operant.orbital._scenario.records import SIDES, BySide, EnvState, Trajectory, episode_mask
from operant.orbital._scenario.tree import row_of, stack_in_time

__all__ = ["Trajectory", "belief_rollout", "episode_mask", "rollout", "rollout_single_agent"]

set_module(episode_mask, __name__)

_Recorder = TypeVar("_Recorder", bound=Recorder)


@seeded
@refuse_too_large("the trajectory")
def rollout(
    env: OrbitalGymEnv,
    policies: BySide[Any],
    init_policy_state_fns: BySide[Any] | None,
    seed: Any,
    n_steps: int,
    *,
    initial_state: EnvState | None = None,
) -> Trajectory:
    """Play two policies against each other, and record every step.

    The function is in a module of the same name, which passes a call on to it. So it makes no difference whether you
    import ``rollout`` from ``operant.orbital`` or from that module.

    Parameters
    ----------
    env : OrbitalGymEnv
        The scenario.
    policies : BySide
        Each side's policy. The config's own policies are not used.
    init_policy_state_fns : BySide or None
        For each side, a function ``fn(config, state, seed)`` that gives the policy's first state. Where it is ``None``,
        the policy's ``init_state()`` is used, if it has one.
    seed : int or sequence of int
        A sequence adds a leading batch axis, and each row is what its seed gives alone.
    n_steps : int
        The number of rows to record. Those after the episode's end are frozen.
    initial_state : EnvState, optional
        The state to start from, as in the ``reset_from_state`` of ``OrbitalGymEnv``.

    Returns
    -------
    Trajectory
        The states, observations, commands and rewards of both sides.

    Raises
    ------
    TooLargeError
        If the trajectory would not fit in memory.

    Examples
    --------
    >>> from operant import orbital
    >>> env = orbital.OrbitalGymEnv(orbital.make_pursuit_evasion(n_guards=2))
    >>> players = orbital.BySide(orbital.OrthogonalEvader(), orbital.LeadInterceptPursuer())
    >>> traj = orbital.rollout(env, players, None, seed=range(100), n_steps=200)
    >>> traj.env_state.guards.rtn.shape
    (100, 200, 2, 6)
    """
    recorder, batch = _prepared(Recorder, env, policies, init_policy_state_fns, seed, n_steps, initial_state)
    return _as_seeded(recorder.run(), batch)


@seeded
def rollout_single_agent(
    view: SingleAgentView, controlled_policy: Any, init_controlled_ps_fn: Any, seed: Any, n_steps: int
) -> Trajectory:
    """Play one policy against the opponent of a ``SingleAgentView``, and record both sides.

    Parameters
    ----------
    view : SingleAgentView
        The scenario and the opponent.
    controlled_policy : policy
        The policy of the controlled side.
    init_controlled_ps_fn : callable or None
        ``fn(config, state, seed)`` gives its first state. With ``None``, its ``init_state()`` is used, if it has one.
    seed : int or sequence of int
        As for ``operant.orbital.rollout``.
    n_steps : int
        The number of rows to record.

    Returns
    -------
    Trajectory
        The states, observations, commands and rewards of both sides.
    """
    require(view, (SingleAgentView,), "view", ArgumentError)
    policies = SIDES.map(lambda side: view.opponent_policy if side is view.opponent_side else controlled_policy)
    initializers = SIDES.map(lambda side: None if side is view.opponent_side else init_controlled_ps_fn)
    return rollout(view.env, policies, initializers, seed, n_steps)


@seeded
@refuse_too_large("the trajectory and its beliefs")
def belief_rollout(
    env: OrbitalGymEnv,
    policies: BySide[Any],
    init_policy_state_fns: BySide[Any] | None,
    belief_initializers: BySide[Any],
    belief_updaters: BySide[Any],
    seed: Any,
    n_steps: int,
    *,
    initial_state: EnvState | None = None,
    team_sync_fns: BySide[Any] | None = None,
) -> tuple[Trajectory, BySide[Any]]:
    """Play two policies that each see their side's belief in place of its observation.

    The other arguments are those of ``operant.orbital.rollout``.

    Parameters
    ----------
    belief_initializers : BySide
        For each side, ``fn(state, side, seed)`` gives the first belief.
    belief_updaters : BySide
        For each side, ``fn(belief, channels, applied_dv, side, seed)`` gives the belief after a step. Beliefs are of
        relative states, so ``applied_dv`` is in RTN here even under inertial dynamics.
    team_sync_fns : BySide, optional
        For each side, ``None`` or a function ``fn(belief, contact)`` such as ``PFTeamFusion``. It is applied before the
        policies act, with every vehicle in contact, and its result is the belief that is recorded and updated.

    Returns
    -------
    trajectory : Trajectory
        The record of the episode.
    beliefs : BySide
        Each side's belief before each step. Its arrays have a time axis, after the batch axis if there is one.

    Raises
    ------
    TooLargeError
        At the start, if twice the size of all the steps' beliefs would not fit in memory.

    Examples
    --------
    >>> import numpy as np
    >>> from operant import orbital
    >>> from operant.orbital import BySide
    >>> radar = orbital.RangeLimitedObservation(sensor_range_m=1200, sigma_range=5)
    >>> sensors = orbital.CompositeObservation([orbital.OnboardGPSObservation(), radar])
    >>> config = orbital.make_pursuit_evasion(guard_observation_fn=sensors, bandit_observation_fn=sensors)
    >>> env = orbital.OrbitalGymEnv(config)
    >>> stm = orbital.hcw_transition(env.mean_motion, config.dt)
    >>> update = orbital.KFBeliefUpdater(stm, control_matrix=stm[:, 3:], process_noise=1e-3 * np.eye(6))
    >>> start = orbital.KFUniformDefaultInitializer(env.layout, np.zeros(6), variance_diag=[1e6] * 3 + [1] * 3)
    >>> players = BySide(orbital.ZeroControl(), orbital.LeadInterceptPursuer())
    >>> traj, beliefs = orbital.belief_rollout(
    ...     env, players, None, BySide(start, start), BySide(update, update), seed=0, n_steps=50
    ... )
    >>> error = beliefs.bandit.mean[:, 0, 1, :3] - traj.env_state.guards.rtn[:, 0, :3]  # about the guard
    >>> error.shape
    (50, 3)
    """
    for name, functions in ("belief_initializers", belief_initializers), ("belief_updaters", belief_updaters):
        require(functions, (BySide,), name, ArgumentError)
        for side, function in functions.items():
            require_function(function, f"{name}.{side}")
    sync_fns = _optional_functions(team_sync_fns, "team_sync_fns")
    recorder, batch = _prepared(BeliefRecorder, env, policies, init_policy_state_fns, seed, n_steps, initial_state)
    recorder.start_beliefs(belief_initializers, belief_updaters, sync_fns)
    trajectory = recorder.run()
    beliefs = recorder.beliefs.map(lambda history: stack_in_time(history[:-1], recorder.worlds))
    return _as_seeded(trajectory, batch), _as_seeded(beliefs, batch)


def _optional_functions(functions: Any, name: str) -> BySide[Any]:
    if functions is None:
        return BySide(None, None)
    require(functions, (BySide,), name, ArgumentError)
    for side, function in functions.items():
        if function is not None:
            require_function(function, f"{name}.{side}")
    return functions


def _prepared(
    kind: type[_Recorder],
    env: OrbitalGymEnv,
    policies: Any,
    initializers: Any,
    seed: Any,
    n_steps: int,
    initial_state: Any,
) -> tuple[_Recorder, Batch]:
    require(env, (OrbitalGymEnv,), "env", ArgumentError)
    require(policies, (BySide,), "policies", ArgumentError)
    initializers = _optional_functions(initializers, "init_policy_state_fns")
    steps = Integer(1, 2**40).check(n_steps, "n_steps", ArgumentError)
    batch = batch_of(seed) if initial_state is None else batch_of_call(seed, initial_state, "initial_state")
    players = SIDES.map(lambda side: bind_policy(policies.get(side), env.config, side))
    initializers = SIDES.map(
        lambda side: _bound_initializer(initializers.get(side), policies.get(side), players.get(side))
    )
    return kind(env.config, players, initializers, Seeds.given(seed, batch).bits, steps, initial_state), batch


def _bound_initializer(initializer: Any, policy: Any, player: Any) -> Any:
    """A policy's own ``init_state`` is taken from its copy ``player``, which knows how many vehicles its side has."""
    is_own = isinstance(policy, ActionRepeatPolicy) and initializer == policy.init_state
    return player.init_state if is_own else initializer


def _as_seeded(tree: Any, batch: Batch) -> Any:
    """With a batch axis only if the seed was a sequence."""
    return row_of(tree, 0) if batch is None else tree


class _CallableModule(ModuleType):
    """``operant.orbital.rollout`` names both this module and its main function."""

    __signature__ = inspect.signature(rollout)

    def __call__(self, *arguments: Any, **keywords: Any) -> Trajectory:
        return rollout(*arguments, **keywords)

    def __reduce__(self) -> tuple[object, ...]:
        return import_module, (__name__,)


sys.modules[__name__].__class__ = _CallableModule
