"""Plays two policies against each other in an engine, and writes down every step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from operant.engine import ArgumentError, BatchedEngine
from operant.orbital._api.config import ScenarioConfig
from operant.orbital._kernels.calling import Purpose, call
from operant.orbital._kernels.copying import copied
from operant.orbital._kernels.kernel import PlayedKernel
from operant.orbital._kernels.scripted import act, by_world, first_state, is_compiled
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.records import SIDES, BySide, EnvState, Side, SideTrajectory, Trajectory
from operant.orbital._scenario.tree import leaves, select, stack_in_time, tree_map


class OrbitalRollout(PlayedKernel):
    """Each side is commanded by a compiled policy or, where that is ``None``, through its command field."""

    def __init__(self, num_worlds: int, config: ScenarioConfig, policies: BySide[Any]) -> None:
        super().__init__(num_worlds, config, None)
        SIDES.map(self._watch)
        self.command_fields = SIDES.map(
            lambda side: self._seat(side, policies.get(side)) if policies.get(side) else self._command_rows(side)
        )
        self.applied = SIDES.map(
            lambda side: self._scratch(f"{side}_applied_dv", float, (config.n_vehicles.get(side), 3))
        )
        self.paid = self.side_rewards
        self._start(self.command_fields, self.applied, [])

    def _pay(self, rewards: BySide[Array]) -> None:
        self.paid = rewards.map(np.transpose)


@dataclass(frozen=True)
class _Description:
    config: ScenarioConfig
    policies: BySide[Any]

    def build_kernel(self, num_worlds: int, **params: Any) -> OrbitalRollout:
        return OrbitalRollout(num_worlds, self.config, self.policies)


class Tape:
    """The history of some fields, kept as the kernel lays them out, so that recording a step is a plain copy."""

    def __init__(self, rows: Any, steps: int, worlds: int) -> None:
        self.stored = tree_map(lambda field: np.empty((steps, *field.shape[:-1], worlds), field.dtype), rows)
        self.pairs = [(leaves(self.stored)[path], field[..., :worlds]) for path, field in leaves(rows).items()]

    def record(self, t: int) -> None:
        for stored, field in self.pairs:
            stored[t] = field

    def result(self) -> Any:
        return tree_map(lambda stored: np.moveaxis(stored, -1, 0), self.stored)


def checked_state(name: str) -> Any:
    """A ``tidy`` for ``call``, for a function that returns a policy state or a belief."""
    return lambda state, batch: state if batch is None else tree_map(lambda part: by_world(part, batch, name), state)


class Recorder:
    """One rollout of a batch. ``run`` plays it."""

    def __init__(
        self,
        config: ScenarioConfig,
        policies: BySide[Any],
        seeds: Array,
        steps: int,
        initial_state: EnvState | None,
        compiles: bool = True,
    ) -> None:
        self.config, self.policies, self.steps, self.worlds = config, policies, steps, len(seeds)
        compiled = policies.map(lambda policy: policy if compiles and is_compiled(policy) else None)
        self.engine = BatchedEngine.from_env(_Description(config, compiled), self.worlds, seed=seeds)
        kernel = self.engine.kernel
        assert isinstance(kernel, OrbitalRollout)
        self.kernel = kernel
        if initial_state is not None:
            kernel._restart_from(initial_state, self.worlds, "initial_state")
            kernel._after_reset(np.ones(self.worlds, bool))
        self.python_sides = [side for side, policy in compiled.items() if policy is None]
        self.states: dict[Side, Any] = {}  # of the policies, unless the kernel has them
        self.histories: dict[Side, list[Any]] = {side: [] for side in self.python_sides}

    def initialize(self, initializers: BySide[Any]) -> None:
        kernel = self.kernel
        for side, policy in self.policies.items():
            if (initializer := initializers.get(side)) is None:
                state = first_state(policy, self.worlds)
            else:
                arguments = self.config, copied(kernel.world), kernel._seeds(Purpose.POLICY_START, side)
                state = call(initializer, self.worlds, arguments, checked_state(f"the {side} initializer"))
            if side in kernel.memories:
                for name, rows in vars(policy._chain()[-1]._memory(state, self.worlds)).items():
                    getattr(kernel.memories[side], name)[:, : self.worlds] = rows
            else:
                self.states[side] = state
        kernel.observing._run_all(self.worlds)

    def view(self, side: Side) -> Any:
        """What a Python policy is shown."""
        return self.kernel._flat_view(side)

    def stepped(self, live: Array) -> None:
        """Called after each step, with the worlds that took it."""

    def _decide(self, side: Side, live: Array) -> None:
        kernel, state = self.kernel, self.states[side]
        self.histories[side].append(state)
        dv = kernel.commands.sides.get(side).dv
        inputs = tree_map(np.copy, state), self.view(side), kernel._seeds(Purpose.POLICY, side), kernel.rows.t.copy()
        dv[...], new_state = act(self.policies.get(side), self.worlds, inputs, dv.shape[1:], f"the {side} policy")
        self.states[side] = select(live, new_state, state)

    def run(self) -> Trajectory:
        kernel, steps, worlds, kind = self.kernel, self.steps, self.worlds, self.config.command_cls
        commands = kernel.command_fields.map(lambda rows: kind(rows[:, : kind.width]))
        before = Tape((kernel.rows, commands, kernel.memories), steps, worlds)
        seen = SIDES.map(lambda side: np.empty((steps, sum(map(len, kernel.views[side])), worlds)))
        for side, stored in seen.items():
            parts = np.split(stored, np.cumsum([len(rows) for rows in kernel.views[side]])[:-1], axis=1)
            before.pairs += [(part, rows[:, :worlds]) for part, rows in zip(parts, kernel.views[side], strict=True)]
        after = None
        done, live = np.empty((steps, worlds), bool), np.ones(worlds, bool)
        for t in range(steps):
            for side in self.python_sides:
                self._decide(side, live)
            before.record(t)
            result = self.engine.step_all(None)
            after = self._record_outcome(after, t, live)
            self.stepped(live)
            done[t] = result.terminated | result.truncated
            live = ~done[t]

        assert after is not None
        (states, actions, memories), (applied, rewards) = before.result(), after.result()

        def rows_of(side: Side) -> SideTrajectory:
            policy_states = memories[side] if side in memories else self._policy_states(side)
            return SideTrajectory(
                np.moveaxis(seen.get(side), -1, 0), actions.get(side), rewards.get(side), done.T.copy(), policy_states
            )

        return Trajectory(
            states, SIDES.map(rows_of), applied, done.T.copy(), copied(kernel.world), self.config.controlled_side
        )

    def _record_outcome(self, tape: Tape | None, t: int, live: Array) -> Tape:
        """The first step shows whether a Python function's rewards are by vehicle."""
        kernel = self.kernel
        tape = tape or Tape((kernel.applied, kernel.paid), self.steps, self.worlds)
        if kernel.python_reward:
            for k, (side, paid) in enumerate(kernel.paid.items(), 2):
                stored = tape.pairs[k][0]
                if paid.shape != stored.shape[1:]:
                    raise ArgumentError(f"reward_fn must keep to one shape for the {side}s, but changed it at step {t}")
                tape.pairs[k] = stored, paid
        tape.record(t)
        if not live.all():
            for stored, _ in tape.pairs:
                np.copyto(stored[t], 0.0, where=~live)
        return tape

    def _policy_states(self, side: Side) -> Any:
        if side in self.histories:
            return stack_in_time(self.histories[side], self.worlds)
        return tree_map(lambda part: np.repeat(part[:, None], self.steps, axis=1), self.states[side])
