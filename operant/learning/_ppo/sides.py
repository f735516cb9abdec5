"""Tells from the rewards of untrained play which agents are on one side, and whether self-play suits the game."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import must_be
from operant.engine import ConfigError
from operant.learning._network.arithmetic import moments
from operant.learning._ppo.roles import Sides
from operant.learning._rollout import Rollout, world_ends
from operant.learning._settings import Settings

Rewards = Mapping[int, NDArray[np.float32]]  # of each agent that learns, by its place. NaN where it is absent.

_ALLIED, _OPPOSED, _ALL_OPPOSED = 0.5, -0.25, -0.5  # correlations of rewards. The last is for three sides and more.
_MAX_SIDES = 8  # that are looked for. In a crowd, that would take the square of its size.
_MIN_ENDS = 16  # of games, before their winners count


def min_worlds(sides: int) -> int:
    """Each side meets random play in one and earlier selves in another, and all meet in the last."""
    return 2 * sides + 1


class Outcomes:
    """What the agents that learn have earned in some rollouts, with an entry for each step of each world.

    Attributes
    ----------
    rewards : dict of arrays by place
        NaN where the agent has left, so that an ally does not then look like a rival.
    terminated : array of bool
        Whether the game was over for everyone, and not by a time limit.
    """

    def __init__(self, places: Iterable[int], takes_turns: bool) -> None:
        self.rewards, self._takes_turns = {k: np.zeros(0, np.float32) for k in places}, takes_turns
        self.terminated = np.zeros(0, bool)

    def add(self, rollouts: Sequence[Rollout]) -> None:
        """There is one for each agent, fixed or not."""
        ends = world_ends(rollouts)
        self.terminated = np.append(self.terminated, np.all([each.terminated for each in rollouts], axis=0))
        for k, earlier in self.rewards.items():
            rollout, is_present = rollouts[k], rollouts[k].active
            if self._takes_turns:
                is_done = rollout.terminated | rollout.truncated
                is_present = is_present | ~np.vstack([is_done[0], (is_done & ~ends)[:-1]])
            self.rewards[k] = np.append(earlier, np.where(is_present, rollout.rewards, np.nan).astype(np.float32))

    def are_too_few(self) -> bool:
        """Whether there are agents to compare, but they have hardly earned anything but their usual rewards."""
        present = [own[~np.isnan(own)] for own in self.rewards.values()]
        unusual = sum(int(np.count_nonzero(own != np.median(own))) for own in present if len(own))
        return len(present) > 1 and unusual < 2 * _MIN_ENDS * len(present)

    def wins(self) -> Rewards:
        """For each termination, 1 if it paid the agent more than any other step did, and else 0.

        These show a rivalry in which the loser gets nothing, or which a shared reward for each step hides.
        """
        ends = self.terminated
        if np.count_nonzero(ends) < _MIN_ENDS:
            return {}
        most = {k: np.fmax.reduce(own[~ends], initial=np.nan) for k, own in self.rewards.items()}
        return {k: (own[ends] > most[k]).astype(np.float32) for k, own in self.rewards.items()}


def find_sides(rewards: Rewards, wins: Rewards, groups: Sides, takes_turns: bool, settings: Settings) -> Sides:
    """The sides of self-play, or none if there is to be none. ``groups`` are the agents that share a policy."""
    allies = _allies(rewards)
    if takes_turns and len(allies) > 1:
        sides = allies
    else:
        candidates = [(each, rewards) for each in sorted([allies, groups], key=len)] + [(_allies(wins), wins)]
        sides = next((each for each, earned in candidates if _are_opposed(each, earned)), [])
    if settings.self_play is None:
        return sides if settings.num_envs >= min_worlds(len(sides)) else []

    if len(rewards) < 2:
        raise ConfigError("self_play is True, which needs two agents that learn, but there is only one")
    sides = sides or next(each for each in (groups, allies, [[k] for k in rewards]) if len(each) > 1)
    if settings.num_envs < (fewest := min_worlds(len(sides))):
        raise ConfigError(
            must_be("num_envs", f"at least {fewest} for self_play of {len(sides)} sides", settings.num_envs)
        )
    return sides


def _standardized(rewards: NDArray[np.float32]) -> NDArray[np.float32]:
    """Zero if they never varied."""
    mean, variance = moments(rewards)
    return ((rewards.astype(np.float64) - mean) / (math.sqrt(variance) or math.inf)).astype(np.float32)


def _correlation(a: NDArray[np.float32], b: NDArray[np.float32]) -> float:
    """Over the steps in which both were there."""
    both = ~np.isnan(a + b)
    return moments(_standardized(a[both]) * _standardized(b[both]))[0] if both.any() else 0


def _allies(rewards: Rewards) -> Sides:
    """Each agent joins the first side whose founder's rewards go with its own."""
    sides: Sides = []
    for k, own in rewards.items():
        side = next((side for side in sides[:_MAX_SIDES] if _correlation(rewards[side[0]], own) > _ALLIED), None)
        if side is None:
            sides.append([k])
        else:
            side.append(k)
    return sides


def _are_opposed(sides: Sides, rewards: Rewards) -> bool:
    """Whether each side gains as the others together lose."""
    if not 2 <= len(sides) <= _MAX_SIDES:
        return False
    totals = [_total([rewards[k] for k in side]) for side in sides]
    by_chance = min(3 / math.sqrt(len(totals[0])), 0.9)
    limit = min(_OPPOSED if len(sides) == 2 else _ALL_OPPOSED, -by_chance)
    return all(_correlation(own, _total(totals[:k] + totals[k + 1 :])) < limit for k, own in enumerate(totals))


def _total(rewards: Sequence[NDArray[np.float32]]) -> NDArray[np.float32]:
    """NaN where all are absent."""
    total = functools.reduce(np.add, map(np.nan_to_num, rewards))
    return np.where(np.isnan(rewards).all(axis=0), np.float32(np.nan), total)
