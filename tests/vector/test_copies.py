"""Copies of a single environment, which take turns on one engine."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest

import operant
from operant.engine import BatchedEngine

from support import ONE_OF_EACH, assert_same


def started(env_id="CartPole-v1"):
    env = gym.make(f"operant/{env_id}")
    env.reset(seed=0)
    return env


def rebuilt(env):
    return pickle.loads(pickle.dumps(env))


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ONE_OF_EACH)
def test_copies_that_take_turns_equal_those_with_their_own_engines(env_id):
    root, rng = operant.parallel_env(env_id, max_episode_steps=6), np.random.default_rng(0)
    root.reset(seed=0)
    pairs = [(root, rebuilt(root))]
    for turn in range(60):
        ours, theirs = pairs[rng.integers(len(pairs))]
        if turn in (2, 7, 20):
            pairs.append((copy.deepcopy(ours), rebuilt(theirs)))
        elif ours.agents:
            actions = {agent: root.action_space(agent).sample() for agent in ours.agents}
            assert_same(ours.step(actions), theirs.step(actions))
        else:
            assert_same(ours.reset(), theirs.reset())
    for ours, theirs in pairs:
        assert_same(ours.engine.get_state(), theirs.engine.get_state())


def test_a_tree_of_copies_builds_one_engine_and_a_busy_copy_gets_its_own(monkeypatch):
    built, start = [], BatchedEngine._start
    nodes = [started()]
    monkeypatch.setattr(BatchedEngine, "_start", lambda *args, **kwargs: built.append(start(*args, **kwargs)))
    for k in range(100):
        nodes.append(copy.deepcopy(nodes[k // 2]))
        nodes[-1].step(k % 2)
    assert len(built) == 1
    for _ in range(300):
        nodes[1].reset()
        nodes[2].reset()
    assert len(built) in (2, 3)


def test_an_engine_or_a_field_that_was_handed_out_stays_that_copys():
    root = started()
    first, second = copy.deepcopy(root), copy.deepcopy(root)
    position = first.unwrapped.engine.field("x")
    second.unwrapped.x = 1
    first.unwrapped.gravity = 3
    assert position[0] == root.unwrapped.x and second.unwrapped.gravity == root.unwrapped.gravity == 9.8


def test_an_engine_that_is_copied_beside_its_environment_stays_its_engine():
    env = started()
    other, engine = copy.deepcopy([env, env.unwrapped.engine])
    assert other.unwrapped.engine is engine


def test_copies_that_are_pickled_together_stay_apart():
    root = started().unwrapped
    copies = [copy.deepcopy(root) for _ in range(3)]
    for k, each in enumerate(copies):
        each.x = k
    assert [each.x for each in rebuilt(copies)] == [0, 1, 2]


def test_copies_on_threads():
    def play(env):
        env.reset(seed=1)
        return [env.step([0.5])[0] for _ in range(200)]

    root = started("Pendulum-v1")
    wanted = play(rebuilt(root))
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(play, [copy.deepcopy(root) for _ in range(16)]):
            assert_same(result, wanted)


def test_copies_before_a_reset_differ_unless_there_is_a_seed():
    for seed, distinct in (None, 3), (0, 1):
        env = gym.make("operant/CartPole-v1", seed=seed)
        assert len({copy.deepcopy(env).reset()[0][0] for _ in range(3)}) == distinct
