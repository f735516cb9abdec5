"""Plays two policies against each other in an engine, and writes down every step."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from operant._utils.machine import usable_memory
from operant.engine import ArgumentError, BatchedEngine, BatchResult, TooLargeError
from operant.orbital._kernels.callbacks import policy_check, state_check
from operant.orbital._kernels.calling import Purpose, call
from operant.orbital._kernels.commands import PolicyCommands
from operant.orbital._kernels.copying import copy_out
from operant.orbital._kernels.functional import observation_length
from operant.orbital._kernels.histories import Histories
from operant.orbital._kernels.kernel import KernelParts, OrbitalKernel
from operant.orbital._kernels.observers import FlatObserver
from operant.orbital._kernels.scripted import fills_in_state, first_state, is_compiled
from operant.orbital._kernels.telemetry import Telemetry
from operant.orbital._physics.orbits import turned_to_rtn
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.frames import Frame
from operant.orbital._scenario.records import SIDES, BySide, EnvState, Side, SideTrajectory, Trajectory
from operant.orbital._scenario.scenario import Scenario
from operant.orbital._scenario.tree import leaves, select, stack_in_time, tree_map


class Recorder:
    """One rollout of a batch. ``run`` plays it."""

    compiles_policies = True

    def __init__(
        self,
        config: Scenario,
        policies: BySide[Any],
        initializers: BySide[Any],
        seeds: Array,
        steps: int,
        initial_state: EnvState | None,
    ) -> None:
        self.config, self.policies, self.steps, self.worlds = config, policies, steps, len(seeds)
        compiled = policies.map(lambda policy: policy if self.compiles_policies and is_compiled(policy) else None)
        self.observer = FlatObserver(partial(observation_length, config))
        self.source = PolicyCommands(self.observer, compiled)
        self.engine = BatchedEngine.from_env(KernelParts(config, self.source, self.observer), self.worlds, seed=seeds)
        kernel = self.engine.kernel
        assert isinstance(kernel, OrbitalKernel)
        self.kernel, self.fields = kernel, kernel.fields
        self._check_memory()
        if initial_state is not None:
            kernel.restart_from(initial_state, self.worlds, "initial_state")
        self.states: dict[Side, Any] = {}  # of the policies, unless the kernel has them
        self.past_states: dict[Side, list[Any]] = {side: [] for side, policy in compiled.items() if policy is None}
        for side, initializer in initializers.items():
            self._initialize(side, initializer)
        kernel.observing.run_all(self.worlds)

    def _recorded_bytes(self) -> int:
        recorded = self.fields.rows, self.source.rows, self.source.applied, self.observer.views
        return self.steps * sum(rows[..., : self.worlds].nbytes for rows in leaves(recorded).values())

    def _check_memory(self, other_bytes: int = 0) -> None:
        """The system may promise more memory than it has, and kill the process as the rows are filled.

        ``other_bytes`` is what a step records beyond the kernel's fields.
        """
        needed = self.steps * other_bytes + self._recorded_bytes()
        if needed > usable_memory():
            raise TooLargeError(
                f"a rollout of {self.worlds:,} seeds and {self.steps:,} steps needs {needed / 2**30:,.1f} GiB, "
                f"but this process may use {usable_memory() / 2**30:,.1f} GiB. Use fewer seeds or steps."
            )

    def _initialize(self, side: Side, initializer: Any) -> None:
        policy = self.policies.get(side)
        if initializer is None:
            state = first_state(policy, self.worlds)
        else:
            arguments = self.config, self.fields.world, self.fields.seeds(Purpose.POLICY_START, side)
            state = call(initializer, self.worlds, arguments, state_check(f"the {side} initializer"))
            if state is None and fills_in_state(policy):  # so that the first row has the form of the others
                state = first_state(policy, self.worlds)
        if side in self.source.policy_states:
            for name, rows in vars(policy._chain()[-1]._state_rows(state, self.worlds)).items():
                getattr(self.source.policy_states[side], name)[:, : self.worlds] = rows
        else:
            self.states[side] = state

    def view(self, side: Side) -> Any:
        """What a Python policy is shown."""
        return self.observer.flat(side)

    def after_step(self, live: Array) -> None:
        """Called after each step, with the worlds that took it."""

    def _decide(self, side: Side, live: Array) -> None:
        state, dv = self.states[side], self.kernel.step_actions.sides.get(side).dv
        self.past_states[side].append(state)
        inputs = state, self.view(side), self.fields.seeds(Purpose.POLICY, side), self.fields.world.t
        check = policy_check(f"the {side} policy", dv.shape[1:])
        with Telemetry(self.config, side, self.fields.world):
            dv[...], new_state = call(self.policies.get(side), self.worlds, inputs, check)
        self.states[side] = select(live, new_state, state)

    def run(self) -> Trajectory:
        with Histories(self.source.recording, self.steps, self.worlds, self._recorded_bytes()) as histories:
            return self._play(histories)

    def _play(self, histories: Histories) -> Trajectory:
        source, kind, pays_in_python = self.source, self.config.command_cls, self.kernel.python_scoring.has_reward
        commands = source.rows.map(lambda rows: rows[:, : kind.width])
        states, compiled_states = histories.before_steps((self.fields.rows, source.policy_states))
        seen = SIDES.map(lambda side: histories.joined(self.observer.views[side]))
        actions = SIDES.map(
            lambda side: (histories.empty if side in self.past_states else histories.before_steps)(commands.get(side))
        )
        applied = histories.outcomes(source.applied)
        rewards = None if pays_in_python else histories.outcomes(source.rewards)

        live = np.ones(self.worlds, bool)
        histories.write(0)
        for t in range(self.steps):
            for side in self.past_states:
                self._decide(side, live)
                actions.get(side)[t] = commands.get(side)[..., : self.worlds]
            result = self._step(histories, t)
            if pays_in_python:
                rewards = rewards or source.rewards.map(histories.empty)  # the first step shows if they are by vehicle
                self._record_python_rewards(rewards, t, live)
            self.after_step(live)
            live = ~(result.terminated | result.truncated)

        lengths = np.where(live, self.steps + 1, self.fields.rows.step)
        done = np.arange(1, self.steps + 1) >= lengths[:, None]
        states, compiled_states, seen, actions, applied, paid = tree_map(
            lambda history: np.moveaxis(history, -1, 0), (states, compiled_states, seen, actions, applied, rewards)
        )

        def rows_of(side: Side) -> SideTrajectory:
            policy_states = compiled_states[side] if side in compiled_states else self._policy_states(side)
            return SideTrajectory(seen.get(side), kind(actions.get(side)), paid.get(side), done.copy(), policy_states)

        final = copy_out(self.fields.world)
        return Trajectory(states, SIDES.map(rows_of), applied, done, final, self.config.controlled_side)

    def _step(self, histories: Histories, t: int) -> BatchResult:
        """Take step ``t``, and record its outcome and what it leads to."""
        if self.kernel.after_step is None:
            histories.write_while_observing(t + 1)
            return self.engine.step_all(None)
        result = self.engine.step_all(None)  # which observes twice, around the callbacks
        histories.write(t + 1)
        return result

    def _record_python_rewards(self, histories: BySide[Array], t: int, live: Array) -> None:
        for side, rewards in self.source.rewards.items():
            history = histories.get(side)
            if rewards.shape != history.shape[1:]:
                raise ArgumentError(f"reward_fn must keep to one shape for the {side}s, but changed it at step {t}")
            history[t] = np.where(live, rewards, 0.0)

    def _policy_states(self, side: Side) -> Any:
        if side in self.past_states:
            return stack_in_time(self.past_states[side], self.worlds)
        return tree_map(lambda part: np.repeat(part[:, None], self.steps, axis=1), self.states[side])


class BeliefRecorder(Recorder):
    """A rollout whose policies are shown beliefs. ``start_beliefs`` comes before ``run``."""

    compiles_policies = False

    def start_beliefs(self, initializers: BySide[Any], updaters: BySide[Any], sync_fns: BySide[Any]) -> None:
        self._updaters, self._sync_fns, self._state = updaters, sync_fns, copy_out(self.fields.world)

        def start(side: Side) -> list[Any]:
            arguments = self._state, side, self.fields.seeds(Purpose.BELIEF_START, side)
            belief = call(initializers.get(side), self.worlds, arguments, state_check(f"belief_initializers.{side}"))
            return [self._synced(side, belief, None)]

        self.beliefs = SIDES.map(start)
        # The history is held twice while it is stacked.
        self._check_memory(2 * sum(getattr(part, "nbytes", 0) for part in leaves(self.beliefs).values()))

    def _synced(self, side: Side, belief: Any, live: Array | None) -> Any:
        """The belief after the side's vehicles, who are all in contact, have shared theirs."""
        if (function := self._sync_fns.get(side)) is None:
            return belief
        contact = np.ones((self.worlds, self.config.n_vehicles.get(side)), bool)
        return call(function, self.worlds, (belief, contact), state_check(f"team_sync_fns.{side}"), live)

    def view(self, side: Side) -> Any:
        return self.beliefs.get(side)[-1]

    def after_step(self, live: Array) -> None:
        orbit, self._state = self._state.reference_orbit, copy_out(self.fields.world)
        for side, history in self.beliefs.items():
            if side in self.observer.python_sides:
                channels = self.observer.last_channels[side]
            else:
                channels = self.observer.call_function(side, self._state, self.kernel.step_actions)
            dv = copy_out(self.fields.batch_first(self.source.applied.get(side)))
            if self.config.truth_dynamics.frame is Frame.ECI:
                dv = turned_to_rtn(orbit.position_eci, orbit.velocity_eci, dv)
            arguments = history[-1], channels, dv, side, self.fields.seeds(Purpose.BELIEF, side)
            belief = call(
                self._updaters.get(side), self.worlds, arguments, state_check(f"belief_updaters.{side}"), live
            )
            if len(history) < self.steps:  # no policy sees the belief after the last step
                belief = self._synced(side, belief, live)
            history.append(select(live, belief, history[-1]))
