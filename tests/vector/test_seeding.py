"""``np_random`` and ``np_random_seed``, used as Gymnasium's are."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

import operant
from operant.adapters import GymEnv
from operant.wrappers import Randomize

MAKERS = {
    "gym": lambda: gym.make("operant/CartPole-v1"),
    "parallel": lambda: operant.parallel_env("CartPole-v1"),
    "aec": lambda: operant.aec_env("CartPole-v1"),
    "batch": lambda: operant.make("CartPole-v1", 3),
    "multi": lambda: operant.make_multi("CartPole-v1", 3),
    "randomized": lambda: GymEnv(Randomize("CartPole-v1", gravity=(1, 20))),
}


@pytest.fixture(params=MAKERS)
def env(request):
    return MAKERS[request.param]()


def starts(env, seed=None):
    """Of three episodes."""
    drawn = []
    for each in seed, None, None:
        env.reset(seed=each)
        drawn.append([np.ravel(getattr(env.unwrapped, name)).tolist() for name in ("x", "gravity")])
    return drawn


def test_an_assigned_generator_decides_the_episodes_until_a_reset_has_a_seed(env):
    seeded, runs = starts(env, 5), []
    for seed in 1, 1, 2:
        env.np_random = generator = np.random.default_rng(seed)
        runs.append(starts(env))
        assert env.np_random is generator and env.np_random_seed == -1
    assert runs[0] == runs[1] != runs[2] and runs[0][0] != runs[0][1]
    assert starts(env, 5) == seeded and env.np_random_seed == 5
    with pytest.raises(TypeError, match="np_random must be a NumPy Generator, but is 3"):
        env.np_random = 3


@pytest.mark.parametrize("ask_first", [False, True])
def test_the_seed_repeats_an_unseeded_run(env, ask_first):
    seed = env.np_random_seed if ask_first else None
    first = starts(env)
    assert starts(env, env.np_random_seed) == first and seed in (None, env.np_random_seed)


@pytest.mark.slow
@pytest.mark.parametrize("has_started", [False, True])
@pytest.mark.parametrize("keep", [copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))])
def test_a_saved_generator_or_its_state_repeats_what_follows(env, has_started, keep):
    if has_started:
        starts(env)
    generator, state = keep(env.np_random), env.np_random.bit_generator.state
    first = starts(env)
    env.np_random.bit_generator.state = state
    assert starts(env) == first
    env.np_random = generator
    assert starts(env) == first != starts(env)


def test_its_draws_are_gymnasiums_and_disturb_no_world(env):
    alone = starts(env, 7)
    env.reset(seed=7)
    assert env.np_random.random() == np.random.default_rng(7).random()
    assert starts(env)[:2] == alone[1:]
    assert copy.deepcopy(env).np_random.random() == env.np_random.random()


def test_a_generator_takes_effect_in_mid_episode():
    def walk(seed):
        other = copy.deepcopy(env)
        other.np_random = np.random.default_rng(seed)
        return [other.step(3)[0] for _ in range(30)]

    env = gym.make("operant/FrozenLake-v1")
    env.reset(seed=0)
    assert walk(1) == walk(1) != walk(2)


@pytest.mark.parametrize("has_started", [False, True])
def test_each_world_of_a_batch(has_started):
    envs = operant.make("CartPole-v1", 3)
    if has_started:
        envs.reset()
    envs.set_attr("np_random", [np.random.default_rng(seed) for seed in (1, 2, 1)])
    saved, first = envs.get_attr("np_random"), envs.reset()[0]
    assert (first[0] == first[2]).all() and (first[0] != first[1]).all()
    envs.set_attr("np_random", saved)
    assert (envs.reset()[0] == first).all()
    envs.set_attr("np_random", np.random.default_rng(0))
    assert len(set(envs.reset()[0][:, 0])) == 3

    envs.reset(seed=[4, 5, 6])
    envs.reset_envs([1], seed=[0, 9, 0])
    assert envs.get_attr("np_random_seed") == envs.np_random_seed == (4, 9, 6)
