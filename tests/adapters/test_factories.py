import signal
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

import gymnasium as gym
import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test
from python_envs import Late, Musical, Recycler, cartpole

import operant

from support import assert_same, python


@pytest.mark.slow
def test_importing_operant_imports_no_learner():
    python("import sys, operant; assert not {'torch', 'pufferlib', 'stable_baselines3'} & set(sys.modules)")


@pytest.mark.parametrize(
    ("function", "module", "remedy"),
    [("puffer_env", "pufferlib", "install-pufferlib.sh"), ("sb3_env", "stable_baselines3", "pip install")],
)
def test_a_missing_library_says_what_to_install(monkeypatch, function, module, remedy):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=f"{function} needs {module}.*{remedy}"):
        getattr(operant, function)("CartPole-v1")


def test_a_pufferlib_without_pufferenv_is_explained(monkeypatch):
    later = module_from_spec(ModuleSpec("pufferlib", None))
    later.__version__ = 4.0
    monkeypatch.setitem(sys.modules, "pufferlib", later)
    with pytest.raises(ImportError, match="needs PufferLib 3.0.*version 4.0, has no PufferEnv.*install-pufferlib.sh"):
        operant.puffer_env("CartPole-v1")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("env_fn", [cartpole, Recycler, Musical, Late])
def test_an_emulated_parallel_env_passes_pettingzoos_checks(env_fn):
    parallel_api_test(operant.parallel_env(env_fn), num_cycles=50)
    if env_fn is not Late:  # that check seeds only the action spaces of those who start
        parallel_seed_test(lambda: operant.parallel_env(operant.emulate(env_fn)))


def test_an_emulated_parallel_env_plays_the_same_game():
    ours, theirs = operant.parallel_env(Musical, workers=1), Musical()
    assert_same(ours.reset(), theirs.reset())
    while theirs.agents:
        actions = dict.fromkeys(theirs.agents, 1)
        observations, *rest = ours.step(actions)
        wanted, *wanted_rest = theirs.step(actions)
        assert_same(observations, wanted)
        assert rest == wanted_rest and ours.agents == theirs.agents
    with pytest.raises(operant.ResetNeededError):
        ours.step({})
    ours.close()

    ours, theirs = operant.parallel_env(cartpole), cartpole()
    assert_same(ours.reset(seed=4)[0]["agent_0"], theirs.reset(seed=4)[0])
    assert_same([part["agent_0"] for part in ours.step({"agent_0": np.int64(1)})], theirs.step(1))


@pytest.mark.parametrize("maker", [operant.parallel_env, operant.aec_env])
def test_a_python_environments_attributes_are_forwarded(maker):
    env = maker(lambda: gym.make("CartPole-v1"))
    env.reset(seed=0)
    env.unwrapped.gravity, env.note, env.np_random = 50, "ours", np.random.default_rng(3)
    assert env.gravity == 50 and env.envs.get_attr("gravity") == (50,) and not hasattr(env, "graviti")
    assert env.envs.get_attr("np_random")[0].random() == np.random.default_rng(3).random() and "note" in vars(env)
    env.close()
    assert not hasattr(env, "gravity")


class Interrupted(gym.Wrapper):
    def step(self, action):
        signal.raise_signal(signal.SIGINT)
        return super().step(action)[0], 2.0, True, False, {}


def test_adapters_take_in_a_step_that_ctrl_c_let_finish():
    def make():
        return Interrupted(gym.make("CartPole-v1"))

    rows, game = operant.AgentRows(make), operant.aec_env(make)
    rows.reset()
    game.reset()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            rows.step([0])
        with pytest.raises(KeyboardInterrupt):
            game.step(0)
    finally:
        signal.signal(signal.SIGINT, before)
    assert caught.value.result[1].dtype == np.float32 and game.last()[1:3] == (2, True)


def test_an_emulated_batch_is_seeded_by_an_assigned_generator():
    envs, starts = operant.emulate(lambda: gym.make("CartPole-v1"), 2), []
    assert envs.reset()[0].tolist() == envs.reset(seed=envs.np_random_seed)[0].tolist()
    for seed in 1, 1, 2:
        envs.np_random = np.random.default_rng(seed)
        starts.append(envs.reset()[0].tolist())
    assert starts[0] == starts[1] != starts[2]


@pytest.mark.parametrize("maker", [operant.parallel_env, operant.aec_env])
@pytest.mark.parametrize("source", ["CartPole-v1", lambda: gym.make("CartPole-v1")])
def test_a_render_mode_that_is_assigned_takes_effect(maker, source):
    env = maker(source)
    env.reset()
    env.render_mode = "rgb_array"
    assert env.render().shape == (400, 600, 3)


@pytest.mark.parametrize("maker", [operant.adapters.GymEnv, operant.make])
def test_a_render_mode_that_could_not_is_refused(maker):
    env = maker("CartPole-v1")
    with pytest.raises(operant.ConfigError, match="For a window, use gym.make"):
        env.render_mode = "human"
    assert env.render_mode is None
