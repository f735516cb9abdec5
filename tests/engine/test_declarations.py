"""A kernel's own truncations, metadata, exposed attributes and text."""

import copy
import pickle

import numpy as np
import pytest

import operant
from operant.adapters import GymEnv
from operant.wrappers import ActionRepeat

from support import MODES


def flags(result):
    return result[2].tolist(), result[3].tolist()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("repeats", [1, 3])
def test_a_kernel_truncates(games, mode, repeats):
    envs = operant.make(ActionRepeat(games.Fuse, repeats) if repeats > 1 else games.Fuse, 2, autoreset_mode=mode)
    envs.reset()
    result = envs.step([0, 1])
    assert flags(result) == ([False, False], [False, True]) and result[1].tolist() == [repeats, 1]
    assert tuple(envs.episode_stats()) == (1, 1, 1)
    if mode == "Disabled":
        envs.reset_envs([1])
    result = envs.step([0, 0])
    assert flags(result) == ([False, False], [False, False])
    assert result[0].tolist() == [2 * repeats, 0 if mode == "NextStep" else repeats]


def test_a_truncated_world_keeps_its_flag_also_in_a_copy(games):
    envs = operant.make(games.Fuse, 2)
    envs.reset()
    envs.step_no_reset([1, 0])
    for each in copy.deepcopy(envs), envs:
        result = each.step_no_reset([0, 0])
        assert flags(result) == ([False, False], [True, False]) and result[0].tolist() == [1, 2]


def test_a_world_that_fails_is_not_truncated(games):
    envs = operant.make(games.Fuse, 2)
    envs.reset()
    with pytest.raises(operant.StepError, match="burnt out"):
        envs.step([2, 0])
    assert envs.episode_stats()[0] == 0 and envs.step([0, 0])[0].tolist() == [1, 2]


def test_a_run_reports_a_kernels_truncation_also_when_it_runs_ahead():
    games = operant.make_multi("TicTacToe-v3")
    policy = operant.Policy(games.single_observation_space["player_1"], games.single_action_space["player_1"])
    first_cell = dict.fromkeys(games.agents, lambda seen: np.zeros(len(seen["action_mask"]), int))
    options = operant.RunOptions(episodes=5)
    assert operant.run(first_cell, "TicTacToe-v3", options).columns["truncated"].all()
    assert not operant.run(policy, "TicTacToe-v3", options).columns["truncated"].any()


@pytest.mark.parametrize("maker", [operant.make, operant.make_multi, operant.parallel_env, operant.aec_env, GymEnv])
def test_metadata_and_attributes_reach_every_interface(games, maker):
    env = maker(games.Fuse, metadata={"colours": ["red"]})
    for each in env, pickle.loads(pickle.dumps(env)), copy.deepcopy(env):
        assert each.metadata["colours"] == ["red"] and each.label == "short"
        with pytest.raises(AttributeError, match="label describes the environment, and cannot be set"):
            each.label = "long"
    assert not hasattr(maker(games.Fuse, exposed=()), "label")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"exposed": ["lable"]}, "exposes 'lable', but has no such attribute"),
        ({"exposed": ["render"]}, "environments use that name"),
        ({"exposed": ["_label"]}, "names of public attributes"),
        ({"metadata": {"render_fps": 3}}, "metadata holds 'render_fps'"),
        ({"metadata": "red"}, "metadata must be a dict"),
        ({"text": "ab"}, "text must be a list or a tuple of strings"),
        ({"text": ["a", "b"]}, r"needs Discrete\(2\), not Discrete\(1001\)"),
    ],
)
def test_a_bad_declaration_is_refused(games, arguments, message):
    with pytest.raises(operant.BatchError, match=message):
        GymEnv(games.Fuse, **arguments)


def test_a_leaf_as_text(games):
    env = GymEnv(games.Fuse, text=[f"step {k}" for k in range(1001)])
    assert [env.reset()[0], env.step(0)[0]] == ["step 0", "step 1"] and "step 1000" in env.observation_space
