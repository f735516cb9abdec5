"""What a release has fixed for good, on every CPU and compiler: trajectories, and what users have stored."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import operant

from support import assert_same, play, random_actions, trajectory_hash

DATA = Path(__file__).parent.parent / "data"


@pytest.mark.parametrize("name", operant.list_envs())
def test_trajectories(name):
    """A change that alters a hash needs a new version of the environment."""
    assert trajectory_hash(name) == json.loads((DATA / "trajectories.json").read_text()).get(name)


def cartpoles_after_thirty_steps():
    """What the stored samples hold."""
    envs = operant.make("CartPole-v1", 3, seed=1, gravity=[9.8, 1.6, 3.7])
    envs.reset()
    play(envs, random_actions(envs.single_action_space, 30, 3))
    return envs


def from_snapshot():
    envs = operant.make("CartPole-v1", 3)
    with np.load(DATA / "snapshot-v1.npz") as stored:
        envs.engine.set_state(stored)
    return envs


def from_pickle():
    return pickle.loads((DATA / "environment-v1.pickle").read_bytes())


@pytest.mark.parametrize("load", [from_snapshot, from_pickle])
def test_a_stored_run_continues(load):
    stored, fresh = load(), cartpoles_after_thirty_steps()
    actions = random_actions(fresh.single_action_space, 100, 3, seed=1)
    assert_same(play(stored, actions), play(fresh, actions))
    assert stored.episode_stats() == fresh.episode_stats()
