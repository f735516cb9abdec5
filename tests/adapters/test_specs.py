"""A Gymnasium spec says what its environment does, and builds it again anywhere."""

import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

import operant
from operant.orbital import make_pursuit_evasion
from operant.wrappers import ActionRepeat, FrameStack


def length(env):
    """Of an episode in which nothing is done, or None if it takes over 400 steps."""
    env.reset(seed=0)
    idle = np.zeros(env.action_space.shape, env.action_space.dtype)
    return next((steps for steps in range(1, 400) if np.any(env.step(idle)[2:4])), None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "arguments", "steps"),
    [
        ("PursuitEvasion-v0", {}, 200),
        ("PursuitEvasion-v0", {"max_episode_steps": 250}, 250),
        ("PursuitEvasion-v0", {"max_episode_steps": 20}, 20),
        ("PursuitEvasion-v0", {"max_episode_steps": -1}, None),
        ("PursuitEvasion-v0", {"max_horizon_s": 3000}, 300),
        ("MiniGrid-Empty-5x5-v0", {}, 100),
        ("MiniGrid-Empty-5x5-v0", {"max_steps": 130}, 130),
        ("MiniGrid-Empty-5x5-v0", {"max_episode_steps": 150}, 150),
        ("Pendulum-v1", {"max_episode_steps": 250}, 250),
        ("Pendulum-v1", {"max_episode_steps": -1}, None),
    ],
)
def test_the_time_limit_holds_and_the_spec_states_and_repeats_it(env_id, arguments, steps):
    env, envs = gym.make(f"operant/{env_id}", **arguments), gym.make_vec(f"operant/{env_id}", **arguments)
    for each in env, envs, gym.make(EnvSpec.from_json(env.spec.to_json())), gym.make_vec(envs.spec):
        assert (length(each), each.spec.max_episode_steps) == (steps, steps)
    assert length(gym.make_vec(f"operant/{env_id}", vectorization_mode="sync", **arguments)) == steps


def test_a_registered_description_states_its_limit(own_ids):
    operant.register("Slow-v0", ActionRepeat("Pendulum-v1", 3))
    env = gym.make("operant/Slow-v0")
    assert env.spec.max_episode_steps == length(env) == length(gym.make(env.spec)) == 67


CHILD = """
import pickle, sys
import gymnasium as gym
for spec in pickle.load(sys.stdin.buffer):
    env = gym.make(gym.envs.registration.EnvSpec.from_json(spec) if isinstance(spec, str) else spec)
    env.reset(seed=0)
    env.action_space.seed(0)
    print(env.step(env.action_space.sample())[0].tolist(), env.spec.max_episode_steps)
"""


@pytest.mark.slow
def test_a_spec_builds_its_environment_in_a_process_that_has_not_registered_it(own_ids):
    class Local(operant.classic.cartpole.CartPole):
        def __init__(self, num_worlds):
            super().__init__(num_worlds, force=1)

    operant.register("Moon-v0", "CartPole-v1", gravity=1.6, max_episode_steps=600)
    operant.register("Moon-v1", "Moon-v0", force=2)
    operant.register("Local-v0", Local)
    operant.register("Stack-v0", FrameStack("Moon-v0", 2))
    operant.register("Chase-v0", make_pursuit_evasion(dt=5.0))
    specs = [gym.spec(f"operant/{name}") for name in ("Moon-v0", "Moon-v1", "Local-v0", "Stack-v0", "Chase-v0")]
    assert specs[1].kwargs == {"env": "operant/CartPole-v1", "gravity": 1.6, "force": 2}
    wanted = []
    for spec in [*specs, specs[1]]:
        env = gym.make(spec.id)
        env.reset(seed=0)
        env.action_space.seed(0)
        wanted.append(f"{env.step(env.action_space.sample())[0].tolist()} {env.spec.max_episode_steps}")
    sent = pickle.dumps([*specs, specs[1].to_json()])
    child = subprocess.run([sys.executable, "-c", CHILD], input=sent, capture_output=True, check=True)
    assert child.stdout.decode().splitlines() == wanted


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_a_spec_outlives_its_id(own_ids):
    operant.register("Moon-v0", operant.classic.cartpole.CartPole, gravity=1.6)
    spec = gym.make("operant/Moon-v0").spec
    operant.register("Moon-v0", "Pendulum-v1")
    assert gym.make(spec).unwrapped.gravity == 1.6


def test_a_game_that_is_registered_with_a_limit_knows_how_it_ended(own_ids):
    operant.register("Short-v0", "PursuitEvasion-v0", max_episode_steps=3)
    for arguments, steps in ({}, 3), ({"max_episode_steps": 5}, 5):
        outcomes = []
        for env in gym.make("operant/Short-v0", **arguments), gym.make_vec("operant/Short-v0", **arguments):
            env.reset(seed=0)
            info = [env.step(np.zeros(env.action_space.shape, np.float32))[4] for _ in range(steps)][-1]
            outcomes.append((info["outcome"], info["is_success"]))
        assert outcomes[0] == outcomes[1] and outcomes[0][1]


@pytest.mark.parametrize("env_id", ["PursuitEvasion-v0", "MiniGrid-Empty-5x5-v0", "Pendulum-v1"])
def test_a_limit_can_be_assigned_where_there_is_none_and_replaced_in_its_spec(env_id):
    env = gym.make(f"operant/{env_id}", max_episode_steps=-1).unwrapped
    assert not hasattr(env, "max_episode_steps")
    env.max_episode_steps = 5
    assert length(env) == env.max_episode_steps == length(gym.make(env.spec)) == 5
    for limit, steps in (9, 9), (-1, None):
        other = gym.make(env.spec, max_episode_steps=limit)
        assert length(other) == length(gym.make(other.spec)) == length(gym.make_vec(other.spec)) == steps
