"""The bonus for rare observations."""

import math
import statistics
from collections import Counter
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from learning.small_runs import UPDATE, assert_same_run, stop_at, train
from python_envs import Musical

import operant
from operant.adapters.internal import ObservationPacking
from operant.learning._ppo import novelty as novelty_module
from operant.learning._ppo.novelty import Novelty

from support import assert_same


def counter(space, weight=1.0):
    return Novelty(ObservationPacking(space, "space"), weight)


def visit(novelty, rows):
    return novelty.visit(rows, np.zeros(len(rows), np.int32)).tolist()


def tally(seen, keys):
    seen.update(keys)
    return [seen[key] for key in keys]


def cells(rows, first_rows):
    """The manual's grid, drawn for ``first_rows``."""
    axes = [(statistics.fmean(axis), statistics.pstdev(axis)) for axis in zip(*first_rows, strict=True)]
    return [
        tuple(math.floor((x - mean) / (spread * len(row) / 8)) for x, (mean, spread) in zip(row, axes, strict=True))
        for row in rows
    ]


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(30, start=-4),
        spaces.MultiBinary(5),
        spaces.MultiDiscrete([5, 5]),  # whose values must not commute
        spaces.Box(0, 1, (2, 3), bool),
        spaces.Discrete(10, start=2**60),  # which floats cannot tell apart
        spaces.Dict(a=spaces.Box(-1, 1, (3,), np.int8), b=spaces.Tuple([spaces.Discrete(2)])),
    ],
)
def test_integers_are_counted_exactly_and_for_each_agent(space, monkeypatch):
    monkeypatch.setattr(novelty_module, "_CHUNK_BYTES", 100)
    space.seed(0)
    packing, novelty = ObservationPacking(space, "space"), counter(space)
    seen, draws = Counter(), np.random.default_rng(0)
    for count in 1, 70, 200:
        parts = [np.array([leaf.space.sample() for _ in range(count)]) for leaf in packing.leaves]
        agents = draws.integers(2, size=count, dtype=np.int32)
        keys = [(agents[k], *(str(part[k].tolist()) for part in parts)) for k in range(count)]
        assert novelty.visit(packing.pack(parts), agents).tolist() == tally(seen, keys)


@pytest.mark.parametrize(
    ("dtype", "size", "offset", "unit"),
    [(np.float32, 1, 0, 1), (np.float16, 2, 0, 100), (np.float64, 3, 1e9, 1), (np.float64, 2, 0, 1e-12)],
)
def test_floats_are_counted_by_their_cell(dtype, size, offset, unit):
    space = spaces.Tuple([spaces.Discrete(2), spaces.Box(-np.inf, np.inf, (size,), dtype)])
    packing, novelty = ObservationPacking(space, "space"), counter(space)
    seen, draws = Counter(), np.random.default_rng(1)
    batches = (offset + unit * draws.normal(size=(3, 40, size))).astype(dtype)
    for floats in batches:
        flags = draws.integers(2, size=40)
        keys = list(zip(flags, cells(floats.tolist(), batches[0].tolist()), strict=True))
        assert visit(novelty, packing.pack([flags, floats])) == tally(seen, keys)
    assert 1 < max(seen.values()) < 40


def test_the_counts_restart_when_a_float_outgrows_the_grid():
    novelty, rows = counter(spaces.Box(-99, 99, (2,), np.float64)), np.array([[-1, 0.1], [0, 0.1], [1, 0.1]])
    assert [visit(novelty, rows), visit(novelty, rows)] == [[1, 1, 1], [2, 2, 2]]
    assert visit(novelty, rows * [1.9, 1]) == [1, 3, 1]
    assert visit(novelty, rows * [0.01, 1]) == [1, 5, 5]
    assert visit(novelty, rows * [2.1, 1]) == [1, 1, 1]
    assert visit(novelty, np.array([[0, 0.1], [0, 0.1001]])) == [1, 1]  # a constant has begun to vary


def test_the_hash_spreads_like_a_random_one():
    rows = np.stack(np.unravel_index(np.arange(3**10), [3] * 10), axis=1)
    alone = visit(counter(spaces.MultiDiscrete([3] * 10)), rows).count(1)
    assert alone / len(rows) == pytest.approx(math.exp(-len(rows) / novelty_module.TABLE_SIZE), abs=0.01)


