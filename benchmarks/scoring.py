"""How every learner is scored and timed: by its most likely actions, in episodes that it has not trained on."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import operant

SEEDS = range(100, 110)  # for training. No default or preset was tuned on them.
EPISODES = 1000
FIRST_EPISODE_SEED = 1_000_000


def played(model: Any, env: Any, episodes: int = EPISODES) -> operant.RunResult:
    options = operant.RunOptions(seeds=range(FIRST_EPISODE_SEED, FIRST_EPISODE_SEED + episodes))
    return operant.run(model, env, options, threads=1, progress=False)


def returns(model: Any, env: Any, episodes: int = EPISODES) -> Any:
    return played(model, env, episodes).columns["reward"]


@dataclass(frozen=True)
class Goal:
    """A mean return to reach. A model below ``hopeless`` in the first tenth of the episodes is spared the rest."""

    env: str
    score: float
    hopeless: float

    def is_met(self, model: Any) -> bool:
        if returns(model, self.env, EPISODES // 10).mean() < self.hopeless:
            return False
        return returns(model, self.env).mean() >= self.score


class Referee:
    """A clock that starts when it is made, and stands still while a model is fetched and scored."""

    def __init__(self, goal: Goal) -> None:
        self.goal, self.solved = goal, False
        self._seconds, self._since = 0.0, time.perf_counter()

    def passes(self, get_model: Callable[[], Any]) -> bool:
        self._seconds += time.perf_counter() - self._since
        self.solved = bool(self.goal.is_met(get_model()))
        self._since = time.perf_counter()
        return self.solved

    @property
    def seconds(self) -> float:
        return self._seconds if self.solved else math.inf


def time_to(goal: Goal, seed: int) -> float:
    """Seconds from calling ``operant.train``, on one thread, to the end of the first update that meets the goal."""
    referee = Referee(goal)
    operant.train(goal.env, seed=seed, threads=1, callback=lambda state: referee.passes(lambda: state.policy))
    return referee.seconds
