"""Tells from the rewards of untrained play which agents are on one side, and whether self-play suits the game."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import must_be
from operant.engine import ConfigError
from operant.learning._arithmetic import moments
from operant.learning._roles import Sides
from operant.learning._rollout import Rollout, world_ends
from operant.learning._settings import Settings

Rewards = Mapping[int, NDArray[np.float32]]  # of each agent that learns, by its place. NaN where it is absent.

_ALLIED, _OPPOSED = 0.5, -0.25  # correlations of rewards


def fewest_worlds(sides: int) -> int:
    """Each side meets random play in one and earlier selves in another, and all meet in the last."""
    return 2 * sides + 1


def present_rewards(rollouts: Sequence[Rollout], takes_turns: bool) -> list[NDArray[np.float32]]:
    """Each agent's rewards in one row, with NaN where it has left, so that an ally does not then look like a rival."""
    ends, rows = world_ends(rollouts), []
    for rollout in rollouts:
        is_present = rollout.active
        if takes_turns:
            is_done = rollout.terminated | rollout.truncated
            is_present = is_present | ~np.vstack([is_done[0], (is_done & ~ends)[:-1]])
        rows.append(np.where(is_present, rollout.rewards, np.nan).astype(np.float32).ravel())
    return rows


def find_sides(rewards: Rewards, groups: Sides, takes_turns: bool, settings: Settings) -> Sides:
    """The sides of self-play, or none if there is to be none. ``groups`` are the agents that share a policy."""
    if settings.self_play is False:
        return []
    allies = _allies(rewards)
    if takes_turns and len(allies) > 1:
        sides = allies
    else:
        sides = next((each for each in (allies, groups) if _are_two_opposed(each, rewards)), [])
    if settings.self_play is None:
        return sides if settings.num_envs >= fewest_worlds(len(sides)) else []

    if len(rewards) < 2:
        raise ConfigError("self_play is True, which needs two agents that learn, but there is only one")
    sides = sides or next(each for each in (groups, allies, [[k] for k in rewards]) if len(each) > 1)
    if settings.num_envs < (fewest := fewest_worlds(len(sides))):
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
        side = next((side for side in sides if _correlation(rewards[side[0]], own) > _ALLIED), None)
        if side is None:
            sides.append([k])
        else:
            side.append(k)
    return sides


def _are_two_opposed(sides: Sides, rewards: Rewards) -> bool:
    if len(sides) != 2:
        return False
    a, b = (functools.reduce(np.add, [np.nan_to_num(rewards[k]) for k in side]) for side in sides)
    for side in sides:
        a[np.isnan([rewards[k] for k in side]).all(axis=0)] = np.nan
    by_chance = min(3 / math.sqrt(len(a)), 0.9)
    return _correlation(a, b) < min(_OPPOSED, -by_chance)
