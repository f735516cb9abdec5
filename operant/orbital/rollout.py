"""Whole episodes, for one seed or for a sequence of them at once."""

from __future__ import annotations

from typing import Any

import numpy as np

from operant.engine import ArgumentError
from operant.engine.arguments import whole_number
from operant.orbital._api.env import OrbitalGymEnv, SingleAgentView, batch_of_call
from operant.orbital._api.observations import observe
from operant.orbital._kernels.calling import Purpose, Seeds, batch_of, call
from operant.orbital._kernels.copying import copied
from operant.orbital._kernels.recorder import Recorder, checked_state
from operant.orbital._kernels.scripted import seated
from operant.orbital._physics import orbits as _orbits
from operant.orbital._scenario.checks import Array, Batch, require, require_function
from operant.orbital._scenario.frames import Frame
from operant.orbital._scenario.records import SIDES, BySide, EnvState, Side, Trajectory
from operant.orbital._scenario.tree import row_of, select, stack_in_time, tree_map

__all__ = ["Trajectory", "belief_rollout", "episode_mask", "rollout", "rollout_single_agent"]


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
    return _shown(recorder.run(), batch)


def rollout_single_agent(
    view: SingleAgentView, controlled_policy: Any, init_controlled_ps_fn: Any, seed: Any, n_steps: int
) -> Trajectory:
    """``rollout`` against the view's opponent. It records both sides."""
    require(view, (SingleAgentView,), "view", ArgumentError)
    policies = SIDES.map(lambda side: view.opponent_policy if side is view.opponent_side else controlled_policy)
    initializers = SIDES.map(lambda side: None if side is view.opponent_side else init_controlled_ps_fn)
    return rollout(view.env, policies, initializers, seed, n_steps)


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
) -> tuple[Trajectory, BySide[Any]]:
    """As ``rollout``, with each policy shown its side's belief. It also returns the beliefs before each step.

    An initializer is ``fn(state, side, seed)`` and an updater ``fn(belief, channels, applied_dv, side, seed)``.
    Beliefs are of relative states, so ``applied_dv`` is in RTN here even under inertial dynamics.
    """
    for name, functions in ("belief_initializers", belief_initializers), ("belief_updaters", belief_updaters):
        require(functions, (BySide,), name, ArgumentError)
        for side, function in functions.items():
            require_function(function, f"{name}.{side}")
    recorder, batch = _prepared(_BeliefRecorder, env, policies, init_policy_state_fns, seed, n_steps, initial_state)
    recorder.believe(belief_initializers, belief_updaters)
    trajectory = recorder.run()
    beliefs = recorder.beliefs.map(lambda history: stack_in_time(history[:-1], recorder.worlds))
    return _shown(trajectory, batch), _shown(beliefs, batch)


def episode_mask(traj: Trajectory) -> Array:
    """Which rows belong to the episode: true up to and including its last step, and false ever after."""
    require(traj, (Trajectory,), "traj", ArgumentError)
    done = np.asarray(traj.episode_done, bool)
    mask = np.ones_like(done)
    mask[..., 1:] = ~np.logical_or.accumulate(done[..., :-1], axis=-1)
    return mask


def _prepared(
    kind: Any, env: OrbitalGymEnv, policies: Any, initializers: Any, seed: Any, n_steps: int, initial_state: Any
) -> tuple[Any, Batch]:
    initializers = BySide(None, None) if initializers is None else initializers
    require(env, (OrbitalGymEnv,), "env", ArgumentError)
    require(policies, (BySide,), "policies", ArgumentError)
    require(initializers, (BySide,), "init_policy_state_fns", ArgumentError)
    for side, initializer in initializers.items():
        if initializer is not None:
            require_function(initializer, f"init_policy_state_fns.{side}")
    steps = whole_number(n_steps, "n_steps", 1, 2**40)
    batch = batch_of(seed) if initial_state is None else batch_of_call(seed, initial_state, "initial_state")
    players = SIDES.map(lambda side: seated(policies.get(side), env.config, side))
    recorder = kind(env.config, players, Seeds.given(seed, batch).bits, steps, initial_state)
    recorder.initialize(initializers)
    return recorder, batch


def _shown(tree: Any, batch: Batch) -> Any:
    return row_of(tree, 0) if batch is None else tree


class _BeliefRecorder(Recorder):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments, compiles=False)  # type: ignore[misc]

    def believe(self, initializers: BySide[Any], updaters: BySide[Any]) -> None:
        self.updaters, self.state = updaters, copied(self.kernel.world)

        def start(side: Side) -> list[Any]:
            arguments = self.state, side, self.kernel._seeds(Purpose.BELIEF_START, side)
            return [call(initializers.get(side), self.worlds, arguments, checked_state(f"belief_initializers.{side}"))]

        self.beliefs = SIDES.map(start)

    def view(self, side: Side) -> Any:
        return tree_map(np.copy, self.beliefs.get(side)[-1])

    def stepped(self, live: Array) -> None:
        kernel, config = self.kernel, self.config
        orbit, self.state = self.state.reference_orbit, copied(kernel.world)
        for side, history in self.beliefs.items():
            channels = kernel.python_channels.get(side) or observe(
                config._of(side, "observation_fn"),
                config,
                self.state,
                kernel.commands,
                side,
                kernel._seeds(Purpose.SENSOR, side),
            )
            dv = copied(kernel._batch_first(kernel.applied.get(side)))
            if config.truth_dynamics.frame is Frame.ECI:
                dv = _orbits.turned_to_rtn(orbit.position_eci, orbit.velocity_eci, dv)
            arguments = self.view(side), channels, dv, side, kernel._seeds(Purpose.BELIEF, side)
            belief = call(
                self.updaters.get(side), self.worlds, arguments, checked_state(f"belief_updaters.{side}"), live
            )
            history.append(select(live, belief, history[-1]))
