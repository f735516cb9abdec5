import importlib.util

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import MultiDiscrete

import operant

from support import ROOT, assert_same

torch = pytest.importorskip("torch")
pytest.importorskip("tqdm")
torch.set_num_threads(1)

spec = importlib.util.spec_from_file_location("ppo", ROOT / "examples/ppo.py")
spec.loader.exec_module(ppo := importlib.util.module_from_spec(spec))


def trained(env, steps, **settings):
    settings = ppo.Settings(steps=steps, **settings)
    learner = ppo.PPO(operant.AgentRows(env, settings.num_envs), settings)
    assert max(learner.train()) >= steps
    return learner


def test_it_solves_cartpole_and_the_policy_does_as_well_in_gymnasium():
    agent, ours = trained("CartPole-v1", 1_000_000).agent, operant.AgentRows("CartPole-v1", 100)
    assert ppo.evaluate(ours) < 30 and ppo.evaluate(ours, agent.act) >= 475
    assert ppo.evaluate(operant.AgentRows(lambda: gym.make("CartPole-v1"), 50), agent.act) >= 475


def test_it_learns_continuous_actions():
    learner = trained("Pendulum-v1", 1_500_000)
    assert ppo.evaluate(learner.envs) < -1100 and ppo.evaluate(learner.envs, learner.agent.act) > -300


def test_it_learns_a_game_whose_agents_leave(probes):
    learner = trained(probes.Party, 100_000, num_envs=64)
    most = np.array([6, 12, 18])
    assert (ppo.evaluate(learner.envs) < 0.5 * most).all()
    assert (ppo.evaluate(learner.envs, learner.agent.act) > 0.9 * most).all()


def test_padding_teaches_nothing(probes):
    weights = []
    for junk in 0, 1e3:
        learner = ppo.PPO(operant.AgentRows(probes.Party, 8), ppo.Settings())
        rollout = learner.collect()
        assert not rollout["acting"].all()
        for name in "features", "advantages", "returns":
            rollout[name][~rollout["acting"]] = junk
        learner.update(rollout)
        weights.append([weight.detach().numpy() for weight in learner.agent.parameters()])
    assert_same(*weights)


def test_the_rollout_is_written_in_place_and_bootstraps_from_the_true_last_observation():
    envs, settings = operant.AgentRows("CartPole-v1", 32, max_episode_steps=14), ppo.Settings(horizon=40)
    learner, steps, step = ppo.PPO(envs, settings), [], envs.step
    value = learner.agent.value
    learner.agent.network[-1].weight.data.normal_()  # so that states differ in value
    envs.step = lambda actions, out: steps.append(step(actions, out)) or steps[-1]
    rollout = learner.collect()
    assert [result[0].ctypes.data for result in steps] == [row.data_ptr() for row in learner.observations[1:]]
    assert any(result[2].any() for result in steps) and any((result[3] & ~result[2]).any() for result in steps)
    advantage = 0
    for t, (_, rewards, terminated, truncated, info) in reversed(list(enumerate(steps))):
        surprise = rewards + settings.gamma * value(info["final_obs"]) * ~terminated - value(learner.observations[t])
        advantage = surprise + settings.gamma * settings.gae_lambda * advantage * ~(terminated | truncated)
        np.testing.assert_allclose(rollout["advantages"].reshape(40, 32)[t], advantage, atol=1e-3)


def test_several_choices_are_drawn_as_often_as_their_probabilities_say():
    torch.manual_seed(0)
    head, odds = ppo.Categorical(MultiDiscrete([2, 3])), torch.tensor([0.2, 0.8, 0.1, 0.3, 0.6])
    logits = odds.log()[:, None].expand(5, 100_000) + 7
    actions = head.sample(logits)
    pairs, first, counts = np.unique(head.command(actions), axis=0, return_index=True, return_counts=True)
    wanted = np.outer(odds[:2], odds[2:]).ravel()
    assert pairs.tolist() == [[a, b] for a in range(2) for b in range(3)]
    np.testing.assert_allclose(counts / 100_000, wanted, atol=0.01)
    np.testing.assert_allclose(head.judge(logits, actions)[0].exp()[first], wanted, rtol=1e-5)


@pytest.mark.parametrize("env", [*operant.list_envs(), "examples/treasure.pyx", "examples/sumo.pyx:Sumo"])
def test_the_command_takes_any_id_or_file(env, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr("sys.argv", ["ppo", env, "--steps=500", "--num-envs=8", f"--output={tmp_path}"])
    ppo.main()
    printed = capsys.readouterr()
    assert "at random" in printed.out and "nan" not in printed.out and "100%" in printed.err
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".png", ".pt"]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("CartPol-v1", "Did you mean 'CartPole-v1'"),
        ("missing.pyx", "missing.pyx"),
        ("--horizon=0", "--horizon must be at least 1"),
        ("--gamma=1", "--gamma must be at least 0 and below 1, but is 1.0"),
    ],
)
def test_a_bad_command_is_explained(argument, message, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["ppo", argument])
    with pytest.raises(SystemExit):
        ppo.main()
    assert message in capsys.readouterr().err
