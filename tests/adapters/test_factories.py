import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test
from python_envs import Late, Musical, Recycler, cartpole

import operant

from support import assert_same, python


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
