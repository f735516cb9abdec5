"""Spreads a batch's worlds over an episode. In lockstep, each rollout would show only one part of it."""

from __future__ import annotations

import math

import numpy as np

from operant.adapters.internal import Batch
from operant.learning._collect import make_player
from operant.learning._player import agents_of, spaces_of
from operant.learning._policy import Policy

_PROBES = 4  # worlds whose episodes are timed
_MIN_GROUPS = 16


def stagger(envs: Batch, seed: int, horizon: int, longest: int) -> None:
    """Seed the worlds, and start them in turn under random play, over one episode or ``longest`` steps."""
    untrained = {agent: Policy(*spaces_of(envs, agent), hidden=()) for agent in agents_of(envs)}
    for policy in untrained.values():
        policy.parameters.vector.fill(0)  # so that the scale of the observations does not matter
    player, worlds = make_player(envs, untrained), np.arange(envs.num_envs)

    envs.reset(seed=seed)
    envs.halt_envs(worlds[_PROBES:])
    player.play(longest)
    episodes, _, length = envs.episode_stats()
    if episodes < min(_PROBES, envs.num_envs):
        length = longest

    groups = min(envs.num_envs, math.ceil(length), max(_MIN_GROUPS, math.ceil(length / horizon)))
    starts = [round(k * length / groups) for k in range(groups)]
    envs.halt_envs(worlds)
    for k in range(groups):
        envs.reset_envs(worlds[k::groups])
        if k + 1 < groups and starts[k + 1] > starts[k]:
            player.play(starts[k + 1] - starts[k])
