"""Policies with memory, whose state belongs to the episode."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from learning.small_runs import UPDATE, assert_same_policy, assert_same_run, stop_at, train
from policies import scrambled
from scipy.special import expit

import operant
from operant import ArgumentError, ConfigError
from operant.learning import Settings
from operant.learning._ppo.learner import Learner
from operant.learning._ppo.minibatches import ShuffledSequences

from support import assert_same

WIDTH = 11


def policy_for(envs):
    return scrambled(envs.single_observation_space, envs.single_action_space, (WIDTH, 6), memory=True)


def plain_step(policy, numbers, state):
    """The logits, the values and the next state, in float64."""
    weights, statistics = {k: v.astype(float) for k, v in policy.parameters.items()}, policy.statistics

    def linear(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    x = ((numbers - statistics["input_mean"]) / statistics["input_deviation"]).clip(-3, 3)
    x = linear("layers.0", x).clip(0)
    gate, candidate = np.split(linear("memory", x), 2, axis=-1)
    state = (1 - expit(gate)) * state + expit(gate) * candidate
    x = linear("layers.1", x + state).clip(0)
    return linear("action", x), 7 + 2 * linear("value", x)[..., 0], state


def test_calls_follow_the_equations_and_leave_the_given_state_alone():
    policy = scrambled(Box(-9, 9, (3,)), Discrete(4), (WIDTH, 6), memory=True)
    state, wanted = None, 0
    for observations in np.random.default_rng(0).normal(size=(6, 150, 3)).astype(np.float32):
        logits, values, wanted = plain_step(policy, observations, wanted)
        given, kept = state, None if state is None else state.copy()
        np.testing.assert_allclose(policy.value(observations, state=given), values, atol=1e-5)
        actions, state = policy(observations, state=given)
        assert_same([actions, given], [logits.argmax(1), kept])
        np.testing.assert_allclose(state, wanted, atol=1e-5)
        assert_same(policy.sample(observations, 0, state=given)[1], state)
        assert_same(policy(observations[70], state=None if given is None else given[70]), (actions[70], state[70]))


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (np.zeros((3, 64)), r"state must have shape \(2, 64\), but has \(3, 64\)"),
        (np.zeros(64), r"state must have shape \(2, 64\), but has \(64,\)"),
        (np.full((2, 64), np.nan), r"state\[0, 0\] is .*, but must be a finite"),
        (np.full((2, 64), 1e300), r"state\[0, 0\] is .*, but must be a finite"),
        ("none", "state"),
    ],
)
def test_a_wrong_state_is_refused(state, message):
    with pytest.raises(ArgumentError, match=message):
        operant.Policy(Discrete(3), Discrete(2), memory=True)([0, 1], state=state)


def test_memory_that_cannot_work_is_refused():
    with pytest.raises(ConfigError, match="memory is True, which needs a hidden layer"):
        train(memory=True, hidden=())
    with pytest.raises(ConfigError, match="memory must be"):
        operant.Policy(Discrete(3), Discrete(2), memory=64)
    with pytest.raises(ConfigError, match="horizon must be at most 4,096 with memory"):
        train(memory=True, horizon=4097)


class Clock(gym.Env):
    """As the kernel ``Cycle`` with a period of 5."""

    observation_space, action_space = Box(0, 5, (1,)), Discrete(2)

    def __init__(self, length=0, max_episode_steps=0):
        self.length, self.limit = length, max_episode_steps

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return np.float32([0]), {}

    def step(self, action):
        self.age += 1
        return np.float32([self.age % 5]), 1.0, self.age == self.length, self.age == self.limit, {}


@pytest.fixture(params=["native", "emulated"])
def clocks(request, lessons):
    def make(**ending):
        if request.param == "native":
            envs = operant.make(lessons.Cycle, 70, period=5, **ending)
        else:
            envs = operant.emulate(lambda: Clock(**ending), 3, workers=0)
        envs.reset(seed=0)
        return envs

    return make


def episode_of(policy, steps):
    """The value of each observation of a clock, and the state before it."""
    values, states = [], [np.zeros(WIDTH)]
    for age in range(steps):
        _, value, state = plain_step(policy, np.array([age]), states[-1])
        values, states = [*values, value], [*states, state]
    return np.array(values), np.array(states)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["length", "max_episode_steps"])
def test_episodes_of_three_steps_in_rollouts_of_four(clocks, ending):
    envs = clocks(**{ending: 3})
    policy = policy_for(envs)
    values, states = episode_of(policy, 4)
    assert abs(values[3] - plain_step(policy, np.array([3]), 0)[1]) > 1e-3  # so the old state would be missed
    successors = values[1:] * [1, 1, ending == "max_episode_steps"]
    for start in range(0, 16, 4):
        rollout, ages = operant.collect(envs, policy, 4), np.arange(start, start + 4) % 3
        np.testing.assert_allclose(rollout.initial_state[-1], states[ages[0]], atol=1e-6)
        np.testing.assert_allclose(rollout.values[:, -1], values[ages], atol=1e-5)
        np.testing.assert_allclose(rollout.next_values[:, -1], successors[ages], atol=1e-5)


@pytest.mark.slow
def test_a_world_that_something_else_has_moved_starts_from_zero(clocks):
    envs = clocks(length=50)
    policy = policy_for(envs)
    first = operant.collect(envs, policy, 2)
    envs.reset_envs([1])
    kept = operant.collect(envs, policy, 2).initial_state.any(axis=1)
    assert np.flatnonzero(~kept).tolist() == [1]
    envs.step(first.actions[0])
    assert not operant.collect(envs, policy, 2).initial_state.any()
    assert not first.initial_state.any()
    assert operant.collect(envs, scrambled(Box(0, 5, (1,)), Discrete(2)), 1).initial_state is None


def test_an_agent_keeps_its_state_when_another_changes_policy():
    def states_after(change):
        envs = operant.make_multi("MPE-SimpleSpread-v4", 4)
        envs.reset(seed=0)
        spaces = envs.single_observation_space["agent_0"], envs.single_action_space["agent_0"]
        policies = {agent: scrambled(*spaces, (WIDTH,), memory=True) for agent in envs.agents}
        operant.collect(envs, policies, 3)
        policies["agent_1"] = change(policies["agent_1"])
        envs.reset_envs([2])
        return [rollout.initial_state for rollout in operant.collect(envs, policies, 1).values()]

    unchanged, changed = states_after(lambda policy: policy), states_after(copy.copy)
    assert np.any(unchanged, axis=2).tolist() == [[True, True, False, True]] * 3
    assert_same(changed, [unchanged[0], np.zeros_like(unchanged[1]), unchanged[2]])


@pytest.mark.slow
@pytest.mark.parametrize("horizon", [4, 150])
@pytest.mark.parametrize("name", ["MPE-SimpleSpread-v4", "ConnectFour-v3", "Party", "Cycle"])
def test_the_update_sees_the_states_of_the_rollout(lessons, probes, name, horizon):
    env = {"Party": probes.Party, "Cycle": lessons.Cycle}.get(name, name)
    envs = operant.make_multi(env, 9, **({"max_episode_steps": 3 if horizon == 4 else 140} if name == "Cycle" else {}))
    envs.reset(seed=0)
    agent = envs.agents[-1]
    spaces = envs.single_observation_space, envs.single_action_space
    policies = {each: scrambled(spaces[0][each], spaces[1][each], (WIDTH, 6), memory=True) for each in envs.agents}
    policies[agent].statistics["input_limit"] = 5  # as a learner sets it
    for _ in range(2):
        rollout = operant.collect(envs, policies, horizon)[agent]

    def divergence():
        settings = Settings(num_envs=9, horizon=horizon, minibatch=20, memory=True)
        return Learner(pickle.loads(pickle.dumps(policies[agent])), settings, 1).update([rollout], 0)["approx_kl"]

    assert divergence() == 0
    rollout.initial_state[...] += 1  # which shows that it would notice
    assert divergence() > 0


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_minibatches_are_whole_sequences_that_cover_each_row_once(probes, size):
    envs = operant.make_multi(probes.Party, 5)
    envs.reset(seed=0)
    policy = operant.Policy(envs.single_observation_space["ada"], Discrete(2), (4,), memory=True)
    rollouts = list(operant.collect(envs, policy, 12).values())
    active = np.stack([each.active for each in rollouts])
    ended = np.stack([each.terminated | each.truncated for each in rollouts])
    sampler = ShuffledSequences(rollouts, np.flatnonzero(active))
    minibatches = sampler.minibatches(size, 0, 0)
    assert sorted(np.concatenate(minibatches)) == np.flatnonzero(active).tolist()
    for rows in minibatches:
        assert 0 < len(rows) < size + 12
        assert sampler.origins[rows[0]] >= 0
        for k, (agent, step, world) in enumerate(zip(*np.unravel_index(rows, active.shape), strict=True)):
            if step == 0:
                assert sampler.origins[rows[k]] == 5 * agent + world
            elif ended[agent, step - 1, world]:
                assert sampler.origins[rows[k]] == len(sampler.states) - 1
            else:
                assert (sampler.origins[rows[k]], rows[k - 1]) == (-1, rows[k] - 5)


@pytest.mark.slow
@pytest.mark.parametrize(("memory", "low", "high"), [(True, 0.99, 1), (False, 0.4, 0.6)])
@pytest.mark.parametrize("seed", range(3))
def test_a_cue_is_remembered_only_with_memory(lessons, memory, low, high, seed):
    settings = {"num_envs": 64, "horizon": 32, "minibatch": 256, "hidden": (16, 16), "steps": 100_000}
    policy = operant.train(lessons.Recall, memory=memory, seed=seed, threads=1, **settings).policy
    assert low <= operant.run(policy, lessons.Recall, operant.RunOptions(episodes=500)).mean_reward <= high


@pytest.mark.slow
@pytest.mark.parametrize("env", ["CartPole-v1", "MiniGrid-MemoryS7-v0"])
def test_a_resumed_run_ends_as_an_unbroken_one(env, tmp_path):
    train(env, memory=True, output=tmp_path, callback=stop_at(3 * UPDATE))
    assert_same_run(operant.train(env, resume=tmp_path), train(env, memory=True))


def test_files_and_pickles_keep_the_memory(tmp_path):
    policy = scrambled(Box(-9, 9, (3,)), Discrete(4), (WIDTH,), memory=True)
    policy.save(tmp_path / "policy")
    for twin in operant.Policy.load(tmp_path / "policy"), pickle.loads(pickle.dumps(policy)):
        assert twin.memory
        assert "memory=True" in repr(twin)
        assert_same_policy(twin, policy)
