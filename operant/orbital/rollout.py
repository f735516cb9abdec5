"""Whole episodes, for one seed or for a sequence of them at once. Calling this module calls its ``rollout``."""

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
    """Play two policies for exactly ``n_steps`` rows. Those after the episode's end are frozen.

    Parameters
    ----------
    env : OrbitalGymEnv
    policies : BySide
        Each is ``policy(policy_state, agent_view, seed, t) -> (command, policy_state)``.
    init_policy_state_fns : BySide or None
        Each is ``fn(config, state, seed) -> policy_state``. ``None`` takes the policy's ``init_state()``, if any.
    seed : int, or a sequence of them
        A sequence adds a leading batch axis, and each row is what its seed alone gives.
    n_steps : int
    initial_state : EnvState, optional
        Start from it, as ``reset_from_state`` does.
    """
    recorder, batch = _prepared(Recorder, env, policies, init_policy_state_fns, seed, n_steps, initial_state)
    return _as_seeded(recorder.run(), batch)


@seeded
def rollout_single_agent(
    view: SingleAgentView, controlled_policy: Any, init_controlled_ps_fn: Any, seed: Any, n_steps: int
) -> Trajectory:
    """``rollout`` against the view's opponent. It records both sides."""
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
    """As ``rollout``, with each policy shown its side's belief. It also returns the beliefs before each step.

    An initializer is ``fn(state, side, seed)`` and an updater ``fn(belief, channels, applied_dv, side, seed)``.
    Beliefs are of relative states, so ``applied_dv`` is in RTN here even under inertial dynamics.

    ``team_sync_fns`` has ``None`` or ``fn(belief, contact) -> belief``, such as ``PFTeamFusion()``, for each side. It
    is applied before the policies act, with every vehicle in contact, and its result is what is recorded and updated.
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
    initializers = SIDES.map(lambda side: _seated(initializers.get(side), policies.get(side), players.get(side)))
    return kind(env.config, players, initializers, Seeds.given(seed, batch).bits, steps, initial_state), batch


def _seated(initializer: Any, policy: Any, player: Any) -> Any:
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
