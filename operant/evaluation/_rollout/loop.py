"""Plays a run's episodes on a batch of worlds. A free world takes the lowest index that has not started."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.copying import isolated_copy
from operant._utils.machine import fits_in_memory
from operant._utils.trees import tree_map
from operant.adapters.internal import split_infos
from operant.evaluation._hooks import RunHooks, StepEvent, overridden
from operant.evaluation._inference.action_queue import ActionQueue, Prefetcher
from operant.evaluation._inference.batches import Rows, copy_row
from operant.evaluation._inference.model import EndCallback
from operant.evaluation._options import RunOptions
from operant.evaluation._result.episodes import COLUMNS, Columns, EndReason, Episodes
from operant.evaluation._result.infos import FinalInfos, InfoColumns
from operant.evaluation._result.telemetry import Telemetry
from operant.evaluation._rollout.ledger import Ledger
from operant.evaluation._rollout.worlds import Mask, Step, Worlds, successes
from operant.evaluation._workflow import WorkflowRules

_OPEN = -1  # in place of an end reason
_BYTES_PER_EPISODE = 2 * sum(np.dtype(dtype).itemsize for dtype in COLUMNS.values())


class Cancelled(Exception):
    """Leaves the loop, to become a ``RunCancelled`` once there is a result."""


def check_cancelled(options: RunOptions) -> None:
    if options.cancel is not None and options.cancel.cancelled:
        raise Cancelled


def check_memory(episodes: int) -> None:
    needed = episodes * _BYTES_PER_EPISODE
    if not fits_in_memory(needed):
        raise ValueError(f"episodes is {episodes:,}, and their results would need {needed / 2**30:,.0f} GiB of memory")


def _empty_columns(options: RunOptions, rules: WorkflowRules, agents: int, first: int) -> Columns:
    """A row for each episode, which says only what it is to play."""
    total = options._count
    columns: dict[str, NDArray[Any]] = {name: np.zeros(total, dtype) for name, dtype in COLUMNS.items()}
    columns["index"] = np.arange(first, first + total)
    columns["trial"] = columns["index"] + options.trial_index_base
    if options.seeds is None:
        columns["seed"] = rules.episode_seeds(columns["trial"])
    else:
        columns["seed"] = np.fromiter(options.seeds, np.int64)
    if agents:
        columns["reward"] = np.zeros((total, agents))
    columns["end_reason"].fill(_OPEN)
    columns["success"].fill(-1)
    return columns


class EpisodeLoop:
    """Its owner adds the ``queues``, one for each agent, and whatever else the attributes below take."""

    def __init__(
        self, worlds: Worlds, options: RunOptions, rules: WorkflowRules, telemetry: Telemetry, first: int
    ) -> None:
        """``first`` is the index of the first episode, which is 0 except in a shard."""
        self.worlds, self.total = worlds, options._count
        self.step_cap = options.max_episode_steps or rules.step_cap
        self.width = worlds.count  # the most episodes to play at once
        self.queues: list[ActionQueue] = []
        self.prefetcher: Prefetcher | None = None
        self.end_callbacks: list[EndCallback] = []
        self.watchers: list[Callable[[EpisodeLoop], None]] = []  # called after the first reset and each batch step

        self._options, self._rules, self._telemetry, self._first = options, rules, telemetry, first
        self.hooks = RunHooks() if options.hooks is None else options.hooks
        self._hooks_starts = overridden(self.hooks, RunHooks, "on_episode_start")
        self._hooks_steps = overridden(self.hooks, RunHooks, "on_step")
        self._hooks_ends = overridden(self.hooks, RunHooks, "on_episode_end")
        self._columns = _empty_columns(options, rules, len(worlds.agents), first)
        self._infos = FinalInfos(self.total)
        self.episodes = Episodes(self._columns, worlds.agents, self._infos.so_far)

        self._ledger = ledger = Ledger(self._columns, len(worlds.action_spaces), worlds.count)
        self.episode, self.seed = ledger.episode, ledger.seed  # by world
        self.returns = list(ledger.returns)  # by agent and world
        self._rows: Rows = ledger.live.nonzero()[0]
        self.observations: list[Any] = []
        self.predict_s = self.step_s = 0.0  # of the latest batch step
        self._step_due, self._time_due = 0, -math.inf  # no episode can reach a cap before these
        self._skip: int | None = None
        self._quit = False
        self._pending_ends: dict[int, list[EndCallback]] = {}  # by episode, those not yet called

    @property
    def finished(self) -> int:
        return self._ledger.finished

    def oldest_world(self) -> int:
        """The world that plays the lowest live index."""
        return int(self._rows[self.episode[self._rows].argmin()])

    def steps_of(self, world: int) -> int:
        return self._ledger.clock - int(self._ledger.start_step[world])

    def skip(self, episode: int, *, quit: bool = False) -> None:
        """Truncate this episode on the current step, if it is still live."""
        self._skip, self._quit = episode, self._quit or quit

    def play(self) -> None:
        if not self.total:
            return
        check_cancelled(self._options)
        self._start(np.arange(min(self.width, self.total)))
        self._watch()
        while len(self._rows):
            check_cancelled(self._options)
            self._step()
            if self._quit:
                return

    def _watch(self) -> None:
        for watcher in self.watchers:
            watcher(self)

    def _start(self, rows: Rows) -> None:
        ledger, columns = self._ledger, self._columns
        span = slice(ledger.started, ledger.started + len(rows))
        index, seeds = columns["index"][span], columns["seed"][span]
        began = time.perf_counter()
        self.observations = self.worlds.start(rows, seeds, columns["trial"][span])
        now = time.perf_counter()
        self._telemetry["reset"].add(now - began)
        ledger.open(rows, now)
        self._rows = ledger.live.nonzero()[0]
        for queue in self.queues:
            queue.begin(rows)
        if self.end_callbacks:
            self._pending_ends |= {episode: self.end_callbacks.copy() for episode in index.tolist()}
        if self._hooks_starts:
            for episode, seed in zip(index.tolist(), seeds.tolist(), strict=True):
                self.hooks.on_episode_start(episode, seed)

    def _step(self) -> None:
        ledger, rows, present = self._ledger, self._rows, self.worlds.present
        # A model may work on its input in place.
        before = tree_map(np.copy, tuple(self.observations)) if self._hooks_steps else None
        began = time.perf_counter()
        actions = [
            queue.act(self.observations[k], rows[present[k, rows]] if self.worlds.agents else rows)
            for k, queue in enumerate(self.queues)
        ]
        predicted = time.perf_counter()
        step = self.worlds.step(actions)
        now = time.perf_counter()
        self.predict_s, self.step_s = predicted - began, now - predicted
        ledger.predict_total += self.predict_s
        ledger.step_total += self.step_s
        self._telemetry["step"].add(self.step_s)
        ledger.clock += 1
        self.observations = step.observations
        for returns, rewards in zip(self.returns, step.rewards, strict=True):
            returns += rewards
        self._watch()

        ended = step.terminated | step.truncated
        cuts, truncated, over = None, step.truncated, ended
        if ledger.clock >= self._step_due or now >= self._time_due or self._skip is not None:
            cuts = self._cuts(ended, now)
            truncated = truncated | (cuts != 0)
            over = ended | truncated
        done = (over & ledger.live).nonzero()[0]
        if before is not None:
            self._emit_steps(before, actions, present, step, truncated)
        if len(done):
            self._record(done, step, cuts, None, now)
            self._finish(done, ended)

    def _cuts(self, ended: Mask, now: float) -> NDArray[np.int8]:
        """By world, the end reason for which the run itself truncates its episode, or 0."""
        ledger, cuts, seconds = self._ledger, np.zeros(len(ended), np.int8), self._options._seconds
        cuts[ledger.live & ~ended & (now - ledger.start_time >= seconds)] = EndReason.TIME_CAP
        cuts[ledger.live & (ledger.clock - ledger.start_step >= self.step_cap)] = EndReason.STEP_CAP
        going = ledger.live & ~ended & (cuts == 0)
        if self._skip is not None:
            cuts[going & (self.episode == self._skip)] = EndReason.SKIPPED
            self._skip = None
        self._step_due = int(ledger.start_step[going].min(initial=ledger.clock)) + self.step_cap
        self._time_due = float(ledger.start_time[going].min(initial=now)) + seconds
        return cuts

    def _in_order(self, rows: Rows) -> list[int]:
        return rows[self.episode[rows].argsort()].tolist()

    def _emit_steps(
        self, before: Sequence[Any], actions: list[Any], present: Mask, step: Step, truncated: Mask
    ) -> None:
        def own(batches: Sequence[Any], world: int) -> Any:
            if not self.worlds.agents:
                return copy_row(batches[0], world)
            return {
                agent: copy_row(batches[k], world) for k, agent in enumerate(self.worlds.agents) if present[k, world]
            }

        infos = split_infos(step.info, len(truncated))
        for world in self._in_order(self._rows):
            event = StepEvent(
                int(self.episode[world]),
                int(self.seed[world]),
                self.steps_of(world) - 1,
                own(before, world),
                own(actions, world),
                self.worlds.join_agents([float(rewards[world]) for rewards in step.rewards]),
                bool(step.terminated[world]),
                bool(truncated[world]),
                isolated_copy(infos[world]),
                1e3 * self.predict_s,
                1e3 * self.step_s,
                self.worlds.read,
            )
            self.hooks.on_step(event)

    def _record(
        self, rows: Rows, step: Step, cuts: NDArray[np.int8] | None, lengths: NDArray[np.int64] | None, now: float
    ) -> None:
        if step.info:
            at = self.episode[rows] - self._first
            self._columns["success"][at] = successes(step.info, self._rules.success_keys, rows)
            self._infos.record(at, step.info, rows)
        # Last, and in one call, so that Ctrl-C never leaves half a record.
        self._ledger.close(rows, step.terminated, step.truncated, cuts, lengths, now)
        if (judge := self.worlds.success_from_returns) is not None and not self.worlds.agents:
            at = self.episode[rows] - self._first
            self._columns["success"][at] = judge(self._columns["reward"][at])

    def _finish(self, rows: Rows, ended: Mask) -> None:
        for queue in self.queues:
            queue.end(rows)
        if self.end_callbacks and self.prefetcher:
            self.prefetcher.wait_until_idle()
        if self.end_callbacks or self._hooks_ends:
            for episode in self.episode[self._in_order(rows)].tolist():
                if self._hooks_ends:
                    self.hooks.on_episode_end(self.episodes[episode - self._first])
                self._call_end_callbacks(episode)
        unstarted = 0 if self._quit else self.total - self._ledger.started
        reused, surplus = rows[:unstarted], rows[unstarted:]
        if len(surplus) and not ended[surplus].all():
            self.worlds.halt(surplus)
        if len(reused):
            self._start(reused)
        else:
            self._rows = self._ledger.live.nonzero()[0]

    def _call_end_callbacks(self, episode: int) -> None:
        while self._pending_ends.get(episode):
            self._pending_ends[episode].pop(0)(episode)
        self._pending_ends.pop(episode, None)

    def pending_end_callbacks(self) -> list[Callable[[], object]]:
        """The calls that tell the models of the episodes left open."""
        return [
            partial(callback, episode) for episode, callbacks in self._pending_ends.items() for callback in callbacks
        ]

    def final_infos(self) -> InfoColumns:
        return self._infos.columns(self._columns["end_reason"] != _OPEN)

    def columns(self) -> Columns:
        """The finished episodes."""
        done = self._columns["end_reason"] != _OPEN
        return self._columns if done.all() else {name: column[done] for name, column in self._columns.items()}
