import copy

import numpy as np
import pytest

import operant

from support import MODES, assert_same

GUESTS = ["zoe", "max", "ada"]


def by_agent(rows):
    return dict(zip(GUESTS, rows, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("n", "threads"), [(1, 1), (65, 1), (700, 2)])
def test_agents_that_leave_early_follow_a_plain_model(probes, mode, n, threads):
    envs = operant.make_multi(probes.Party, n, seed=0, autoreset_mode=mode, threads=threads)
    assert envs.agents == list(envs.reset()[0]) == list(envs.single_action_space) == GUESTS
    gone, ticks, returns = np.zeros((3, n), bool), np.zeros(n, int), np.zeros((3, n))
    waiting, finished = np.zeros(n, bool), []
    for step, actions in enumerate(np.random.default_rng(0).random((40, 3, n)) < 0.3):
        if step == 20:
            envs = copy.deepcopy(envs)
        _, rewards, terminated, truncated, _ = envs.step(by_agent(actions))
        paid = np.float32([[1], [2], [3]]) * (~gone & ~waiting)
        gone, ticks, returns = gone | actions & ~waiting, ticks + ~waiting, returns + paid
        assert_same((rewards, terminated, truncated), (by_agent(paid), by_agent(gone), by_agent([ticks == 6] * 3)))
        done = gone.all(axis=0) | (ticks == 6)
        assert_same(np.asarray(operant.ResetMask.from_done_flags(terminated, truncated)), done)
        if mode == "Disabled":
            envs.reset_envs(done)
        finished += list(returns.T[done])
        gone[:, done], ticks[done], returns[:, done], waiting = False, 0, 0, done & (mode == "NextStep")
    stats = envs.episode_stats()
    assert (stats.count, stats.mean_return) == (len(finished), pytest.approx(by_agent(np.mean(finished, axis=0))))


def test_unlike_agents(probes):
    envs = operant.make_multi(probes.Duel, 3, max_episode_steps=1)
    envs.reset()
    actions = envs.action_space.sample()
    observations, rewards, _, _, info = envs.step(actions)
    assert observations in envs.observation_space
    assert_same(info["final_obs"], {"chooser": actions["pusher"], "pusher": np.float32(actions["chooser"][:, None])})
    assert_same(rewards, {"chooser": actions["pusher"][:, 0], "pusher": -actions["pusher"][:, 0]})
    with pytest.raises(operant.ArgumentError, match=r"actions\['chooser'\]\[1\] is 4"):
        envs.step(actions | {"chooser": [5, 4, 5]})
    with pytest.raises(operant.ArgumentError, match=r"keys \['chooser', 'pusher'\], but has \['pusher'\]"):
        envs.step({"pusher": actions["pusher"]})
    with pytest.raises(operant.ConfigError, match="make_multi"):
        operant.make(probes.Duel)


def test_the_engine_takes_a_row_of_agents_for_each_world(probes):
    engine = operant.BatchedEngine.from_env(probes.Party, 2)
    assert engine.obs_output_len == 9
    assert engine.step_all([[1, 1, 1], [0, 1, 0]]).terminated.tolist() == [True, False]
    assert engine.step_all(np.zeros((2, 3))).rewards.tolist() == [[0, 0, 0], [1, 0, 3]]


def test_a_single_agent_is_agent_0():
    envs, plain = operant.make_multi("CartPole-v1", 2, seed=0), operant.make("CartPole-v1", 2, seed=0)
    assert_same(envs.reset()[0], {"agent_0": plain.reset()[0]})
    assert_same(envs.step({"agent_0": [0, 1]})[:4], [{"agent_0": part} for part in plain.step([0, 1])[:4]])
    assert list(envs.episode_stats().mean_return) == ["agent_0"]
