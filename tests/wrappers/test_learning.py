"""Wrappers under ``run``, ``train``, ``check`` and the command."""

import numpy as np
import pytest

import operant
from operant.classic.cartpole import CartPole
from operant.cli import main
from operant.evaluation.spec import Tags
from operant.wrappers import ActionRepeat, FrameStack, Normalize, Randomize, get_statistics

from support import assert_same, play, random_actions

OPTIONS = operant.RunOptions(seeds=range(300))
COLUMNS = "reward", "steps", "terminated", "truncated"


def scores(*arguments, **keywords):
    result = operant.run(*arguments, **keywords)
    return [result.columns[name] for name in COLUMNS]


def policy_for(envs):
    return operant.Policy(envs.single_observation_space, envs.single_action_space, seed=1)


def test_both_loops_of_a_run_agree_for_any_batch_size(games):
    for env in (
        ActionRepeat(games.Corridor, 2),
        FrameStack(ActionRepeat(Randomize("CartPole-v1", gravity=(1, 90)), 2), 2),
    ):
        policy = policy_for(operant.make(env))
        expected = scores(policy, env, OPTIONS)
        assert_same(scores(lambda seen, policy=policy: policy(seen), env, OPTIONS, num_envs=7), expected)


def test_a_run_tells_an_early_termination_from_the_time_limit():
    class Falls(CartPole):
        def after_step(self, live):
            self.view("terminated")[:] = self.ticks() == 499

    policy = policy_for(operant.make("CartPole-v1"))
    for model in policy, operant.RandomModel():
        found = scores(model, ActionRepeat(Falls, 7), operant.RunOptions(episodes=2))
        assert [column.tolist() for column in found] == [[499] * 2, [72] * 2, [True] * 2, [False] * 2]


def test_a_run_freezes_the_statistics_and_scores_raw_rewards():
    envs = operant.make(Normalize("CartPole-v1"), 64, seed=0)
    envs.reset()
    play(envs, random_actions(envs.single_action_space, 30, 64))
    statistics, policy = get_statistics(envs), policy_for(envs)
    expected = scores(policy, envs, OPTIONS)
    assert_same(get_statistics(envs), statistics)
    assert expected[0].tolist() == expected[1].tolist()
    assert_same(scores(lambda seen: policy(seen), Normalize("CartPole-v1", statistics=statistics), OPTIONS), expected)
    with pytest.warns(UserWarning, match="has no statistics, so the model sees raw observations"):
        raw = scores(policy, Normalize("CartPole-v1"), OPTIONS)
    assert_same(raw, scores(policy, "CartPole-v1", OPTIONS))
    assert raw[0].tolist() != expected[0].tolist()

    envs.reset()
    assert envs.step([0] * 64)[1][0] != 1
    assert get_statistics(envs)["return/count"] > statistics["return/count"]


def test_a_kernels_observation_tags_do_not_reach_through_a_stack():
    class Tagged(CartPole):
        tags = Tags(observation={"tilt": (slice(2, 3),)})

    class Reader(operant.RunHooks):
        def on_step(self, event):
            event.read("tilt")

    options = operant.RunOptions(episodes=1, hooks=Reader())
    operant.run(operant.RandomModel(), ActionRepeat(Tagged, 2), options)
    with pytest.raises((KeyError, ValueError), match="tilt"):
        operant.run(operant.RandomModel(), FrameStack(Tagged, 4), options)


@pytest.mark.slow
def test_a_stack_lets_an_agent_balance_without_seeing_velocities():
    params = {"obs_spec": operant.ObsSpec(["x", "theta"])}

    def mean_return(env):
        policy = operant.train(env, steps=400_000, seed=0, params=params).policy
        return scores(policy, env, OPTIONS, params=params)[0].mean()

    assert mean_return(FrameStack(ActionRepeat(Randomize("CartPole-v1", gravity=(8, 12)), 2), 2)) > 200
    assert mean_return(ActionRepeat("CartPole-v1", 2)) < 100


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_training_on_a_batch_that_normalizes_resumes_exactly(tmp_path):
    def batch():
        return operant.make(Normalize(FrameStack(Randomize("CartPole-v1", gravity=(5, 15)), 2)), 600)

    whole_batch, resumed_batch = batch(), batch()
    whole = operant.train(whole_batch, steps=100_000, seed=0, threads=1)
    operant.train(batch(), steps=100_000, seed=0, output=tmp_path / "run", callback=lambda *_: True)
    resumed = operant.train(resumed_batch, resume=tmp_path / "run", threads=2)
    assert_same(dict(resumed.policy.parameters), dict(whole.policy.parameters))
    assert_same(get_statistics(resumed_batch), get_statistics(whole_batch))
    assert get_statistics(whole_batch)["observation/count"] > 90_000


def test_train_freezes_a_description_and_says_so():
    with pytest.warns(UserWarning, match="has no statistics, and changes nothing"):
        wrapped = operant.train(Normalize("CartPole-v1"), steps=20_000, seed=0)
    bare = operant.train("CartPole-v1", steps=20_000, seed=0, preset=False)
    assert_same(dict(wrapped.policy.parameters), dict(bare.policy.parameters))


@pytest.mark.slow
def test_the_command_trains_and_shows_a_wrapper_from_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "task.py").write_text(
        "from operant.wrappers import *\nenv = FrameStack(ActionRepeat('CartPole-v1', 2), 2)\n"
    )
    assert main(["train", "task.py:env", "--steps", "20000", "-o", "run"]) == 0
    assert operant.Policy.load("run/policy.safetensors").observation_space.shape == (2, 4)
    assert np.any([name.suffix == ".gif" for name in (tmp_path / "run").iterdir()])
