"""The engines behind the functional API: a state is loaded, stepped and copied out, and nothing is kept."""

from __future__ import annotations

import dataclasses
import weakref
from dataclasses import dataclass
from types import TracebackType
from typing import Any

import numpy as np

from operant.engine import ArgumentError, BatchedEngine
from operant.engine.arguments import seed_bits
from operant.engine.errors import refuse_too_large
from operant.orbital._kernels.callbacks import checked_dv
from operant.orbital._kernels.calling import Seeds
from operant.orbital._kernels.commands import CallerCommands
from operant.orbital._kernels.copying import copy_out, try_fill
from operant.orbital._kernels.kernel import KernelParts, OrbitalKernel
from operant.orbital._kernels.observers import ChannelObserver
from operant.orbital._physics.stages import key_of, keys_of
from operant.orbital._scenario.channels import flatten_observations
from operant.orbital._scenario.checks import Array, Batch, batch_shape, require
from operant.orbital._scenario.records import (
    SIDES,
    Actions,
    BySide,
    Channels,
    EnvState,
    Side,
    SideOutput,
    StepOutput,
    batch_of_state,
)
from operant.orbital._scenario.scenario import FUNCTIONS, Scenario, zero_actions
from operant.orbital._scenario.terminations import Ending
from operant.orbital._scenario.tree import Record, row_of

MAX_IDLE_ENGINES = 4  # in a pool, so that a few batch sizes can take turns


@dataclass(frozen=True, eq=False)
class StepScore(Record):
    """What the built-in rules make of one step. ``events`` is caught, breached and repelled, if the game has any."""

    rewards: BySide[Any]
    ended: Any
    events: Array | None


class EnginePool:
    """Idle engines by batch size. ``with pool.borrow(config, batch) as engine`` has the sole use of one."""

    def __init__(self) -> None:
        self._idle: dict[Batch, FunctionalEngine] = {}

    def borrow(self, config: Scenario, batch: Batch) -> FunctionalEngine:
        """Taking it out of the dict lets threads, and callbacks that step the environment, each have their own."""
        engine = self._idle.pop(batch, None)
        if engine is not None and engine.config is config:
            return engine
        with refuse_too_large(_describe(config, batch)):
            return FunctionalEngine(config, batch, self._idle)


def _describe(config: Scenario, batch: Batch) -> str:
    return f"{batch or 1:,} worlds of {config.n_guards:,} guards and {config.n_bandits:,} bandits"


