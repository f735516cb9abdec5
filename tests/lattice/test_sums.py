"""Sums over the batch keep their last bits, though a tile grows to fill a group of worlds."""

import hashlib

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import operant
from operant.engine.internal import scheduler_of
from operant.lattice import Agent, Field, Lattice, LatticeTask, Reward, ScalarDiffusion, Square4
from operant.wrappers import Normalize

from support import assert_same, play, random_actions


def uneven():
    """Its returns are of such different sizes that adding them rounds, and four worlds make one partial sum."""
    space = Square4(20, 25)
    fields = [Field("u", initial=np.ldexp(1.1, -(np.arange(500) // 5))), Field("mark")]
    lattice = Lattice(space, fields, [ScalarDiffusion("u", "u", 0.01)], dt=1)
    return LatticeTask(lattice, [Agent("mark", reward=Reward(fields={"u": 1}))], max_episode_steps=3)


def sums(task, threads):
    envs = operant.make_multi(Normalize(task), 37, seed=0, threads=threads, max_episode_steps=5)
    envs.reset()
    for actions in random_actions(envs.single_action_space, 12, 37):
        envs.step(actions)
    state = envs.engine.get_state()
    keys = [key for key in sorted(state) if key.startswith("totals/") or key.endswith(("/mean", "/variance"))]
    return hashlib.sha256(b"".join(np.asarray(state[key]).tobytes() for key in keys)).hexdigest()[:16]


PINNED = {  # recorded when each tile made one partial sum
    "HeatSeeker-v0": "45060ae2e6317a45",
    "CrystalNav-v0": "91a6617ad917c357",
    "HexPursuit-v0": "8f1999728f093f3d",
    "LayeredHex-v0": "583d72466fd2bd9a",
    "uneven": "a3b558f8bfa129c0",
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("task", PINNED)
def test_statistics_and_totals_are_as_recorded(task, threads):
    assert sums(uneven() if task == "uneven" else task, threads) == PINNED[task]


@pytest.mark.parametrize("size", [4, 7, 15])
def test_smaller_tiles_keep_the_totals(size):
    pair = [operant.make(uneven(), 37, seed=0) for _ in range(2)]
    scheduler = scheduler_of(pair[1].engine)
    with scheduler:
        scheduler.shrink_tiles(size)
    assert scheduler.layout.tile_size == size - size % 4
    for envs in pair:
        envs.reset()
        play(envs, random_actions(envs.single_action_space, 30, 37))
    assert_same(*(envs.engine.get_state() for envs in pair))


@pytest.mark.parametrize(("size", "message"), [(5, "must divide tile_size, 12, but is 5"), (0, "from 1"), (1.5, "1.5")])
def test_a_sum_size_must_divide_the_tile(size, message):
    with pytest.raises(operant.ConfigError, match=f"sum_size.*{message}"):
        operant.Kernel(3, Discrete(2), tile_size=12, sum_size=size)
