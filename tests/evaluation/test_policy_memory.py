"""A `Policy` with memory as the model: each episode and agent has a state of its own, which starts at zero."""

import gymnasium as gym
import numpy as np
import pytest
from evaluation.test_policies import Ends, both_ways
from evaluation.toys import run
from gymnasium.spaces import Box
from PIL import Image, ImageSequence
from policies import scrambled

import operant
from operant import ConfigError, Policy
from operant.cli import main
from operant.cli._animation import one_world, save_episode
from operant.cli._gif import write_gif
from operant.evaluation.spec import Concat, ModelSpec

SEEDS = [*range(9), 3, 3, 40]  # with neighbours and repeats, which must inherit nothing either
SHORT = {"max_episode_steps": 12}


def policy_for(env, kind=Policy):
    envs = operant.make_multi(env, 1)
    spaces = envs.single_observation_space[envs.agents[0]], envs.single_action_space[envs.agents[0]]
    arguments = {"hidden": (9, 5), "agents": envs.agents if len(envs.agents) > 1 else (), "memory": True}
    policy, weights = kind(*spaces, **arguments), scrambled(*spaces, **arguments).parameters
    policy.parameters.update(weights)
    policy.parameters["memory.weight"] *= 4
    policy.parameters["action.bias"] = 0
    return policy


def by_hand(policy, env, seed, remembers=True):
    total, state, (observation, _) = 0.0, None, env.reset(seed=seed)
    while True:
        action, state = policy(observation, state=state if remembers else None)
        observation, reward, terminated, truncated, _ = env.step(action)
        total += float(reward)
        if terminated or truncated:
            return total


@pytest.fixture(scope="module")
def pendulum():
    """A policy, and the returns of its episodes in a plain loop."""
    policy, env = policy_for("Pendulum-v1"), gym.make("operant/Pendulum-v1", **SHORT)
    returns = [by_hand(policy, env, seed) for seed in SEEDS]
    assert abs(by_hand(policy, env, SEEDS[0], remembers=False) - returns[0]) > 1e-3
    return policy, pytest.approx(returns, rel=1e-6)


@pytest.mark.parametrize("num_envs", [1, 5, 12])
def test_compiled_and_stepwise_runs_equal_a_plain_loop(pendulum, num_envs):
    policy, returns = pendulum
    result = both_ways(policy, "Pendulum-v1", seeds=SEEDS, num_envs=num_envs, params=SHORT)
    assert result.columns["reward"].tolist() == returns and "memory=True" in result.model
    capped = both_ways(policy, "Pendulum-v1", seeds=SEEDS, num_envs=num_envs, max_episode_steps=12)
    assert capped.columns["reward"].tolist() == returns


def test_a_batch_of_the_callers_keeps_nothing_from_earlier_play(pendulum):
    (policy, returns), envs = pendulum, operant.make("Pendulum-v1", 5, **SHORT)
    envs.reset(seed=0)
    operant.collect(envs, policy, 3)
    for _ in range(2):
        assert run(policy, envs, seeds=SEEDS).columns["reward"].tolist() == returns


def test_an_emulated_environment(pendulum):
    policy, returns = pendulum
    emulated = run(policy, lambda: gym.make("operant/Pendulum-v1", **SHORT), seeds=SEEDS, num_envs=5)
    assert emulated.columns["reward"].tolist() == returns


def test_an_emulated_game_scores_as_the_native_one():
    policy, name = policy_for("MPE-SimpleSpread-v4"), "MPE-SimpleSpread-v4"
    emulated = run(policy, lambda: operant.parallel_env(name), seeds=SEEDS[:5], num_envs=2)
    np.testing.assert_allclose(emulated.columns["reward"], run(policy, name, seeds=SEEDS[:5]).columns["reward"])


def test_a_file_on_the_command_line(pendulum, tmp_path):
    policy, output = pendulum[0], tmp_path / "result.json"
    policy.save(tmp_path / "policy")
    flags = ["-p", "max_episode_steps=12", "--episodes", "7", "-o", str(output)]
    assert main(["run", str(tmp_path / "policy"), "Pendulum-v1", *flags]) == 0
    result, env = operant.RunResult.load(output), gym.make("operant/Pendulum-v1", **SHORT)
    returns = [by_hand(policy, env, seed) for seed in result.columns["seed"].tolist()]
    assert len(returns) == 7 and result.columns["reward"].tolist() == pytest.approx(returns, rel=1e-6)


class Passing(Policy):
    def __call__(self, observations, mask=None, *, agent=None, state=None):
        return super().__call__(observations, mask, agent=agent, state=state)


