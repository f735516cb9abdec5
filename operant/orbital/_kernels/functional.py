"""The engine behind the functional API: a state is loaded, stepped and copied out, and nothing is kept."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from operant.engine import ArgumentError, BatchedEngine
from operant.engine.arguments import seed_bits
from operant.orbital._api.observations import Channels, observe, sensors_of
from operant.orbital._api.terminations import any_ends
from operant.orbital._kernels.calling import Purpose, Seeds, checked_dv
from operant.orbital._kernels.copying import copied, filled
from operant.orbital._kernels.fields import ScenarioKernel, python_reward
from operant.orbital._physics import stages as _stages
from operant.orbital._scenario.checks import Array, Batch, lead, require
from operant.orbital._scenario.records import SIDES, Actions, BySide, EnvState, Side, SideOutput, StepOutput
from operant.orbital._scenario.tree import Record, row_of

if TYPE_CHECKING:
    from operant.orbital._api.config import ScenarioConfig

_KEPT = 4  # workbenches for each config, so that a few batch sizes can take turns


class FunctionalKernel(ScenarioKernel):
    """Both sides' commands are fields. It reports an ending itself, so that the engine never holds a world."""

    def __init__(self, num_worlds: int, config: ScenarioConfig) -> None:
        super().__init__(num_worlds, config)
        self.sensing: list[_stages.Stage] = []
        counts, width = config.n_vehicles, config.command_cls.width
        commands = SIDES.map(lambda side: self._scratch(f"{side}_command", float, (counts.get(side), width)))
        applied = SIDES.map(lambda side: self._scratch(f"{side}_applied_dv", float, (counts.get(side), 3)))
        self.ended, done = self._scratch("ended", np.short), self._scratch("done", np.uint8)
        channels = SIDES.map(self._channels)
        finish = _stages.Finish(self.ended, self.rows.step, config.max_steps, done)
        self._connect(commands, applied, self.ended, [finish], self.sensing)

        over = done.view(bool)
        outputs = SIDES.map(lambda side: SideOutput(channels.get(side), self.side_rewards.get(side), over))
        self.commands = Actions(self._batch_first(commands).map(config.command_cls))
        self.result = StepOutput(self.world, outputs, over, {"applied_dv": self._batch_first(applied)})

    def _channels(self, side: Side) -> Channels:
        """Views of the side's channels, or none if Python makes them."""
        own, other = (self.rows.fleet(each).relative for each in (side, side.opposite()))
        seen = len(own), len(own) + len(other)
        seeding, seeds = self._seeding(Purpose.SENSOR, side)
        self.sensing.append(seeding)
        channels = []
        for k, sensor in enumerate(sensors_of(self.config._of(side, "observation_fn")) or ()):
            values = self._scratch(f"{side}_readings", float, (*seen, sensor._width(own.shape[1])))
            stage, channel = sensor._channel(
                own, other, seeds, k, values, self._scratch(f"{side}_seen", np.uint8, seen)
            )
            self.sensing.append(stage)
            channels.append(channel)
        return tuple(channels)


@dataclass(frozen=True)
class _Description:
    config: ScenarioConfig

    def build_kernel(self, num_worlds: int, **params: Any) -> FunctionalKernel:
        return FunctionalKernel(num_worlds, self.config)


@dataclass(frozen=True, eq=False)
class Ruling(Record):
    """What the built-in rules make of one step. ``events`` is caught, breached and repelled, in that game."""

    rewards: BySide[Any]
    ended: Any
    events: Array | None