@pytest.mark.parametrize(("remaining", "weight"), [(1, 6), (0.75, 3), (0.5, 0), (0.1, 0)])
def test_the_bonus_goes_to_the_agent_that_acts_and_fades(remaining, weight):
    envs = operant.make_multi("TicTacToe-v3", 4)
    envs.reset(seed=0)
    space, actions = envs.single_observation_space[envs.agents[0]], envs.single_action_space[envs.agents[0]]
    rollouts = list(operant.collect(envs, operant.Policy(space, actions, (8,)), 20).values())
    before = [each.rewards.copy() for each in rollouts]
    moves = [(k, t, world) for k, each in enumerate(rollouts) for t, world in np.argwhere(each.active)]
    counts = tally(Counter(), [(k, rollouts[k].observations[t, world].tobytes()) for k, t, world in moves])
    expected, mean = np.array(before, float), statistics.fmean(count**-0.5 for count in counts)
    for move, count in zip(moves, counts, strict=True):
        expected[move] += weight * (count**-0.5 - mean)

    paid = counter(space, 6).add_bonus(rollouts, remaining)
    np.testing.assert_allclose([each.rewards for each in paid], expected, atol=1e-12)
    assert_same([each.rewards for each in rollouts], before)
    idle = [replace(each, active=np.zeros_like(each.active)) for each in rollouts]
    assert counter(space).add_bonus(idle, remaining) is idle


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "memory"),
    [("Pendulum-v1", False), ("Blackjack-v1", True), ("HexPursuit-v0", False), ("TicTacToe-v3", False)],
)
def test_a_run_has_the_same_bits_when_resumed_and_on_other_threads(tmp_path, env, memory):
    settings = {"exploration": 5, "memory": memory, "num_envs": 128, "minibatch": 512, "steps": 400 * UPDATE}
    whole = train(env, threads=1, **settings)
    train(env, threads=2, output=tmp_path, callback=stop_at(2 * 16 * UPDATE), **settings)
    assert_same_run(operant.train(env, resume=tmp_path, threads=2), whole)
    without = train(env, threads=1, **settings | {"exploration": 0})
    assert without.history["value_loss"][0] != whole.history["value_loss"][0]
    assert_same(without.history["mean_return"][0], whole.history["mean_return"][0])


def test_agents_of_a_python_environment_may_leave():
    result = train(Musical, exploration=100)
    assert np.isfinite(result.policy.parameters.vector).all()
    assert (result.history["mean_return/max"] >= 1).all()
    assert (result.history["mean_return/max"] <= 2).all()


def test_without_the_setting_a_checkpoint_has_no_table(tmp_path):
    train(output=tmp_path)
    assert (tmp_path / "checkpoint.safetensors").stat().st_size < novelty_module.TABLE_SIZE


@pytest.mark.parametrize("value", [-1, math.nan, math.inf, "much", None])
def test_a_bad_weight_is_refused(value):
    with pytest.raises(operant.ConfigError, match="exploration"):
        train(exploration=value)


class Lock(gym.Env):
    """Pays 1 for a code of 20 digits. A wrong one ends the episode, so random play opens it once in 3 billion."""

    CODE = [2, 0, 1, 1, 0, 2, 2, 1, 0, 0, 1, 2, 0, 2, 1, 0, 1, 1, 2, 0]
    observation_space, action_space = spaces.Discrete(len(CODE) + 1), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return self.place, {}

    def step(self, action):
        is_right = bool(action == self.CODE[self.place])
        self.place += is_right
        is_open = self.place == len(self.CODE)
        return self.place, float(is_open), is_open or not is_right, False, {}


@pytest.mark.slow
def test_a_goal_that_random_play_never_finds_is_learned_only_with_the_bonus():
    def opens(seed, exploration):
        policy = operant.train(Lock, steps=50_000, seed=seed, threads=1, exploration=exploration).policy
        return operant.run(policy, Lock, operant.RunOptions(episodes=1)).mean_reward == 1

    assert not any(opens(seed, 0) for seed in range(2))
    assert sum(opens(seed, 1) for seed in range(5)) >= 3  # about nine seeds in ten do


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_bonus_finds_the_goal_where_effort_costs(seed):
    policy = operant.train("MountainCarContinuous-v0", steps=500_000, seed=seed, threads=1).policy
    assert operant.run(policy, "MountainCarContinuous-v0", operant.RunOptions(episodes=100)).mean_reward > 90
