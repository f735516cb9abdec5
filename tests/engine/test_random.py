import math

import numpy as np
import pytest

import operant
from operant import BatchedEngine

from support import reference_stream


@pytest.mark.parametrize("seed", [0, 1, -1, 2**63, 2**64 - 1, -(2**63)])
def test_draws_follow_the_published_generator(probes, seed):
    engine, stream = BatchedEngine.from_env(probes.Dice, 1, seed=seed), reference_stream(seed)
    for _ in range(20):
        flat, radius, angle = ((next(stream) >> 12) / 2**52 for _ in range(3))
        assert engine.field("flat")[0] == flat
        bell = 3 + 2 * math.sqrt(-2 * math.log(1 - radius)) * math.cos(2 * math.pi * angle)
        assert engine.field("bell")[0] == pytest.approx(bell, abs=1e-13)
        assert engine.field("roll")[0] == -2 + (6 * next(stream) >> 64)
        engine.step_all([0])


@pytest.mark.parametrize("seed", [0, range(200_000)], ids=["hashed", "consecutive"])
def test_distributions_across_worlds(probes, seed):
    n = 200_000
    engine = BatchedEngine.from_env(probes.Dice, n, seed=seed)
    flat, bell = engine.field("flat").copy(), (engine.field("bell") - 3) / 2
    for shares in flat, (1 + np.vectorize(math.erf)(bell / math.sqrt(2))) / 2:
        assert np.abs(np.sort(shares) - np.arange(n) / n).max() < 1.95 / math.sqrt(n)  # Kolmogorov, p = 0.001
    values, counts = np.unique(engine.field("roll"), return_counts=True)
    assert values.tolist() == [-2, -1, 0, 1, 2, 3]
    assert ((counts - n / 6) ** 2 / (n / 6)).sum() < 20.5
    engine.step_all(np.zeros(n, int))
    for other in np.roll(flat, 1), bell, engine.field("flat"):
        assert abs(np.corrcoef(flat, other)[0, 1]) < 4 / math.sqrt(n)


def test_integers_over_the_widest_and_an_empty_range(probes):
    rolls = BatchedEngine.from_env(probes.Dice, 1000, seed=0, low=-(2**31), high=2**31 - 1).field("roll")
    assert rolls.min() < -2e9 < 2e9 < rolls.max()
    assert set(BatchedEngine.from_env(probes.Dice, 50, low=5, high=5).field("roll")) == {5}


def starts(n, seed):
    return operant.make("CartPole-v1", n, seed=seed).reset()[0]


def test_one_seed_goes_to_world_zero_and_neighbouring_seeds_share_no_world():
    np.testing.assert_array_equal(starts(50, 9)[0], starts(1, [9])[0])
    assert len(np.unique(np.concatenate([starts(4096, 0), starts(4096, 1)]), axis=0)) == 8192
    np.testing.assert_array_equal(starts(5, range(3, 8))[1:], starts(4, range(4, 8)))


def test_every_spelling_of_a_seed():
    expected = starts(2, [2**64 - 1, 5])
    for seed in [-1, 5], (np.int8(-1), np.uint64(5)), np.array([-1, 5]), np.array([2**64 - 1, 5], np.uint64):
        np.testing.assert_array_equal(starts(2, seed), expected)
    np.testing.assert_array_equal(starts(3, np.int64(4)), starts(3, 4))
    np.testing.assert_array_equal(starts(3, np.array(4)), starts(3, 4))


def test_unseeded_environments_differ():
    assert not (starts(8, None) == starts(8, None)).any()


def test_the_first_reset_uses_the_constructors_seed_and_later_ones_continue():
    envs, other = operant.make("CartPole-v1", 70, seed=3), operant.make("CartPole-v1", 70)
    first = envs.reset()[0]
    np.testing.assert_array_equal(first, other.reset(seed=3)[0])
    second = envs.reset()[0]
    assert not (second == first).any()
    np.testing.assert_array_equal(second, other.reset()[0])


def test_none_among_seeds_continues_that_world():
    envs, other = (operant.make("CartPole-v1", 2, seed=0) for _ in range(2))
    for _ in range(2):
        mixed = envs.reset(seed=[None, 8])[0]
        np.testing.assert_array_equal(mixed, [other.reset()[0][0], starts(1, 8)[0]])
