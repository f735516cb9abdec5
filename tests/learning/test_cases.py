"""Inputs that trainers often get wrong."""

import re

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import operant
from operant.learning import NotFiniteError, Settings
from operant.learning._network.arithmetic import estimate_advantages
from operant.learning._ppo.learner import Learner
from operant.learning._ppo.statistics import RunningStatistics

from support import ROOT, assert_same

pytestmark = pytest.mark.slow

SMALL = {"num_envs": 64, "horizon": 16, "minibatch": 256, "hidden": (16, 16), "steps": 60_000}


def trained(env, params=None, **settings):
    return operant.train(env, params=params, threads=1, **SMALL | settings)


def rollout_of(env, policy, steps, count=64, **params):
    envs = operant.make_multi(env, count, **params) if policy.agents else operant.make(env, count, **params)
    envs.reset(seed=1000)
    return operant.collect(envs, policy, steps)


@pytest.mark.parametrize("horizon", [1, 4, 16])  # with 1, every step is the last of its rollout
@pytest.mark.parametrize(
    ("params", "values"),
    [
        ({"max_episode_steps": 3}, [10, 10, 10]),
        ({"length": 3}, [2.71, 1.9, 1]),
        ({"length": 3, "max_episode_steps": 3}, [2.71, 1.9, 1]),
    ],
)
def test_a_time_limit_is_bootstrapped_and_a_termination_is_not(lessons, params, values, horizon):
    def spoil(state):
        """The value starts out right for a constant reward, which would prove nothing."""
        if state.steps == 64 * horizon:
            state.policy.statistics.update(value_mean=-3, value_deviation=1)

    policy = trained(lessons.Cycle, params, gamma=0.9, horizon=horizon, steps=64 * horizon * 200, callback=spoil).policy
    np.testing.assert_allclose(rollout_of(lessons.Cycle, policy, 3, **params).values[:, 0], values, atol=0.03)


def test_advantages_are_the_sums_that_define_them(probes):
    envs = operant.make_multi(probes.Party, 9)
    envs.reset(seed=0)
    policy = operant.Policy(envs.single_observation_space["ada"], Discrete(2))
    r = operant.collect(envs, policy, 25)["ada"]
    surprises, wanted = r.rewards + 0.9 * r.next_values - r.values, np.zeros((25, 9))
    for t, i in np.argwhere(r.active):
        last = t + np.append(r.terminated[t:-1, i] | r.truncated[t:-1, i], True).argmax()
        wanted[t, i] = surprises[t : last + 1, i] @ (0.9 * 0.8) ** np.arange(last + 1 - t)
    np.testing.assert_allclose(estimate_advantages(r, 0.9, 0.8), wanted, atol=1e-5)


@pytest.mark.parametrize(
    "space", [Box(-0.1, 0.1, (3,)), Box(1e4, 1e4 + 1, (2,)), Box(-1, 1, (2,), np.float64)], ids=str
)
def test_every_ratio_is_exactly_one_before_an_update(lessons, space):
    policy = operant.Policy(Box(-np.inf, np.inf, (1,)), space)
    policy.parameters["action.weight"] *= 100
    policy.parameters["log_deviation"] = 0
    learner = Learner(policy, Settings(num_envs=64, horizon=9, minibatch=100), 1)
    rollout = rollout_of(lessons.Cycle, policy, 9, space=space)
    assert (rollout.actions != rollout.raw_actions).mean() > 0.25
    assert learner.update([rollout], remaining=0)["approx_kl"] == 0
    rollout.log_probs[0, 0] -= 1e-3  # which shows that it would notice
    policy.statistics.update(input_mean=0, input_deviation=1)
    assert learner.update([rollout], remaining=0)["approx_kl"] > 0