class FunctionalEngine:
    """An engine for one batch size. It joins ``idle`` at the end of a ``with`` block."""

    def __init__(self, config: Scenario, batch: Batch, idle: dict[Batch, FunctionalEngine]) -> None:
        self.config, self.batch, self._idle = config, batch, idle
        self._source, self._observer = source, observer = CallerCommands(), ChannelObserver()
        self._engine = BatchedEngine.from_env(KernelParts(config, source, observer), batch or 1, seed=0)
        kernel = self._engine.kernel
        assert isinstance(kernel, OrbitalKernel)
        self._kernel, self.fields = kernel, kernel.fields

        done, rewards = source.done.view(bool), self.fields.rewards
        outputs = SIDES.map(lambda side: SideOutput(observer.channels.get(side), rewards.get(side), done))
        info = {"applied_dv": self.fields.batch_first(source.applied)}
        self._result: StepOutput = self._as_given(StepOutput(self.fields.world, outputs, done, info))
        self._actions: Actions = self._as_given(kernel.step_actions)
        self._python_sides = [side for side, channels in observer.channels.items() if not channels]
        self._has_callbacks = bool(self._python_sides) or kernel.python_scoring.is_needed

    def _as_given(self, views: Any) -> Any:
        """Views with a batch axis only if the caller's arrays have one."""
        return row_of(views, (0, ...)) if self.batch is None else views

    def __enter__(self) -> FunctionalEngine:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, MemoryError):
            with refuse_too_large(f"the results of {_describe(self.config, self.batch)}"):
                raise error
        idle = self._idle
        idle[self.batch] = self
        if len(idle) > MAX_IDLE_ENGINES:
            idle.pop(next(iter(idle.copy())), None)

    def _load_keys(self, seed: Any) -> None:
        if self.batch is None:
            self.fields.keys[0] = key_of(seed_bits(seed))
        else:
            self.fields.keys[:] = keys_of(Seeds.given(seed, self.batch).bits)

    def _load_state(self, state: EnvState) -> None:
        if self.batch is not None or not try_fill(self._result.state, state):
            self.fields.load(state, self.batch)
        # After the first step it may be the integrator that has brought the orbit down, and the episode must go on.
        self._kernel.check_reference("state.reference_orbit", self.fields.rows.step)

    def _load_actions(self, actions: Actions) -> None:
        if self.batch is not None or not try_fill(self._actions, actions):
            require(actions, (Actions,), "actions", ArgumentError)
            require(actions.sides, (BySide,), "actions.sides", ArgumentError)
            for side, command in self._actions.sides.items():
                given, shape = actions.sides.get(side), command.dv.shape[-2:]
                command.dv[...] = checked_dv(given, shape, self.batch, f"actions.sides.{side}.dv")

    def reset(self, seed: Any, state: EnvState | None = None) -> tuple[EnvState, BySide[SideOutput]]:
        if state is None:
            self._engine.reset_all(seed if self.batch else seed_bits(seed))
        else:
            self._load_keys(seed)
            self._kernel.restart_from(state, self.batch, "state")
            self._kernel.observing.run_all(self.fields.num_worlds)
        start, shape = copy_out(self._result.state), batch_shape(self.batch)
        outputs = SIDES.map(
            lambda side: SideOutput(self._channels(side, start), np.zeros(shape)[()], np.zeros(shape, bool)[()])
        )
        return start, outputs

    def observe(
        self, seed: Any, state: EnvState, side: Side, actions: Actions | None = None
    ) -> tuple[EnvState, Channels]:
        """A checked copy of ``state``, and what one side sees of it after ``actions``, which default to zero."""
        self._load_keys(seed)
        self._load_state(state)
        self._kernel.observing.run_all(self.fields.num_worlds)
        state = copy_out(self._result.state)
        return state, self._channels(side, state, actions)

    def _channels(self, side: Side, state: EnvState, actions: Actions | None = None) -> Channels:
        if side in self._python_sides:
            return self._observer.call_function(side, state, actions or zero_actions(self.config, self.batch))
        return copy_out(self._result.outputs.get(side).obs)

    def step(self, seed: Any, state: EnvState, actions: Actions) -> StepOutput:
        self._load_keys(seed)
        self._load_state(state)
        self._load_actions(actions)
        before = copy_out(self._result.state) if self._has_callbacks else None
        self._engine.step_all(None)
        return copy_out(self._result) if before is None else self._result_with_callbacks(before)

    def _result_with_callbacks(self, before: EnvState) -> StepOutput:
        result, actions = copy_out(self._result), copy_out(self._actions)
        ended, rewards = self._kernel.python_scoring.score(before, actions, result.state)
        done = result.episode_done | ended
        paid = rewards or result.outputs.map(lambda output: output.reward)
        outputs = SIDES.map(lambda side: SideOutput(self._channels(side, result.state, actions), paid.get(side), done))
        return result.replace(outputs=outputs, episode_done=done)

    def score(self, prev_state: EnvState, state: EnvState) -> StepScore:
        """Run the scoring stages alone, on a step that has already been taken."""
        fields, scoring, ended = self.fields, self._kernel.scoring, self._source.ended
        fields.load(prev_state, self.batch, "prev_state", strict=False)
        scoring.before.run_all(fields.num_worlds)
        catch, breach = fields.rows.dwell_catch.copy(), fields.rows.dwell_breach.copy()
        fields.load(state, self.batch, strict=False)
        fields.rows.dwell_catch[...], fields.rows.dwell_breach[...] = catch, breach  # the stages count this step
        scoring.after.run_all(fields.num_worlds)
        events = None if scoring.events is None else fields.batch_first(scoring.events) != 0
        score = StepScore(fields.rewards.map(np.copy), ended != 0, events)
        ended[:] = 0
        return row_of(score, 0) if self.batch is None else score


def observation_length(config: Scenario, side: Side) -> int:
    """How many values a side's flat observation has at a reset."""
    with EnginePool().borrow(config, None) as engine:
        return flatten_observations(engine.reset(0)[1].get(side).obs).size


# By the id of a live config, then by ending: a copy without the user's functions, which may refer to the config and so
# keep it alive, and the engines that score its steps.
_SCORERS: dict[int, dict[Ending | None, tuple[Scenario, EnginePool]]] = {}


def score_step(config: Scenario, prev_state: EnvState, state: EnvState, ending: Ending | None = None) -> StepScore:
    """The game's rewards for a step, and whether the game's ending, or this built-in one, holds."""
    if id(config) not in _SCORERS:
        weakref.finalize(config, _SCORERS.pop, id(config), None)
    scorers = _SCORERS.setdefault(id(config), {})
    if ending not in scorers:
        functions: dict[str, Any] = dict.fromkeys(FUNCTIONS) | {"termination_fn": ending}
        scorers[ending] = dataclasses.replace(config, **functions), EnginePool()
    plain, pool = scorers[ending]
    with pool.borrow(plain, batch_of_state(state)) as engine:
        return engine.score(prev_state, state)
