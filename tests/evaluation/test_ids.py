"""Whose environment a bare id stands for, where Gymnasium's registry has the same name."""

import functools
import warnings

import gymnasium as gym
import numpy as np
import pytest

import operant
from operant.adapters.internal import resolve

from support import assert_same

pytestmark = pytest.mark.usefixtures("own_ids")

TOY_TEXT = "FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "CliffWalkingSlippery-v1", "Taxi-v4", "Blackjack-v1"
OPTIONS = operant.RunOptions(episodes=12, max_episode_steps=30)


def second_action(observations):
    return np.ones(len(observations[0] if isinstance(observations, tuple) else observations), int)


def played(model, env):
    with warnings.catch_warnings(action="ignore"):
        result = operant.run(model, env, OPTIONS)
    return result, {
        name: column.tolist() for name, column in result.columns.items() if not name.endswith(("_ms", "_s"))
    }


def policy_for(name):
    envs = operant.make(name)
    return operant.Policy(envs.single_observation_space, envs.single_action_space, seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in TOY_TEXT if name in gym.registry])
def test_a_toy_text_id_keeps_gymnasiums_episodes_except_for_a_policy(name):
    result, episodes = played(second_action, name)
    assert episodes == played(second_action, functools.partial(gym.make, name))[1] and result.env == name
    (advisory,) = result.advisories
    assert f"operant/{name} is Operant's" in advisory and "faster" in advisory

    for model, env in (second_action, f"operant/{name}"), (policy_for(name), name):
        result, episodes = played(model, env)
        assert episodes == played(model, operant.make(name, 5))[1]
        assert (result.env, result.advisories) == (f"operant/{name}", ())


def test_the_advisory_is_also_a_warning():
    with pytest.warns(UserWarning, match="operant/FrozenLake-v1"):
        operant.run(second_action, "FrozenLake-v1", OPTIONS)


def test_a_module_before_the_id_asks_for_its_own():
    result, _ = played(policy_for("FrozenLake-v1"), "gymnasium.envs.toy_text:FrozenLake-v1")
    assert (result.env, result.advisories) == ("FrozenLake-v1", ())


@pytest.mark.filterwarnings("ignore:.*Overriding")
@pytest.mark.parametrize("name", ["FrozenLake-v1", "ConnectFour-v3", "MiniGrid-Unlock-v0"])
@pytest.mark.parametrize("registry", ["gymnasium", "operant"])
def test_an_id_that_a_user_registered_stays_theirs(name, registry):
    if registry == "operant":
        operant.register(name, "operant/FrozenLake-v1", desc=["SF", "GF"], is_slippery=False)
    else:
        arguments = {"desc": ["SF", "GF"], "is_slippery": False}
        gym.register(name, "gymnasium.envs.toy_text.frozen_lake:FrozenLakeEnv", max_episode_steps=100, kwargs=arguments)
    result, _ = played(second_action, name)
    assert (result.mean_reward, result.total_steps, result.advisories) == (1, 12, ())
    policy = operant.Policy(gym.spaces.Discrete(4), gym.spaces.Discrete(4), seed=0)
    assert played(policy, name)[0].env == ("operant/" if registry == "operant" else "") + name


@pytest.mark.filterwarnings("ignore:.*Overriding")
@pytest.mark.parametrize(
    ("name", "entry_point", "arguments"),
    [
        ("Blackjack-v1", "gymnasium.envs.toy_text.blackjack:BlackjackEnv", {}),
        ("CliffWalkingSlippery-v1", "gymnasium.envs.toy_text.cliffwalking:CliffWalkingEnv", {}),
        ("MiniGrid-Unlock-v0", "minigrid.envs:UnlockPickupEnv", {}),
        ("MiniGrid-MultiRoom-N6-v0", "minigrid.envs:MultiRoomEnv", {"minNumRooms": 4, "maxNumRooms": 4}),
    ],
)
def test_a_small_change_to_the_original_makes_it_the_users(name, entry_point, arguments):
    gym.register(name, entry_point, kwargs=arguments)
    assert resolve(name) is gym.registry[name]


def test_training_is_on_ours_unless_the_run_began_on_gymnasiums(tmp_path):
    settings = {"steps": 256, "num_envs": 4, "horizon": 16}
    by_id, by_class = (operant.train(env, **settings).policy for env in ("FrozenLake-v1", operant.toy_text.FrozenLake))
    assert_same(dict(by_id.parameters), dict(by_class.parameters))
    assert operant.train("gymnasium:FrozenLake-v1", output=tmp_path, callback=lambda _: True, **settings).steps == 64
    with pytest.warns(UserWarning, match="is a Python environment"):
        assert operant.train("FrozenLake-v1", resume=tmp_path).steps == 256