@pytest.mark.parametrize(
    ("params", "settings"),
    [
        ({}, {"minibatch": 1, "num_envs": 4, "steps": 2000}),
        ({}, {"minibatch": 1, "num_envs": 1, "horizon": 1, "steps": 300}),
        ({"period": 1}, {}),
        ({"pay": 0}, {"entropy": 0.5}),
        ({"pay": 0, "period": 1}, {"hidden": ()}),
    ],
)
def test_a_batch_with_nothing_to_learn_from_leaves_all_finite(lessons, params, settings):
    result = trained(lessons.Cycle, params | {"space": Box(-2, 2, (1,))}, **settings)
    for array in (*result.policy.parameters.values(), *result.policy.statistics.values(), result.history["value_loss"]):
        assert np.isfinite(array).all()
    assert result.policy.parameters["log_deviation"] <= 0
    rollout = rollout_of(lessons.Cycle, result.policy, 1, 4000, space=Box(-2, 2, (1,)))
    assert rollout.raw_actions.std() < 2.1


def test_play_stays_random_while_every_reward_is_the_same():
    histories = [trained("MountainCar-v0", preset=False, steps=300_000, seed=seed).history for seed in range(9)]
    assert all(np.nanmax(history["mean_return"]) == -200 for history in histories)
    assert np.median([history["entropy"].min() for history in histories]) > 0.97 * np.log(3)


@pytest.mark.parametrize(("offset", "size"), [(1e9, 1), (0, 1e-12), (-1e15, 1e12)])
def test_a_cue_is_learned_at_any_offset_and_scale(lessons, offset, size):
    policy = trained(lessons.Cue, {"offset": offset, "size": size}, steps=30_000).policy
    assert policy(np.array([[offset], [offset + size]])).tolist() == [[0], [1]]


@pytest.mark.parametrize(("unit", "price"), [(1, 1), (1e4, 5000), (1e-4, 1e-6)])
def test_the_units_of_a_task_do_not_matter(lessons, unit, price):
    """The best play costs 53 in an episode, and doing nothing 175."""
    params = {"unit": unit, "price": price}
    policy = trained(lessons.Tank, params, steps=200_000).policy
    assert operant.run(policy, lessons.Tank, operant.RunOptions(episodes=200), params=params).mean_reward > -62 * price


def test_a_reward_that_varies_little_beside_its_size_is_learned(lessons):
    params = {"rent": 5000}
    result = operant.train(lessons.Tank, params=params, steps=2_000_000, threads=1)
    score = operant.run(result.policy, lessons.Tank, operant.RunOptions(episodes=200), params=params).mean_reward
    assert score > -(50 * 5000 + 5) and result.history["entropy"][-1] < 0


def test_an_observation_that_runs_away_in_early_play_is_learned_from(lessons):
    """Ordering up to 140 costs 17,000, and the best constant order 44,000."""
    policies = [operant.train(lessons.Store, hidden=(16, 16), seed=seed, threads=1).policy for seed in range(3)]
    scores = [operant.run(policy, lessons.Store, operant.RunOptions(episodes=200)).mean_reward for policy in policies]
    assert np.median(scores) > -36_000


def after_batches(batches, hidden=(8,)):
    """A policy of one input that has seen batches with these means and deviations."""
    policy = operant.Policy(Box(-np.inf, np.inf, (1,)), Box(-np.inf, np.inf, (2,)), hidden)
    statistics = RunningStatistics(policy)
    for mean, deviation in batches:
        statistics.add_observations(np.float32([[mean - deviation], [mean + deviation]]), np.arange(2))
    return policy


@pytest.mark.parametrize("hidden", [(), (8,)])
def test_forgetting_a_stale_deviation_changes_no_output(hidden):
    before, after = (after_batches([(20, 100)] * 9 + [(0, 1)] * count, hidden) for count in (9, 10))
    assert before.statistics["input_mean"] == pytest.approx(10) and after.statistics["input_mean"] == pytest.approx(8)
    assert after.statistics["input_deviation"] ** 2 == pytest.approx(0.8 * 5100.5 + 0.2 * 1 + 0.16 * 10**2)
    probes = np.float32([[-7], [90]])
    np.testing.assert_allclose(after(probes), before(probes), rtol=1e-5)