class Dropping(Policy):
    def __call__(self, observations, mask=None, **keywords):
        return super().__call__(observations, mask, **keywords)[0]


def test_a_subclass_is_handed_its_state(pendulum):
    result = run(policy_for("Pendulum-v1", Passing), "Pendulum-v1", seeds=SEEDS, num_envs=5, params=SHORT)
    assert result.columns["reward"].tolist() == pendulum[1]
    with pytest.raises(TypeError, match=r"Dropping has memory, so it must return \(actions, state\)"):
        run(policy_for("Pendulum-v1", Dropping), "Pendulum-v1", episodes=2)


def test_a_policy_behind_a_spec():
    policy = scrambled(Box(-9, 9, (1,)), Box(-2, 2, (1,)), (9, 5), memory=True)
    env = gym.wrappers.TransformObservation(gym.make("operant/Pendulum-v1", **SHORT), lambda seen: seen[2:], None)
    model = operant.Model(policy, spec=ModelSpec(Concat("omega")))
    result = run(model, "Pendulum-v1", seeds=SEEDS, num_envs=5, params=SHORT)
    assert result.columns["reward"].tolist() == pytest.approx([by_hand(policy, env, seed) for seed in SEEDS], rel=1e-6)
    with pytest.raises(TypeError, match="has memory, so predicting needs each episode's context"):
        operant.Model(policy).predict(np.zeros(3))


@pytest.mark.slow
@pytest.mark.parametrize("env", ["CartPole-v1", "MiniGrid-MemoryS7-v0", "TicTacToe-v3", "MPE-SimpleSpread-v4", "Party"])
def test_uneven_episodes_games_and_turns_on_any_batch(env, probes):
    env = probes.Party if env == "Party" else env
    policy = policy_for(env)
    alone, together = (both_ways(policy, env, seeds=SEEDS, num_envs=count, max_episode_steps=30) for count in (1, 5))
    assert alone.columns["reward"].tobytes() == together.columns["reward"].tobytes()
    assert alone.columns["steps"].tolist() == together.columns["steps"].tolist()


def test_each_player_remembers_only_its_own_turns():
    class Moves(Ends):
        def on_step(self, event):
            ((agent, observation),) = event.observation.items()
            key = event.episode, agent
            action, states[key] = policy(observation, agent=agent, state=states.get(key))
            assert action == event.action[agent]
            differences.append(action != policy(observation, agent=agent)[0])

    policy, states, differences = policy_for("ConnectFour-v3"), {}, []
    run(policy, "ConnectFour-v3", episodes=3, num_envs=2, hooks=Moves())
    assert any(differences)


def frames_of(path):
    with Image.open(path) as image:
        return np.stack([np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(image)])


@pytest.mark.slow
def test_show_and_the_animation_of_a_run_play_a_plain_loop(pendulum, tmp_path):
    policy, envs, frames = pendulum[0], operant.make("Pendulum-v1", 1, render_mode="rgb_array", **SHORT), []
    for seed in 0, None:
        state, (observations, _) = None, envs.reset(seed=seed)
        frames.append(envs.render()[0])
        for _ in range(12):
            actions, state = policy(observations, state=state)
            observations = envs.step_no_reset(actions)[0]
            frames.append(envs.render()[0])
    write_gif(tmp_path / "two.gif", iter(frames), 30)
    write_gif(tmp_path / "one.gif", iter(frames[:13]), 30)

    policy.save(tmp_path / "policy")
    flags = ["--policy", str(tmp_path / "policy"), "-p", "max_episode_steps=12", "--steps", "25"]
    assert main(["show", "Pendulum-v1", "-o", str(tmp_path / "shown.gif"), *flags]) == 0
    assert np.array_equal(frames_of(tmp_path / "shown.gif"), frames_of(tmp_path / "two.gif"))
    with one_world("Pendulum-v1", SHORT, policy) as world:
        save_episode(tmp_path / "episode.gif", world, policy, 0, 12)
    assert np.array_equal(frames_of(tmp_path / "episode.gif"), frames_of(tmp_path / "one.gif"))


@pytest.mark.parametrize(("planner", "env"), [("MPPI", "Pendulum-v1"), ("CEM", "Pendulum-v1"), ("MCTS", "CartPole-v1")])
def test_a_planner_refuses_its_values(planner, env):
    policy = policy_for(env)
    for value in policy, policy.value:
        with pytest.raises(ConfigError, match="value must be a Policy without memory"):
            getattr(operant.planning, planner)(env, value=value)
