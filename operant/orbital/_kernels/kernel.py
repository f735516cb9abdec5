"""The one kernel behind every interface."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from operant.engine import ArgumentError
from operant.orbital._kernels.callbacks import PythonScoring
from operant.orbital._kernels.commands import CommandSource
from operant.orbital._kernels.copying import copy_out
from operant.orbital._kernels.fields import Fields
from operant.orbital._kernels.observers import Observer
from operant.orbital._kernels.outcomes import outcome_stage
from operant.orbital._kernels.stages import MotionStages, ScoringStages, reset_stages
from operant.orbital._physics.orbits import perigee_altitude
from operant.orbital._physics.stages import TILE_SIZE, Chain, Clock, Pipeline
from operant.orbital._render.picture import picture
from operant.orbital._scenario.checks import Array, Batch
from operant.orbital._scenario.frames import check_perigee, inside_earth, state_vector
from operant.orbital._scenario.outcomes import Outcome
from operant.orbital._scenario.records import Actions, EnvState, Side
from operant.orbital._scenario.scenario import Scenario, game_settings, settings_of, zero_actions
from operant.orbital._scenario.tree import row_of
from operant.orbital.policies import ZeroControl

# The parts of a config whose own fields are settings, and those that no kernel reads.
_NOT_TASK_SETTINGS = "game", "guard_params", "bandit_params", "policy_dynamics"


class OrbitalKernel(Pipeline):
    """Plays a scenario, with commands from ``source`` and observations by ``observer``.

    ``numbers`` has the parameters in which the worlds differ.

    Attributes
    ----------
    fields : Fields
    step_actions : Actions
        Views of both sides' commands, with the batch axis first.
    observing : Stage
        Brings the compiled observations, and the compiled policies' commands, up to date.
    """

    render_fps = 20

    def __init__(
        self,
        num_worlds: int,
        config: Scenario,
        source: CommandSource,
        observer: Observer,
        numbers: Mapping[str, Any] | None = None,
    ) -> None:
        check_perigee(config.reference_orbit)
        limit, name = None if source.is_stateless else config.max_steps, type(config.game).__name__
        super().__init__(num_worlds, source.action_space, max_episode_steps=limit, tile_size=TILE_SIZE, name=name)
        self.config, self.source, self.observer = config, source, observer
        self.fields = fields = Fields(self, config, numbers or {}, self._on_set)
        observer.declare(fields)
        source.declare(fields)
        if source.rules is not None:
            rules = {**source.rules, **self._rules()}
            self.declare_rules(rules, former_class=source.former_class, former_rules=source.former_rules)

        self.motion = MotionStages(fields, source.rows, source.applied)
        self.scoring = ScoringStages(fields, source.ended)
        self.observing = Chain([*observer.stages, *source.deciding])
        clock = Clock(fields.rows.t, fields.rows.step, config.dt)
        stepping = [self.scoring.before, *self.motion.stages, clock, self.scoring.after, *source.finishing]
        self._judge = None
        if source.agent_sides:
            self._judge, self._outcomes = outcome_stage(fields, source.agent_sides, source.ended, self.scoring.events)
            self._limit = self.step_limit()
            stepping.append(self._judge)
        self.assemble(reset_stages(fields), stepping, [*observer.stages, *source.deciding])

        kind = config.command_cls
        self.step_actions = Actions(fields.batch_first(source.rows).map(lambda dv: kind(dv[..., : kind.width])))
        self.python_scoring = PythonScoring(config)
        # Only a config out of an old pickle can be inside the Earth, and then its states are too.
        self._clears_earth = perigee_altitude(state_vector(config.reference_orbit)) > 0

        # The engine takes its slower, staged path for any hook that is not None.
        scores_in_python = self.python_scoring.is_needed and not source.is_stateless
        if not (scores_in_python or observer.python_sides or source.opponent):
            self.before_step = None  # type: ignore[assignment]
        if not (scores_in_python or observer.python_sides):
            self.after_step = None  # type: ignore[assignment]
        if not (observer.python_sides or source.opponent):
            self.after_reset = None  # type: ignore[assignment]

    def _rules(self) -> dict[str, Any]:
        """What decides trajectories, and is neither a parameter nor in the fields' shapes or the table."""
        config, game = self.config, game_settings(self.config.game)
        if game.get("refund_at_time_limit"):  # as it was before there was a choice, and older snapshots do not name it
            del game["refund_at_time_limit"]
        names = "truth_dynamics", "action_frame", "max_steps", "ic_sampler", "reward_fn", "termination_fn"
        return {
            "game": {name: value for name, value in game.items() if name not in self.fields.numbers},
            **{name: getattr(config, name) for name in names},
            **{f"{side}_observation_fn": config._observation_fn(side) for side in self.observer.sides},
        }

    def task_settings(self) -> dict[str, Any]:
        """For a run's result, what describes the task beside its parameters, under the names that ``make`` takes."""
        config = self.config
        settings = {name: value for name, value in settings_of(config).items() if name not in _NOT_TASK_SETTINGS}
        for side in Side:
            if side in self.source.agent_sides or type(config._policy(side)) is ZeroControl:
                del settings[f"{side}_policy"]
        if len(self.source.agent_sides) > 1:
            del settings["controlled_side"]
        return settings | vars(self.source.options)

    def before_step(self, live: Array) -> None:
        if self.source.opponent and live.any():
            self.source.opponent.decide(live)
        if self.after_step is not None:
            self._before = copy_out((self.fields.world, self.step_actions))

    def after_step(self, live: Array) -> None:
        if not live.any():
            return
        before, actions = self._before
        if self.python_scoring.is_needed:
            ended, rewards = self.python_scoring.score(before, actions, self.fields.world, live)
            self.source.ended[:] |= ended
            if self._judge is not None:
                self._judge.run_all(self.num_worlds)
            if rewards is not None:
                self.source.pay(rewards)
        self.observer.update(actions, live)

    def after_reset(self, restarted: Array) -> None:
        if self.source.opponent and restarted.any():
            self.source.opponent.states.restart(restarted)
        self._observe_at_rest(restarted)

    def _observe_at_rest(self, chosen: Array) -> None:
        """Call the Python observation functions on a state that no step led to."""
        if self.observer.python_sides and chosen.any():
            self.observer.update(zero_actions(self.config, self.num_worlds), chosen)

    def check_params(self, **params: Array) -> None:
        self.config.game._check_together(params)

    def render(self, i: int) -> Array:
        numbers = {name: float(values[i]) for name, values in self.fields.numbers.items()}
        return picture(row_of(self.fields.world, i), self.config, numbers, self._outcome(i))

    def _outcome(self, i: int) -> Outcome | None:
        """How world ``i`` has ended, if it has."""
        if self._judge is None:
            return None
        outcome = Outcome(self._outcomes[i])
        if outcome is Outcome.TIMEOUT:  # or a reset has left it at zero
            return outcome if self.fields.rows.step[i] >= (self._limit[0] or self.config.max_steps) else None
        return None if outcome is Outcome.UNRESOLVED and not self.source.ended[i] else outcome

    def _on_set(self, name: str, chosen: Array) -> None:
        """Make a user's write to a state field take effect, or refuse it."""
        worlds = np.flatnonzero(chosen)
        if name == "reference_eci":
            self.check_reference(name, ~chosen)
        for side, projection in self.motion.projections.items():
            if name in (f"{side}_{self.config.truth_dynamics.frame}", "reference_eci"):
                projection.forward(worlds)
            elif name in (f"{side}_eci", f"{side}_rtn") and not projection.backward(worlds):
                raise ArgumentError(
                    f"{name} cannot be set under planar dynamics, where it follows {side}_rt. Set that."
                )
        self._observe_at_rest(chosen)

    def check_reference(self, name: str, skipped: Array) -> None:
        """Refuse a reference orbit inside the Earth, in any world that is not flagged in ``skipped``."""
        i = self.motion.reference.first_inside_earth(self.num_worlds, skipped)
        if i is not None and self._clears_earth:
            place = f" of world {i}" if self.num_worlds > 1 else ""
            raise ArgumentError(inside_earth(name + place, state_vector(row_of(self.fields.world.reference_orbit, i))))

    def restart_from(self, state: EnvState, batch: Batch, name: str) -> None:
        """Begin an episode in every world with the fleets and the reference of ``state``."""
        rows, everywhere = self.fields.rows, np.ones(self.num_worlds, bool)
        self.fields.load(state, batch, name)
        self.check_reference(f"{name}.reference_orbit", ~everywhere)
        for counter in rows.t, rows.step, rows.dwell_catch, rows.dwell_breach:
            counter[...] = 0
        for projection in self.motion.projections.values():
            projection.run_all(self.num_worlds)
        self._observe_at_rest(everywhere)


@dataclasses.dataclass(frozen=True)
class KernelParts:
    """The description of a kernel that is built once, from parts that the caller keeps."""

    config: Scenario
    source: CommandSource
    observer: Observer

    def build_kernel(self, num_worlds: int, **params: Any) -> OrbitalKernel:
        return OrbitalKernel(num_worlds, self.config, self.source, self.observer)
