import pickle
from unittest import mock

import numpy as np
import pygame
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, render_test
from pettingzoo.utils import parallel_to_aec

import operant

from support import assert_same


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["Party", "Duel", "CartPole-v1", "Pendulum-v1"])
def test_pettingzoos_own_checks(probes, name):
    def make():
        return operant.parallel_env(getattr(probes, name, name))

    parallel_api_test(make(), num_cycles=300)
    parallel_seed_test(make)
    api_test(parallel_to_aec(make()), num_cycles=50)


def test_an_agent_is_reported_once_more_and_then_removed(probes):
    env = operant.parallel_env(probes.Party)
    observations, infos = env.reset(seed=0)
    assert [infos[agent]["action_mask"][1] for agent in env.agents] == (observations["zoe"] > 0.5).tolist()
    assert env.state() in env.state_space
    assert_same(env.state(), observations["zoe"])
    _, rewards, terminated, _, _ = env.step({"zoe": 0, "max": 1, "ada": 0})
    assert (rewards, terminated) == ({"zoe": 1, "max": 2, "ada": 3}, {"zoe": False, "max": True, "ada": False})
    with pytest.raises(operant.ArgumentError, match=r"keys \['zoe', 'ada'\], but has \['zoe'\]"):
        env.step({"zoe": 0})
    with pytest.raises(operant.ArgumentError, match="'ada'.* is 7"):
        env.step({"zoe": 0, "ada": 7})
    with pytest.raises(operant.ArgumentError, match="'nobody'"):
        env.step({"zoe": 0, "ada": 0, "nobody": 0})
    assert all(list(part) == ["zoe", "ada"] for part in env.step({"zoe": 1, "ada": np.int64(1)}))
    assert env.agents == []
    with pytest.raises(RuntimeError, match="episode has ended"):
        env.step({})


def test_step_before_reset_and_rendering():
    env = operant.parallel_env("CartPole-v1", render_mode="rgb_array")
    with pytest.raises(RuntimeError, match="call reset"):
        env.step({"agent_0": 0})
    env.reset()
    assert env.render().shape == (400, 600, 3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["HexPursuit-v0", "TicTacToe-v3", "PursuitEvasion-v0"])
def test_pettingzoos_render_test(name, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr("pygame.time.Clock", mock.Mock)  # which would wait for each frame
    render_test(lambda **arguments: operant.aec_env(name, **arguments))


@pytest.mark.slow
def test_the_window_shows_each_step_and_opens_again_after_close(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    shown, drawn = (operant.parallel_env("CartPole-v1", render_mode=mode) for mode in ("human", "rgb_array"))
    for _ in range(2):
        for env in shown, drawn:
            env.reset(seed=0)
            env.x = 1
            env.step({"agent_0": 1})
        assert_same(pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1), drawn.render())
        shown = pickle.loads(pickle.dumps(shown))
        assert shown.render() is None
        shown.close()
        assert not pygame.display.get_init()
