"""Spreads a batch's worlds over an episode. In lockstep, each rollout would show only one part of it."""

from __future__ import annotations

import math

import numpy as np

from operant.adapters.internal import Batch
from operant.learning._playing.player import Player

_PROBES = 4  # worlds whose episodes are timed
_MIN_GROUPS = 16


def stagger(envs: Batch, player: Player, seed: int, horizon: int, longest: int) -> None:
    """Seed the worlds, and start them in turn while playing, over one episode or at most ``longest`` steps."""
    worlds = np.arange(envs.num_envs)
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
