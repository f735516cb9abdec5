"""What the presets and the defaults learn. benchmarks/learning.py has more tasks and seeds."""

import ast
import fnmatch
import re

import gymnasium as gym
import numpy as np
import pytest

import operant
from operant import orbital
from operant.learning import Settings
from operant.learning._settings import _presets, choose_settings


@pytest.mark.slow
@pytest.mark.parametrize(("name", "goal"), [("CartPole-v1", 475), ("Pendulum-v1", -165), ("Acrobot-v1", -90)])
def test_a_policy_scores_as_well_in_gymnasium(name, goal):
    policy = operant.train(name, threads=1).policy
    ours = operant.run(policy, name, operant.RunOptions(episodes=1000))
    theirs = operant.run(policy, lambda: gym.make(name), operant.RunOptions(episodes=64))
    returns = np.array([episode.reward for episode in ours.episodes])
    assert ours.mean_reward >= goal
    assert theirs.mean_reward >= ours.mean_reward - 3 * returns.std() / np.sqrt(64)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "goal"), [("MountainCar-v0", -110), ("Taxi-v4", 7.5)])
def test_a_preset_solves_its_task(name, goal):
    policy = operant.train(name, threads=1).policy
    assert operant.run(policy, name, operant.RunOptions(episodes=1000)).mean_reward >= goal


@pytest.mark.slow
def test_the_preset_covers_the_landmarks():
    name = "MPE-SimpleSpread-v4"
    result = operant.run(operant.train(name, threads=1).policy, name, operant.RunOptions(episodes=1000))
    assert result.columns["reward"].mean() >= -14.5


@pytest.mark.slow
def test_the_preset_loses_no_line_of_tic_tac_toe():
    """Every reply is tried, from both sides, and a perfect player's are among them."""
    name = "TicTacToe-v3"
    policy = operant.train(name, threads=1).policy
    for agent in policy.agents:
        games, drawn = operant.make_multi(name, 1), 0
        seen = games.reset()[0]
        for ply in range(9):
            mover = policy.agents[ply % 2]
            allowed = seen[mover]["action_mask"] != 0
            worlds, moves = allowed.nonzero()
            if mover == agent:
                (worlds,) = allowed.any(axis=1).nonzero()
                moves = policy(seen[agent], agent=agent)[worlds]
            branches = operant.make_multi(name, len(worlds))
            branches.reset()
            branches.copy_worlds(games, src=worlds)
            games, (seen, rewards, ended, *_) = branches, branches.step_no_reset(moves)
            seen[policy.agents[(ply + 1) % 2]]["action_mask"][ended[agent]] = 0
            assert rewards[agent].min() >= 0, (agent, ply)
            drawn += np.count_nonzero(ended[agent] & (rewards[agent] == 0))
            if ended[agent].all():
                break
        assert drawn > 0


@pytest.mark.slow
def test_a_trained_guard_wins_more_often_than_the_scripted_one():
    name, options = "LadyBanditGuard-v1", operant.RunOptions(episodes=1000)
    scripted = orbital.scripted_guard("lady_bandit_guard")
    trained = operant.train(name, threads=1).policy
    assert operant.run(trained, name, options).success_rate > operant.run(scripted, name, options).success_rate > 0.85


@pytest.mark.slow
def test_the_defaults_learn_a_python_environment():
    policy = operant.train(lambda: gym.make("CartPole-v1"), steps=60_000, threads=1).policy
    assert operant.run(policy, "CartPole-v1", operant.RunOptions(episodes=200)).mean_reward > 400


def test_each_preset_is_valid_and_for_a_registered_task():
    for pattern, preset in _presets().items():
        name, *_ = fnmatch.filter(operant.list_envs(), pattern)
        assert Settings(**preset) != Settings()
        assert "*" in pattern or preset.items() <= as_lists(choose_settings({}, name, emulated=False)).items()
        assert choose_settings({"steps": 7}, name, emulated=False).steps == 7


def as_lists(settings):
    return {name: list(value) if isinstance(value, tuple) else value for name, value in settings.items()}


def test_a_later_preset_overrides_an_earlier_one_that_matches(monkeypatch):
    tables = {"lab/*": {"clip": 0.5, "epochs": 3}, "lab/A-v0": {"epochs": 4}, "lab/B*": {"epochs": 5}}
    monkeypatch.setattr("operant.learning._settings._presets", lambda: tables)
    assert choose_settings({}, "lab/A-v0", emulated=False) == Settings(clip=0.5, epochs=4)
    assert choose_settings({}, "other/A-v0", emulated=False) == Settings()


@pytest.mark.parametrize(("inputs", "steps"), [(4, 4_000_000), (80, 4_000_000), (512, 1_000_000), (10**5, 500_000)])
def test_large_observations_get_fewer_steps(inputs, steps):
    assert choose_settings({}, None, emulated=False, inputs=inputs).steps == steps


def test_the_docstring_gives_the_defaults():
    listed = re.findall(r"^ *(\w+) : .*, default (.+)$", Settings.__doc__, re.M)
    assert {name: ast.literal_eval(default) for name, default in listed} == dict(Settings())

    rows = re.findall(r"^ *\| ``(\w+)`` \| (.+) \| (.+) \|$", Settings.__doc__, re.M)
    python = choose_settings({}, None, emulated=True)
    assert {name: (native, emulated) for name, native, emulated in rows} == {
        name: (f"{default:,}", f"{python[name]:,}") for name, default in Settings().items() if python[name] != default
    }
