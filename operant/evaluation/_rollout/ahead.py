"""Plays a run's episodes many steps at a time, with policies that are evaluated inside the engine's tiles."""

from __future__ import annotations

import math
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
from operant.learning import NotFiniteError
from operant.learning.internal import Player

_STRETCH_SECONDS = 0.05  # at most, so that a cancelled run stops soon
# What the Python around one stretch costs, for each world and for the batch, in steps of a world that waits.
_COST_PER_WORLD, _COST_PER_BATCH = 8, 2048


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
        self._player, self._stretch = player, 1
        self._finished_steps = 0

    def _step(self) -> None:
        # A live world has taken every step since its start. None may pass the cap, and all stop at the time limit.
        starts, clock = self._ledger.start_step[self._rows], self._ledger.clock
        to_cap = self.step_cap - clock + int(starts.min())
        to_limit = self.worlds.limit - clock + int(starts.max())
        steps = min(self._stretch, to_cap, to_limit)
        capped, began = steps == to_cap, time.perf_counter()
        try:
            self.worlds.call(self._player.play, steps, greedy=True)
        except NotFiniteError:  # there is no telling which worlds took senseless actions
            raise
        except BaseException as error:
            if isinstance(error, StepError):
                self._ledger.live[list(error.worlds)] = False
            self._record_stretch(steps, began, capped)  # the other worlds have taken whole steps
            raise
        done, ended = self._record_stretch(steps, began, capped)
        self._choose_stretch()
        self._watch()
        if len(done):
            self._finish(done, ended)

    def _record_stretch(self, steps: int, began: float, capped: bool) -> tuple[Rows, Mask]:
        """The worlds whose episodes are over, and which worlds ended by themselves."""
        ledger, now = self._ledger, time.perf_counter()
        ledger.clock += steps
        ledger.step_total += now - began
        self._telemetry["step"].add(now - began)
        self.step_s = (now - began) / steps

        so_far, lengths = self.worlds.episodes_so_far()
        ended = so_far.terminated | so_far.truncated
        cuts, truncated = None, so_far.truncated
        if capped:
            cuts = np.where(lengths >= self.step_cap, EndReason.STEP_CAP, 0).astype(np.int8)
            truncated = truncated | (cuts != 0)
        done = ((ended | truncated) & ledger.live).nonzero()[0]
        for own, returns in zip(self.returns, so_far.rewards, strict=True):
            own[done] = returns[done]
        self._record(done, so_far, cuts, lengths, now)
        self._finished_steps += int(lengths[done].sum())
        return done, ended

    def _choose_stretch(self) -> None:
        """Minimize an episode's overhead: with L steps in stretches of K, it makes L / K calls and idles K / 2."""
        length = self._finished_steps / self.finished if self.finished else math.inf
        best = math.sqrt(2 * length * (_COST_PER_WORLD + _COST_PER_BATCH / self.worlds.count))
        self._stretch = max(1, int(min(best, 2 * self._stretch, _STRETCH_SECONDS / (self.step_s + 1e-9))))
