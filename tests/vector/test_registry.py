import gymnasium as gym
import numpy as np
import pytest

import operant
from operant.classic.cartpole import CartPole

from support import TASKS, python

pytestmark = pytest.mark.usefixtures("own_ids")


def test_the_built_in_ids():
    assert {f"operant/{task}" for task in TASKS} <= set(operant.list_envs()) <= set(gym.registry)
    code = "import gymnasium as gym; print(gym.make_vec('operant:operant/Acrobot-v1', 5).reset()[0].shape)"
    assert python(code).stdout == "(5, 6)\n"


@pytest.mark.parametrize(("name", "full"), [("Moon-v0", "operant/Moon-v0"), ("lab/Moon-v0", "lab/Moon-v0")])
@pytest.mark.parametrize("env", [CartPole, "CartPole-v1"])
def test_a_variant(name, full, env):
    operant.register(name, env, max_episode_steps=3, reward_threshold=2, gravity=1.5, force=2)
    assert full in operant.list_envs()
    assert (gym.spec(full).max_episode_steps, gym.spec(full).reward_threshold) == (3, 2)
    for envs in operant.make(name, 2, force=3), gym.make_vec(full, 2, force=3), gym.make(full, force=3).unwrapped:
        assert (envs.engine.field("gravity")[0], envs.engine.field("force")[0]) == (1.5, 3)
    assert operant.make(name).engine.max_episode_steps == 3


def test_a_description_keeps_its_own_limit():
    class Timed:
        def build_kernel(self, num_worlds):
            return CartPole(num_worlds, dt=1e-6)

    operant.register("Timed-v0", Timed())
    env = gym.make("operant/Timed-v0")
    env.reset()
    assert env.spec.max_episode_steps is None
    assert np.argmax([env.step(0)[3] for _ in range(501)]) == 499


@pytest.mark.parametrize(
    ("name", "env", "params"),
    [
        ("a b", CartPole, {}),
        (3, CartPole, {}),
        ("New-v0", object(), {}),
        ("New-v0", CartPole, {"dt": -1}),
        ("CartPole", CartPole, {}),
    ],
)
def test_a_refused_registration_leaves_nothing(name, env, params):
    before = operant.list_envs(), set(gym.registry)
    with pytest.raises(operant.ConfigError):
        operant.register(name, env, **params)
    assert (operant.list_envs(), set(gym.registry)) == before


@pytest.mark.parametrize("path", ["maze.pyx", "games/maze.pyx:Maze"])
def test_a_files_name_is_told_how_to_become_a_kernel(path):
    with pytest.raises(operant.ConfigError, match=r"pass operant.load_kernel\(path\)"):
        operant.make(path)