@pytest.mark.parametrize(
    "batches",
    [
        pytest.param([(0, 3)] * 9 + [(0, 1)] * 30, id="somewhat narrower"),
        pytest.param([(0, 1)] * 9 + [(0, 0)] * 30, id="constant"),
        pytest.param(([(0, 1)] + [(0, 0.001)] * 9) * 20, id="rare spikes"),
        pytest.param([(0, 1)] * 30 + [(0, 0.1)] * 9 + [(1000, 0.1)], id="moved"),
    ],
)
def test_other_batches_count_alike_and_leave_the_weights(batches):
    policy, (means, deviations) = after_batches(batches), np.transpose(batches)
    assert policy.statistics["input_deviation"] ** 2 == pytest.approx(means.var() + np.mean(deviations**2), rel=1e-4)
    assert_same(dict(policy.parameters), dict(after_batches([]).parameters))


def test_padding_enters_neither_the_loss_nor_the_statistics(lessons):
    plain, odd = (trained(lessons.Trio, {"padding": padding}, steps=20_000) for padding in (0, np.nan))
    assert_same([plain.policy.parameters, plain.policy.statistics], [odd.policy.parameters, odd.policy.statistics])
    assert plain.policy.statistics["input_mean"] == pytest.approx(5, abs=0.05)


def test_agents_that_see_alike_are_told_apart(lessons):
    policy = trained(lessons.Trio, steps=150_000, gamma=0.5).policy
    assert [policy([5.0], agent=agent) for agent in "abc"] == [0, 1, 2]
    assert [np.median(each.actions[0]) for each in rollout_of(lessons.Trio, policy, 1).values()] == [0, 1, 2]


class Counter(gym.Env):
    observation_space, action_space = Box(0, 200, (1,)), Discrete(2)

    def reset(self, seed=None, options=None):
        self.age = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.age += 1
        return np.float32([self.age]), 0, False, self.age == 200, {}


@pytest.mark.parametrize(
    "params", [{"max_episode_steps": 200}, {"length": 200}, {"length": 200, "max_episode_steps": 900}, None]
)
def test_a_rollout_covers_every_part_of_a_fixed_episode(lessons, params):
    seen = []

    def look(state):
        seen.append(operant.collect(state.envs, state.policy, 16).observations)

    env = lessons.Cycle if params else lambda: Counter()
    trained(env, params and params | {"period": 200}, num_envs=32, steps=1500, callback=look)
    assert [len(np.unique(each)) for each in seen] == [200, 200, 200]


def test_masks_are_kept_while_learning():
    treasure = operant.load_kernel(ROOT / "examples/treasure.pyx")
    layout = "####### #.....# #.###.# #.....# #######"
    result = trained(treasure, {"layout": layout})
    rollout = rollout_of(treasure, result.policy, 50, layout=layout)
    assert np.take_along_axis(rollout.action_masks, rollout.actions[..., None], -1).all()
    assert 0 < result.history["entropy"][0] <= np.log(2) + 1e-6  # two moves are open on every cell
    assert result.history["mean_return"][-1] > 0.93


@pytest.mark.parametrize(
    ("env", "params", "settings", "message"),
    [
        ("Cycle", {"pay": np.nan}, {}, "the reward in world 0 is nan"),
        ("Cycle", {"pay": -np.inf}, {}, "the reward in world 0 is -inf"),
        ("Cycle", {"pay": 3e38}, {}, "the reward in world 0 is 3e+38"),
        ("Cue", {"offset": np.inf}, {}, "in world 0, observation[0] is inf"),
        ("Cue", {"size": 1e200}, {}, "input_deviation"),
        ("Cue", {}, {"learning_rate": 1e30}, "weight"),
    ],
)
def test_what_is_not_finite_stops_training_by_name(lessons, env, params, settings, message):
    with pytest.raises(NotFiniteError, match=re.escape(message)):
        trained(getattr(lessons, env), params, **settings)
