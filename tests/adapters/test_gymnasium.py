import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import operant

from support import ONE_OF_EACH, TASKS, assert_same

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


def test_it_plays_on_after_close():
    env = gym.make("operant/CartPole-v1")
    first = env.reset(seed=0)[0]
    env.close()
    envs = gym.vector.AsyncVectorEnv([lambda: env])
    assert_same([env.reset(seed=0)[0], envs.reset(seed=0)[0][0]], [first, first])
    envs.close()


@pytest.mark.parametrize("env_id", ONE_OF_EACH)
def test_an_unknown_argument_is_a_type_error_in_pythons_words(env_id):
    with pytest.raises(TypeError, match="unexpected keyword argument 'frameskip'") as caught:
        gym.make(env_id if "/" in env_id else f"operant/{env_id}", frameskip=1)
    assert isinstance(caught.value, operant.ConfigError)


@pytest.mark.parametrize(
    ("maker", "options"),
    [
        (lambda env_id: gym.make(f"operant/{env_id}"), {"x_init": 1}),
        (operant.parallel_env, {"x_init": 1}),
        (operant.make, {"x_init": 1, "low": -0.5}),
        (operant.make, [{"x_init": 1}]),
        (operant.AgentRows, {"x_init": 1}),
    ],
)
def test_an_unknown_reset_option_is_named_with_the_known_ones_at_the_callers_line(maker, options):
    with pytest.warns(UserWarning, match="unknown reset option 'x_init'.*low, high") as caught:
        maker("MountainCar-v0").reset(options=options)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
@pytest.mark.parametrize("is_native", [True, False])
def test_episode_statistics_are_right_or_come_with_a_warning(mode, is_native):
    if is_native:
        inner = operant.make("Pendulum-v1", max_episode_steps=5, autoreset_mode=mode)
    else:
        inner = operant.emulate(lambda: gym.make("Pendulum-v1", max_episode_steps=5), autoreset_mode=mode)
    envs = gym.wrappers.vector.ClipReward(gym.wrappers.vector.RecordEpisodeStatistics(inner), -1, 1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        envs.reset(seed=0)
    for _ in range(17):
        envs.step(np.zeros((1, 1), np.float32))
    is_warned = any("RecordEpisodeStatistics" in str(warning.message) for warning in caught)
    assert is_warned == (list(envs.env.length_queue) != [5, 5, 5])
