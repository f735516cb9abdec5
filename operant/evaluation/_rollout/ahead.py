"""Plays a run's episodes many steps at a time, with policies that are evaluated inside the engine's tiles."""

from __future__ import annotations

import time

import numpy as np

from operant.engine import StepError
from operant.evaluation._inference.batches import Rows
from operant.evaluation._options import RunOptions
from operant.evaluation._result.episodes import EndReason
from operant.evaluation._result.telemetry import Telemetry
from operant.evaluation._rollout.loop import EpisodeLoop
from operant.evaluation._rollout.worlds import Mask, NativeWorlds
from operant.evaluation._workflow import WorkflowRules
from operant.learning.internal import Player

_FIRST_STRETCH = 4  # steps
_STRETCH_SECONDS = 0.05  # at most, so that a cancelled run stops soon
_BUSY_SHARE = 0.85  # of a stretch, that the worlds should spend playing and not waiting for its end
_ALL_BUSY = 0.97
_MIN_WORLD_STEPS = 4096  # fewer cost less than the Python around a stretch, so waiting does not matter


class AheadLoop(EpisodeLoop):
    """A world that ends waits for the end of the stretch of steps, and is then recorded and given a new episode.

    The engine keeps each episode's steps and return, so nothing is kept for a single step.
    """

    worlds: NativeWorlds

    def __init__(
        self,
        worlds: NativeWorlds,
        options: RunOptions,
        rules: WorkflowRules,
        telemetry: Telemetry,
        first: int,
        player: Player,
    ) -> None:
        super().__init__(worlds, options, rules, telemetry, first)
        self._player, self._stretch = player, _FIRST_STRETCH

    def _step(self) -> None:
        # A live world has taken every step since its start. None may pass the cap, and all stop at the time limit.
        starts = self._start_step[self._rows]
        to_cap = self.step_cap - self._clock + int(starts.min())
        to_limit = self.worlds.limit - self._clock + int(starts.max())
        steps = min(self._stretch, to_cap, to_limit)
        began = time.perf_counter()
        try:
            self.worlds.call(self._player.play, steps, greedy=True)
        except StepError as error:
            self._live[list(error.worlds)] = False  # the others have played on, and some may have finished
            self._record_stretch(steps, began, capped=False)
            raise
        done, ended, waited = self._record_stretch(steps, began, capped=steps == to_cap)
        if steps == self._stretch or waited:
            self._choose_stretch(steps, busy=1 - waited / (steps * len(self._rows)))
        self._watch()
        if len(done):
            self._finish(done, ended)

    def _record_stretch(self, steps: int, began: float, capped: bool) -> tuple[Rows, Mask, int]:
        """The worlds whose episodes are over, those that ended by themselves, and the steps that they waited."""
        now = time.perf_counter()
        self._clock += steps
        self._step_total += now - began
        self._telemetry["step"].add(now - began)
        self.step_s = (now - began) / steps

        so_far, lengths = self.worlds.episodes_so_far()
        ended = so_far.terminated | so_far.truncated
        cuts, truncated = None, so_far.truncated
        if capped:
            cuts = np.where(lengths >= self.step_cap, EndReason.STEP_CAP, 0).astype(np.int8)
            truncated = truncated | (cuts != 0)
        done = ((ended | truncated) & self._live).nonzero()[0]
        lengths = lengths[done]
        self._record(done, lengths, so_far.rewards, so_far, truncated, cuts, now)
        return done, ended, int((self._clock - self._start_step[done] - lengths).sum())

    def _choose_stretch(self, steps: int, busy: float) -> None:
        """Long stretches spread the cost of the Python around them, and short ones keep the worlds busy."""
        wanted = 2 * steps if busy > _ALL_BUSY else steps * busy / _BUSY_SHARE
        wanted = max(wanted, min(2 * steps, _MIN_WORLD_STEPS / self.worlds.count))
        self._stretch = max(1, round(min(wanted, _STRETCH_SECONDS / (self.step_s + 1e-9))))
