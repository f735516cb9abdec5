"""Plays a run's episodes on a batch of worlds. A free world takes the lowest index that has not started."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.machine import usable_memory
from operant.evaluation._hooks import RunHooks, StepEvent, overridden
from operant.evaluation._inference.action_queue import Planner, Prefetcher, Rows
from operant.evaluation._options import RunOptions
from operant.evaluation._result.result import (
    COLUMNS,
    ENV_LIMIT,
    SKIPPED,
    STEP_CAP,
    TERMINATED,
    TIME_CAP,
    Columns,
    Episodes,
)
from operant.evaluation._result.telemetry import Telemetry
from operant.evaluation._rollout.infos import own_info, successes
from operant.evaluation._rollout.worlds import Step, Worlds
from operant.evaluation._trees import own_row, tree_map
from operant.evaluation._workflow import Edition

_OPEN = -1  # in place of an end reason
_BYTES_PER_EPISODE = 2 * sum(np.dtype(dtype).itemsize for dtype in COLUMNS.values())


class Cancelled(Exception):
    """Leaves the loop, to become a ``RunCancelled`` once there is a result."""


def check_memory(episodes: int) -> None:
    if (needed := episodes * _BYTES_PER_EPISODE) > 2**26 and needed > usable_memory():
        raise ValueError(f"episodes is {episodes:,}, and their results would need {needed / 2**30:,.0f} GiB of memory")


class Loop:
    """Its owner adds the ``planners``, one for each agent, and whatever else the attributes below take."""

    def __init__(self, worlds: Worlds, options: RunOptions, edition: Edition, telemetry: Telemetry, first: int) -> None:
        """``first`` is the index of the first episode, which is 0 except in a shard."""
        self.worlds, self.total, self.finished = worlds, options._count, 0
        self.step_cap = options.max_episode_steps or edition.step_cap
        self.planners: list[Planner] = []
        self.prefetcher: Prefetcher | None = None
        self.end_callbacks: list[Callable[[int], object]] = []
        self.watchers: list[Callable[[Loop], None]] = []  # called after the first reset and each batch step

        self._options, self._edition, self._telemetry, self._first = options, edition, telemetry, first
        self.hooks = RunHooks() if options.hooks is None else options.hooks
        self._wants = {name for name in vars(RunHooks) if name[:3] == "on_" and overridden(self.hooks, RunHooks, name)}
        agents = (len(worlds.agents),) if worlds.agents else ()
        self._columns = {name: np.zeros(self.total, dtype) for name, dtype in COLUMNS.items()}
        self._columns["reward"] = np.zeros((self.total, *agents))
        self._columns["index"] = np.arange(first, first + self.total)
        self._columns["trial"] = trials = self._columns["index"] + options.trial_index_base
        given = options.seeds
        self._columns["seed"] = edition.episode_seeds(trials) if given is None else np.fromiter(given, np.int64)
        self._columns["end_reason"].fill(_OPEN)
        self.records = Episodes(self._columns, worlds.agents)

        # By world. Steps and times are kept as the readings at its reset, so that a step touches none of them.
        n = worlds.count
        self.episode, self.seed, self._born = np.zeros((3, n), np.int64)
        self._born_at, self._predicting_at, self._stepping_at = np.zeros((3, n))
        self.returns = np.zeros((max(1, len(worlds.agents)), n))
        self._live = np.zeros(n, bool)
        self._rows: Rows = self._live.nonzero()[0]
        self.observations: list[Any] = []
        self.predict_s = self.step_s = 0.0  # of the latest batch step
        self._started = self._clock = 0
        self._predicting = self._stepping = 0.0
        self._step_due, self._time_due = 0, -math.inf  # no episode can reach a cap before these
        self._skip: int | None = None
        self._quit = False
        self._untold: dict[int, list[Callable[[int], object]]] = {}

    def followed(self) -> int:
        """The world that plays the lowest live index."""
        return int(self._rows[self.episode[self._rows].argmin()])

    def steps_of(self, world: int) -> int:
        return self._clock - int(self._born[world])

    def skip(self, episode: int, *, quit: bool = False) -> None:
        """Truncate this episode on the step being settled, if it is still live."""
        self._skip, self._quit = episode, self._quit or quit

    def play(self) -> None:
        if not self.total:
            return
        self._poll()
        self._start(np.arange(min(self.worlds.count, self.total)))
        self._watch()
        while len(self._rows):
            self._poll()
            self._step()
            if self._quit:
                return

    def _poll(self) -> None:
        if self._options.cancel is not None and self._options.cancel.cancelled:
            raise Cancelled

    def _watch(self) -> None:
        for watcher in self.watchers:
            watcher(self)

    def _start(self, rows: Rows) -> None:
        span = slice(self._started, self._started + len(rows))
        index, seeds, trials = (self._columns[name][span] for name in ("index", "seed", "trial"))
        began = time.perf_counter()
        self.observations = self.worlds.start(rows, seeds, trials)
        now = time.perf_counter()
        self._telemetry["reset"].add(now - began)
        self._started = span.stop
        self.episode[rows], self.seed[rows], self._born[rows] = index, seeds, self._clock
        self._born_at[rows], self._predicting_at[rows], self._stepping_at[rows] = now, self._predicting, self._stepping
        self.returns[:, rows] = 0
        self._live[rows] = True
        self._rows = self._live.nonzero()[0]
        for planner in self.planners:
            planner.begin(rows)
        if self.end_callbacks:
            self._untold |= {episode: self.end_callbacks.copy() for episode in index.tolist()}
        if "on_episode_start" in self._wants:
            for episode, seed in zip(index.tolist(), seeds.tolist(), strict=True):
                self.hooks.on_episode_start(episode, seed)

    def _step(self) -> None:
        rows, present = self._rows, self.worlds.present
        # A model may work on its input in place.
        before = tree_map(np.copy, tuple(self.observations)) if "on_step" in self._wants else None
        began = time.perf_counter()
        actions = [
            planner.act(self.observations[k], rows[present[k, rows]] if self.worlds.agents else rows)
            for k, planner in enumerate(self.planners)
        ]
        planned = time.perf_counter()
        step = self.worlds.step(actions)
        now = time.perf_counter()
        self.predict_s, self.step_s = planned - began, now - planned
        self._predicting += self.predict_s
        self._stepping += self.step_s
        self._telemetry["step"].add(self.step_s)
        self._clock += 1
        self.observations = step.observations
        for returns, rewards in zip(self.returns, step.rewards, strict=True):
            returns += rewards
        self._watch()

        ended = step.terminated | step.truncated
        cuts = self._cuts(ended, now) if self._clock >= self._step_due or now >= self._time_due else None
        if self._skip is not None:
            cuts = np.zeros(len(ended), np.int8) if cuts is None else cuts
            cuts[self._live & ~ended & (cuts == 0) & (self.episode == self._skip)] = SKIPPED
            self._skip = None
        truncated = step.truncated if cuts is None else step.truncated | (cuts != 0)
        done = ((ended if cuts is None else ended | truncated) & self._live).nonzero()[0]
        if before is not None:
            self._emit_steps(before, actions, present, step, truncated)
        if len(done):
            self._record(done, step, truncated, cuts, now)
            self._finish(done, ended)

    def _cuts(self, ended: NDArray[np.bool_], now: float) -> NDArray[np.int8]:
        """By world, the cap that it has reached, or 0."""
        cuts, seconds = np.zeros(len(ended), np.int8), self._options._seconds
        cuts[self._live & ~ended & (now - self._born_at >= seconds)] = TIME_CAP
        cuts[self._live & (self._clock - self._born >= self.step_cap)] = STEP_CAP
        going = self._live & ~ended & (cuts == 0)
        self._step_due = int(self._born[going].min(initial=self._clock)) + self.step_cap
        self._time_due = float(self._born_at[going].min(initial=now)) + seconds
        return cuts

    def _in_order(self, rows: Rows) -> list[int]:
        return rows[self.episode[rows].argsort()].tolist()

    def _emit_steps(self, before: Any, actions: list[Any], present: Any, step: Step, truncated: Any) -> None:
        def own(batches: Any, world: int) -> Any:
            if not self.worlds.agents:
                return own_row(batches[0], world)
            return {
                agent: own_row(batches[k], world) for k, agent in enumerate(self.worlds.agents) if present[k, world]
            }

        for world in self._in_order(self._rows):
            event = StepEvent(
                int(self.episode[world]),
                int(self.seed[world]),
                self.steps_of(world) - 1,
                own(before, world),
                own(actions, world),
                self.worlds.joined([float(rewards[world]) for rewards in step.rewards]),
                bool(step.terminated[world]),
                bool(truncated[world]),
                own_info(step.info, world),
                1e3 * self.predict_s,
                1e3 * self.step_s,
                self.worlds.read,
            )
            self.hooks.on_step(event)

    def _record(self, rows: Rows, step: Step, truncated: Any, cuts: Any, now: float) -> None:
        at, columns = self.episode[rows] - self._first, self._columns
        columns["steps"][at] = steps = self._clock - self._born[rows]
        columns["reward"][at] = self.returns[:, rows].T if self.worlds.agents else self.returns[0, rows]
        columns["terminated"][at] = terminated = step.terminated[rows]
        columns["truncated"][at] = truncated[rows]
        columns["success"][at] = successes(step.info, self._edition.success_keys, rows)
        columns["duration_s"][at] = now - self._born_at[rows]
        columns["predict_ms"][at] = 1e3 * (self._predicting - self._predicting_at[rows]) / steps
        columns["step_ms"][at] = 1e3 * (self._stepping - self._stepping_at[rows]) / steps
        why = ENV_LIMIT if cuts is None else np.where(step.truncated[rows], ENV_LIMIT, cuts[rows])
        # Last, so that Ctrl-C never leaves half a record.
        columns["end_reason"][at] = np.where(terminated, TERMINATED, why)
        self.finished += len(rows)

    def _finish(self, rows: Rows, ended: NDArray[np.bool_]) -> None:
        self._live[rows] = False
        for planner in self.planners:
            planner.end(rows)
        if self.end_callbacks and self.prefetcher:
            self.prefetcher.rest()
        if self.end_callbacks or "on_episode_end" in self._wants:
            for episode in self.episode[self._in_order(rows)].tolist():
                if "on_episode_end" in self._wants:
                    self.hooks.on_episode_end(self.records[episode - self._first])
                self._tell(episode)
        fresh = 0 if self._quit else self.total - self._started
        if not ended[rows[fresh:]].all():
            self.worlds.halt(rows[fresh:])
        if fresh:
            self._start(rows[:fresh])
        else:
            self._rows = self._live.nonzero()[0]

    def _tell(self, episode: int) -> None:
        while self._untold.get(episode):
            self._untold[episode].pop(0)(episode)
        self._untold.pop(episode, None)

    def farewells(self) -> list[Callable[[], object]]:
        """The calls that tell the models of the episodes left open."""
        return [
            lambda callback=callback, episode=episode: callback(episode)  # type: ignore[misc]
            for episode, callbacks in self._untold.items()
            for callback in callbacks
        ]

    def columns(self) -> Columns:
        """The finished episodes."""
        done = self._columns["end_reason"] != _OPEN
        return self._columns if done.all() else {name: column[done] for name, column in self._columns.items()}
