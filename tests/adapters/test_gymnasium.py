import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import operant

from support import TASKS, assert_same

# Gymnasium gives the same advice about its own CartPole and Pendulum.
ADVICE = "space (minimum|maximum) value is|symmetric and normalized"


@pytest.mark.parametrize("task", TASKS)
def test_check_env(task):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", f".*({ADVICE})")
        env = gym.make(f"operant/{task}")
        env.reset(seed=0)
        env.step(env.action_space.sample())
        check_env(env.unwrapped)


def test_it_is_world_zero_of_a_batch_with_python_scalars():
    env, envs = gym.make("operant/CartPole-v1"), operant.make("CartPole-v1", 3)
    assert_same(env.reset(seed=-5)[0], envs.reset(seed=-5)[0][0])
    for action in 1, np.int64(0), np.int8(1), np.array(0), True, 1.0:
        result = env.step(action)
        assert [type(value) for value in result] == [np.ndarray, float, bool, bool, dict]
        assert_same(result[0], envs.step([action] * 3)[0][0])


def test_the_time_limit_is_the_wrappers_alone():
    env = gym.make("operant/Pendulum-v1", max_episode_steps=250)
    env.reset()
    assert np.argmax([env.step([0])[3] for _ in range(250)]) == 249


@pytest.mark.parametrize(
    ("action", "message"),
    [(2, "action is 2, but CartPole takes 0 or 1"), (2**70, "64 bits"), (0.5, "is 0.5"), ([1], r"shape \(\)")],
)
def test_bad_actions(action, message):
    env = gym.make("operant/CartPole-v1").unwrapped
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    env.reset()
    with pytest.raises(operant.ArgumentError, match=message):
        env.step(action)
    assert env.engine.world_tick(0) == 0


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_gymnasiums_own_vectorizers(mode):
    envs = gym.make_vec("operant/CartPole-v1", 2, vectorization_mode=mode)
    assert_same(envs.reset(seed=4)[0], operant.make("CartPole-v1", 2).reset(seed=range(4, 6))[0])
    envs.close()
