"""The sums behind ``episode_stats``."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from operant.engine.records import EpisodeStats


class Sums(NamedTuple):
    """Over the episodes that have ended. Each return is a rounded sum and the part that rounding left out."""

    episodes: int
    steps: int
    returns: list[tuple[float, float]]  # by agent


class EpisodeTotals:
    """Each tile adds to rows of its own, one for each ``sum_size`` worlds, so threads share nothing.

    The rows keep their rounding errors, so the total does not depend on how it is split between them.
    """

    def __init__(self, count: int, agents: int) -> None:
        self.rows = np.zeros((count, 1 + agents, 2))  # episodes and steps, then each agent's return and its error

    def read(self) -> Sums:
        episodes, steps = self.rows[:, 0].sum(axis=0).tolist()
        returns = [exact_sum(*self.rows[:, agent].T.tolist()) for agent in range(1, self.rows.shape[1])]
        return Sums(int(episodes), int(steps), returns)

    def write(self, sums: Sums) -> None:
        self.rows.fill(0)
        self.rows[0] = [(sums.episodes, sums.steps), *sums.returns]

    def resize(self, count: int) -> None:
        sums = self.read()
        self.rows = np.zeros((count, *self.rows.shape[1:]))
        self.write(sums)

    def take(self, agents: Sequence[str] | None) -> EpisodeStats:
        """The statistics so far. The sums start again from zero."""
        episodes, steps, returns = self.read()
        self.rows.fill(0)
        return episode_stats(episodes, steps, [total for total, _ in returns], agents)


def exact_sum(totals: list[float], errors: list[float]) -> tuple[float, float]:
    """The rounded sum of both lists, and the part that rounding left out."""
    terms = totals + errors
    if not sum(map(abs, terms)) < 1e300:  # fsum refuses infinities and overflow
        return sum(totals, 0.0), 0.0
    total = math.fsum(terms)
    return total, math.fsum([*terms, -total])


def episode_stats(episodes: int, steps: float, returns: list[float], agents: Sequence[str] | None) -> EpisodeStats:
    """Means from sums. The mean return is a dict if there are ``agents``, and else the only one."""
    length, *means = (total / episodes if episodes else math.nan for total in (steps, *returns))
    return EpisodeStats(episodes, means[0] if agents is None else dict(zip(agents, means, strict=True)), length)
