import importlib.util

import gymnasium as gym
import numpy as np
import pytest

import operant

from support import ONE_OF_EACH, ROOT, assert_same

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


@pytest.mark.slow
def test_it_solves_cartpole_and_the_policy_does_as_well_in_gymnasium():
    policies, ours = trained("CartPole-v1", 1_000_000).policies, operant.AgentRows("CartPole-v1", 100)
    assert ppo.evaluate(ours) < 30 and ppo.evaluate(ours, policies) >= 475
    assert ppo.evaluate(operant.AgentRows(lambda: gym.make("CartPole-v1"), 50), policies) >= 475


@pytest.mark.slow
def test_it_learns_continuous_actions():
    run = trained("Pendulum-v1", 1_500_000)
    assert ppo.evaluate(run.envs) < -1100 and ppo.evaluate(run.envs, run.policies) > -300


@pytest.mark.slow
def test_it_learns_a_game_whose_agents_leave(probes):
    run = trained(probes.Party, 100_000, num_envs=64)
    most = np.array([6, 12, 18])
    assert (ppo.evaluate(run.envs) < 0.5 * most).all()
    assert (ppo.evaluate(run.envs, run.policies) > 0.9 * most).all()
    assert [learner.policy.agents for learner in run.learners] == [("zoe", "max", "ada")]


def test_padding_enters_neither_the_weights_nor_the_statistics(probes, monkeypatch):
    def collect_with_junk(*arguments, collect=operant.collect):
        rollouts = collect(*arguments)
        for rollout in rollouts.values():
            padding.append(np.count_nonzero(~rollout.active))
            for array in rollout.observations, rollout.rewards, rollout.values, rollout.next_values, rollout.log_probs:
                array[~rollout.active] = 1e3
        return rollouts

    padding, clean = [], trained(probes.Party, 1000, num_envs=8).policies["max"]
    monkeypatch.setattr(operant, "collect", collect_with_junk)
    soiled = trained(probes.Party, 1000, num_envs=8).policies["max"]
    assert sum(padding) > 100 and (abs(clean.statistics["input_mean"] - 0.5) < 0.2).all()
    assert_same([clean.parameters, clean.statistics], [soiled.parameters, soiled.statistics])


def test_advantages_stop_at_an_episodes_end_and_bootstrap_from_the_true_successor():
    envs, settings = operant.make("CartPole-v1", 32, seed=0, max_episode_steps=14), ppo.Settings()
    envs.reset()
    rollout = operant.collect(envs, operant.Policy(envs.single_observation_space, envs.single_action_space), 40)
    assert rollout.terminated.any() and (rollout.truncated & ~rollout.terminated).any()
    surprises = rollout.rewards + settings.gamma * rollout.next_values - rollout.values
    advantages, ended = ppo.advantages_of(rollout, settings), rollout.terminated | rollout.truncated
    for t, world in np.ndindex(40, 32):
        length = np.append(ended[t:-1, world], True).argmax() + 1
        weights = (settings.gamma * settings.gae_lambda) ** np.arange(length)
        assert advantages[t, world] == pytest.approx(weights @ surprises[t : t + length, world], abs=1e-4)


class Long(gym.Env):
    """It pays 1 a step, and tells nobody of its length."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.zeros(1, np.float32), 1.0, self.steps == 10_050, False, {}


@pytest.mark.slow
def test_a_long_episode_is_scored_whole_and_an_endless_one_says_that_it_is_not(monkeypatch, capsys):
    envs, policies = operant.AgentRows(Long, 1), {"agent_0": operant.Policy(Long.observation_space, Long.action_space)}
    assert ppo.evaluate(envs, policies) == 10_050 and not capsys.readouterr().out
    monkeypatch.setattr(ppo, "EVALUATION_BUDGET", 10_000)
    assert ppo.evaluate(envs) == 50 and "100% of the episodes had not ended after 50 steps" in capsys.readouterr().out


def run_command(monkeypatch, folder, *arguments):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr("sys.argv", ["ppo", *arguments, "--steps=500", "--num-envs=8", f"--output={folder}"])
    ppo.main()


@pytest.mark.slow
@pytest.mark.parametrize("env", [*ONE_OF_EACH, "examples/treasure.pyx", "examples/sumo.pyx:Sumo"])
def test_the_command_takes_any_id_or_file(env, tmp_path, monkeypatch, capsys):
    run_command(monkeypatch, tmp_path, env)
    printed = capsys.readouterr()
    assert "at random" in printed.out and "nan" not in printed.out and "100%" in printed.err
    assert {path.suffix for path in tmp_path.iterdir()} == {".png", ".pt", ".safetensors"}


def test_unlike_agents_get_a_file_each(tmp_path, monkeypatch):
    run_command(monkeypatch, tmp_path, "tests/kernels/probes.pyx:Duel")
    weights = torch.load(tmp_path / "ppo-probes-pyx-Duel.pt")
    for agent in "chooser", "pusher":
        policy = operant.Policy.load(tmp_path / f"ppo-probes-pyx-Duel-{agent}.safetensors")
        assert_same(policy.parameters["action.weight"], weights[agent]["action.weight"].numpy())


def test_weights_that_are_not_finite_are_a_failure_and_are_not_saved(tmp_path, monkeypatch):
    with pytest.raises(SystemExit, match="Training failed.*nothing was saved.*finite"):
        run_command(monkeypatch, tmp_path, "Pendulum-v1", "--learning-rate=1e30", "--epochs=4")
    assert not list(tmp_path.iterdir())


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
