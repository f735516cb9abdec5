"""The real skrl, which chooses its wrapper by itself."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from python_envs import cartpole

import operant

wrappers = pytest.importorskip("skrl.envs.wrappers.torch")
torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    "maker",
    [
        lambda: gym.make("operant/CartPole-v1"),
        lambda: operant.adapters.GymEnv("CartPole-v1"),
        lambda: operant.make("CartPole-v1", 3),
        lambda: gym.make_vec("operant/CartPole-v1", 3),
        lambda: operant.emulate(cartpole, 3),
    ],
)
def test_wrap_env_takes_an_environment_or_a_batch(maker):
    env = wrappers.wrap_env(maker(), verbose=False)
    before, _ = env.reset()
    after, rewards, *_ = env.step(torch.ones((env.num_envs, 1), dtype=torch.int64))
    assert after.shape == (env.num_envs, 4) and (after[:, 1] > before[:, 1]).all() and (rewards == 1).all()
    assert env.state() is None and not np.any(env.render())


def test_wrap_env_takes_a_game():
    game = operant.parallel_env("MPE-SimpleSpread-v4")
    env = wrappers.wrap_env(game, verbose=False)
    env.reset()
    plain = copy.deepcopy(game)
    observations, *_ = env.step({agent: torch.tensor([[2]]) for agent in env.agents})
    assert observations["agent_1"].tolist() == [plain.step(dict.fromkeys(plain.agents, 2))[0]["agent_1"].tolist()]
    assert env.state()["agent_0"].tolist() == [plain.state().tolist()]
    assert wrappers.wrap_env(operant.parallel_env(cartpole), verbose=False).reset()[0]["agent_0"].shape == (1, 4)