class Workbench:
    """An engine for one batch size. ``with borrow(config, batch) as bench`` has the sole use of one."""

    def __init__(self, config: ScenarioConfig, batch: Batch) -> None:
        self.config, self.batch = config, batch
        self.engine = BatchedEngine.from_env(_Description(config), batch or 1, seed=0)
        kernel = self.engine.kernel
        assert isinstance(kernel, FunctionalKernel)
        self.kernel = kernel
        self.result: StepOutput = self._shown(kernel.result)
        self.commands: Actions = self._shown(kernel.commands)
        self.python_eyes = [side for side, output in kernel.result.outputs.items() if not output.obs]
        self.has_callbacks = bool(self.python_eyes or kernel.python_endings or kernel.python_reward)

    def _shown(self, views: Any) -> Any:
        return row_of(views, (0, ...)) if self.batch is None else views

    def __enter__(self) -> Workbench:
        return self

    def __exit__(self, *_: object) -> None:
        idle = self.config._workbenches
        idle[self.batch] = self
        if len(idle) > _KEPT:
            idle.pop(next(iter(idle.copy())), None)

    def _load_keys(self, seed: Any) -> None:
        if self.batch is None:
            self.kernel.keys[0] = _stages.key_of(seed_bits(seed))
        else:
            self.kernel.keys[:] = _stages.keys_of(Seeds.given(seed, self.batch).bits)

    def _load_state(self, state: EnvState) -> None:
        if self.batch is not None or not filled(self.result.state, state):
            self.kernel._load(state, self.batch)

    def _load_actions(self, actions: Actions) -> None:
        if self.batch is not None or not filled(self.commands, actions):
            require(actions, (Actions,), "actions", ArgumentError)
            require(actions.sides, (BySide,), "actions.sides", ArgumentError)
            for side, command in self.commands.sides.items():
                given, shape = actions.sides.get(side), command.dv.shape[-2:]
                command.dv[...] = checked_dv(given, shape, self.batch, f"actions.sides.{side}.dv")

    def reset(self, seed: Any, state: EnvState | None = None) -> tuple[EnvState, BySide[SideOutput]]:
        if state is None:
            self.engine.reset_all(seed if self.batch else seed_bits(seed))
        else:
            self._load_keys(seed)
            self.kernel._restart_from(state, self.batch, "state")
            self.kernel.observing._run_all(self.kernel.num_worlds)
        state = copied(self.result.state)
        rows = lead(self.batch)
        outputs = SIDES.map(
            lambda side: SideOutput(self._look(side, state), np.zeros(rows)[()], np.zeros(rows, bool)[()])
        )
        return state, outputs

    def look(self, seed: Any, state: EnvState, side: Side) -> tuple[EnvState, Channels]:
        """A checked copy of ``state``, and what one side sees of it."""
        self._load_keys(seed)
        self._load_state(state)
        self.kernel.observing._run_all(self.kernel.num_worlds)
        state = copied(self.result.state)
        return state, self._look(side, state)

    def _look(self, side: Side, state: EnvState, actions: Actions | None = None) -> Channels:
        if side not in self.python_eyes:
            return copied(self.result.outputs.get(side).obs)
        function, seeds = self.config._of(side, "observation_fn"), self.kernel._seeds(Purpose.SENSOR, side)
        return observe(function, self.config, state, actions or self.config._idle(self.batch), side, seeds)

    def step(self, seed: Any, state: EnvState, actions: Actions) -> StepOutput:
        self._load_keys(seed)
        self._load_state(state)
        self._load_actions(actions)
        before = copied(self.result.state) if self.has_callbacks else None
        self.engine.step_all(None)
        return copied(self.result) if before is None else self._with_callbacks(before)

    def _with_callbacks(self, before: EnvState) -> StepOutput:
        config, result, actions = self.config, copied(self.result), copied(self.commands)
        done = result.episode_done | any_ends(self.kernel.python_endings, config, before, result.state, self.batch)

        def output(side: Side) -> SideOutput:
            reward = result.outputs.get(side).reward
            if self.kernel.python_reward:
                reward = python_reward(config, before, actions, result.state, side)
            return SideOutput(self._look(side, result.state, actions), reward, done)

        return result.replace(outputs=SIDES.map(output), episode_done=done)

    def judge(self, prev_state: EnvState, state: EnvState) -> Ruling:
        """Run the scoring stages alone, on a step that has already been taken."""
        kernel = self.kernel
        kernel._load(prev_state, self.batch, "prev_state", strict=False)
        kernel.remembering._run_all(kernel.num_worlds)
        counters = kernel.rows.dwell_catch, kernel.rows.dwell_breach
        before = [rows.copy() for rows in counters]
        kernel._load(state, self.batch, strict=False)
        for rows, values in zip(counters, before, strict=True):  # the stages count this step themselves
            rows[...] = values
        kernel.scoring._run_all(kernel.num_worlds)
        events = kernel.view("events") != 0 if "events" in kernel.scratch_names else None
        ruling = Ruling(kernel.side_rewards.map(np.copy), kernel.ended != 0, events)
        kernel.ended[:] = 0
        return row_of(ruling, 0) if self.batch is None else ruling


def borrow(config: ScenarioConfig, batch: Batch) -> Workbench:
    """Taking it out of the dict lets threads, and callbacks that step the environment, each have their own."""
    return config._workbenches.pop(batch, None) or Workbench(config, batch)
