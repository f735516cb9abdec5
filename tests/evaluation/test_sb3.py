"""Stable-Baselines3's models score in a run what they do in a plain loop."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from evaluation.test_masks import Doors
from evaluation.toys import Recorder, run
from gymnasium import spaces

import operant

SEEDS, STEPS = [4, 1, 7], 25


def small():
    return {"seed": 0, "device": "cpu", "policy_kwargs": {"net_arch": [8]}}


@pytest.fixture
def sb3():
    return pytest.importorskip("stable_baselines3")


def plain_loop(model, env, seed, prepare=lambda observation: observation):
    (observation, _), total = env.reset(seed=seed), 0.0
    for _ in range(STEPS):
        observation, reward, *ends, _ = env.step(model.predict(prepare(observation), deterministic=True)[0])
        total += float(reward)
        if any(ends):
            break
    return total


def in_parts():
    env = gym.make("Pendulum-v1")
    space = spaces.Dict(angle=spaces.Box(-1, 1, (2,)), spin=spaces.Box(-8, 8, (1,)))
    return gym.wrappers.TransformObservation(env, lambda row: {"angle": row[:2], "spin": row[2:]}, space)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "network", "make"),
    [
        ("PPO", "MlpPolicy", lambda: gym.make("CartPole-v1")),
        ("DQN", "MlpPolicy", lambda: gym.make("Acrobot-v1")),
        ("SAC", "MlpPolicy", lambda: gym.make("Pendulum-v1")),
        ("PPO", "MultiInputPolicy", in_parts),
    ],
)
def test_a_model_its_policy_and_its_predict(sb3, algorithm, network, make):
    buffer = {} if algorithm == "PPO" else {"buffer_size": 10}
    model = getattr(sb3, algorithm)(network, make(), **small(), **buffer)
    expected = [plain_loop(model, make(), seed) for seed in SEEDS]
    for given in model, model.policy, model.predict, operant.Model(model):
        alone, batch = (run(given, make, seeds=SEEDS, max_episode_steps=STEPS, num_envs=n) for n in (1, 2))
        assert alone.columns["reward"].tolist() == expected
        assert batch.columns["reward"] == pytest.approx(expected, rel=1e-5)  # a batch's products round differently


def test_a_model_that_learnt_from_normalized_observations(sb3):
    envs = sb3.common.vec_env.VecNormalize(operant.sb3_env("Pendulum-v1", 2))
    envs.obs_rms.mean += 3
    model, env = sb3.SAC("MlpPolicy", envs, buffer_size=10, **small()), gym.make("operant/Pendulum-v1")
    result = run(model, "Pendulum-v1", seeds=[3], max_episode_steps=STEPS)
    assert result.mean_reward == plain_loop(model, env, 3, envs.normalize_obs) != plain_loop(model, env, 3)


class Nested(gym.Env):
    observation_space = spaces.Tuple([spaces.Discrete(3, start=5), spaces.Dict(x=spaces.Box(-9, 9, (2,)))])
    action_space = spaces.Dict(a=spaces.Discrete(3, start=-1), b=spaces.Discrete(4))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step({"a": 0, "b": 0})[0], {}

    def step(self, action):
        observation = self.np_random.integers(5, 8), {"x": self.np_random.uniform(-9, 9, 2).astype(np.float32)}
        return observation, float(10 * action["a"] + action["b"]), False, False, {}


@pytest.mark.parametrize(
    ("env", "network"),
    [
        (Nested, "MultiInputPolicy"),
        ("operant/Blackjack-v1", "MultiInputPolicy"),
        ("MPE-SimpleSpeakerListener-v4", "MlpPolicy"),
    ],
)
def test_a_model_that_learnt_in_the_spaces_of_sb3_env(sb3, env, network):
    envs = operant.sb3_env(env, 1)
    model = sb3.PPO(network, envs, **small())
    run(model, env, seeds=[6], max_episode_steps=STEPS, hooks=(hooks := Recorder()))
    envs.seed(6)
    observations = envs.reset()
    for event in hooks.events:
        observations, rewards, _, _ = envs.step(model.predict(observations, deterministic=True)[0])
        assert rewards.tolist() == (list(event.reward.values()) if len(rewards) > 1 else [event.reward])


class Recurrent:
    """Has the signature of a recurrent model, and plays 1, 2, 3, ..."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert deterministic and episode_start.tolist() == [state is None] * len(observation)
        hidden = 1 + (np.zeros((2, len(observation), 1)) if state is None else state[0])
        return hidden[0], (hidden, hidden)


class Maskable:
    def predict(self, observation, state=None, episode_start=None, deterministic=False, action_masks=None):
        return action_masks.argmax(axis=1), state


@pytest.mark.parametrize("num_envs", [1, 3])
def test_recurrent_and_maskable_models(num_envs):
    assert run(Recurrent(), seeds=[3, 1, 4, 2], num_envs=num_envs).columns["reward"].tolist() == [6, 1, 10, 3]
    assert run(Maskable(), lambda: Doors("method"), episodes=6, num_envs=num_envs).mean_reward == 2


def test_sampling_can_be_asked_for():
    def predict(observation, state=None, episode_start=None, deterministic=False):
        return np.full((len(observation), 1), 1 if deterministic else 2), None

    assert [run(each, seeds=[1]).mean_reward for each in (predict, partial(predict, deterministic=False))] == [1, 2]
