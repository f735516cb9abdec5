"""``Randomize`` draws from its ranges, before each reset, and from the seed alone."""

import numpy as np
import pytest
from scipy import stats

import operant
from operant.classic.cartpole import CartPole
from operant.wrappers import LogUniform, Randomize

from support import MODES, assert_same, play, random_actions


class Loaded(CartPole):
    """With parameters of other types, which must fit together."""

    def __init__(self, num_worlds, **params):
        super().__init__(num_worlds, **params)
        self.parameter("lives", 1, np.int8, low=-3)
        self.parameter("size", 1, np.uint64)
        self.parameter("windy", False, bool)
        self.parameter("wind", 0, np.float64, 2)
        self.parameter("grid", 0, np.int16, (2, 2), world_major=True)

    def check_params(
        self, gravity, force, half_length, pole_mass, cart_mass, dt, lives, size, windy, wind, grid, **rest
    ):
        assert not [name for name in rest if name.endswith("_range")]
        if (pole_mass > cart_mass).any():
            raise ValueError("the pole outweighs the cart")


def drawn(name, given, worlds=20_000):
    envs = operant.make(Randomize(Loaded, **{name: given}), worlds, seed=0)
    envs.reset()
    return np.array(envs.engine.field(name))


def test_a_range_is_uniform_or_log_uniform():
    assert stats.kstest(drawn("gravity", (5, 15)), stats.uniform(5, 10).cdf).pvalue > 0.001
    values = drawn("gravity", LogUniform(1e-3, 1e3))
    assert stats.kstest(values, stats.loguniform(1e-3, 1e3).cdf).pvalue > 0.001
    assert stats.kstest(values, stats.loguniform(1e-3, 2e3).cdf).pvalue < 0.001


def test_whole_numbers_take_both_ends():
    for name, ends in ("lives", (-3, 2)), ("windy", (0, 1)), ("size", (2**40, 2**40 + 2)), ("grid", (-300, -298)):
        values, counts = np.unique(drawn(name, ends), return_counts=True)
        assert values.tolist() == list(range(ends[0], ends[1] + 1))
        assert stats.chisquare(counts).pvalue > 0.001
    counts = np.bincount(drawn("lives", LogUniform(1, 7)))[1:]
    assert stats.chisquare(counts, 20_000 * np.diff(np.log(np.arange(1, 9))) / np.log(8)).pvalue > 0.001


def test_components_have_their_own_ends_and_draws():
    wind = drawn("wind", ([0, 10], 20))
    for column, low in zip(wind.T, (0, 10), strict=True):
        assert stats.kstest(column, stats.uniform(low, 20 - low).cdf).pvalue > 0.001
    assert abs(np.corrcoef(wind.T)[0, 1]) < 0.03


def test_the_widest_range_does_not_overflow():
    wind = drawn("wind", (-1.7e308, 1.7e308), 1000) / 1.7e308
    assert stats.kstest(wind.ravel(), stats.uniform(-1, 2).cdf).pvalue > 0.001


@pytest.mark.parametrize("mode", MODES)
def test_each_episode_is_the_bare_ones_with_those_parameters(mode):
    env = Randomize("CartPole-v1", gravity=(5, 15), half_length=LogUniform(0.1, 2))
    envs, bare = (operant.make(each, 600, seed=1, autoreset_mode=mode) for each in (env, "CartPole-v1"))
    assert_same(envs.reset()[0], bare.reset()[0])
    waiting, episodes = np.zeros(600, bool), 0
    for actions in random_actions(envs.single_action_space, 40, 600):
        before = {name: np.array(envs.engine.field(name)) for name in ("gravity", "half_length")}
        bare.set_params(**before)
        results = play(envs, [actions])
        assert_same(results, play(bare, [actions]))
        ended = results[2][0] | results[3][0]
        restarted, waiting = (waiting, ended) if mode == "NextStep" else (ended, waiting)
        assert_same(envs.engine.field("half_length") != before["half_length"], restarted)
        episodes += restarted.sum()
    assert episodes > 600


def test_the_reset_hook_sees_the_new_derived_values(probes):
    envs = operant.make(Randomize(probes.ScaledStart, scale=(1, 2)), 9, seed=0, tile_size=4)
    first = envs.reset()[0][:, 0]
    assert_same(first, 2 * envs.engine.field("scale"))
    second = envs.step([1] * 9)[0][:, 0]
    assert_same(second, 2 * envs.engine.field("scale"))
    assert len({*first, *second}) == 18


def test_draws_follow_from_a_worlds_seed_alone():
    def gravities(seeds, **ranges):
        envs = operant.make(Randomize("CartPole-v1", **ranges), len(seeds), max_episode_steps=1)
        envs.reset(seed=seeds)
        envs.step([0] * len(seeds))
        return np.array(envs.engine.field("gravity"))

    ranges = {"gravity": LogUniform(5, 15), "force": (1, 2)}
    many = gravities(list(range(700)), **ranges)
    assert_same(gravities([699, 3], **dict(reversed(ranges.items()))), many[[699, 3]])
    assert len(set(many)) > 690


def test_nested_wrappers_draw_apart():
    envs = operant.make(Randomize(Randomize("CartPole-v1", gravity=(1, 2)), force=(1, 2)), 5000, seed=0)
    assert abs(np.corrcoef(envs.engine.field("gravity"), envs.engine.field("force"))[0, 1]) < 0.05


def test_a_curriculum_changes_a_range_from_the_next_episode():
    env = Randomize("CartPole-v1", gravity=(5, 6))
    envs = operant.make(env, 50, seed=0, max_episode_steps=2)
    envs.reset()
    envs.set_params(range(25), gravity_range=(20, 21))
    envs.step([0] * 50)
    assert envs.engine.field("gravity").max() <= 6
    state = envs.engine.get_state()
    envs.step([0] * 50)
    assert (envs.engine.field("gravity") >= 20).tolist() == [True] * 25 + [False] * 25
    other = operant.make(env, 50, max_episode_steps=2, gravity_range=(1, 2))
    assert other.engine.field("gravity").max() <= 2
    other.engine.set_state(state)
    other.step([0] * 50)
    assert_same(other.engine.get_state(), envs.engine.get_state())


def test_drawn_values_do_not_hide_a_snapshots_other_arguments():
    class Levelled(CartPole):
        def __init__(self, num_worlds, level):
            super().__init__(num_worlds)

    env = Randomize(Levelled, gravity=(5, 15))
    state = operant.make(env, seed=0, level=1, gravity_range=(1, 2)).engine.get_state()
    operant.make(env, seed=1, level=1).engine.set_state(state)
    with pytest.raises(operant.ArgumentError, match="differs from this engine in level"):
        operant.make(env, seed=1, level=2).engine.set_state(state)


@pytest.mark.parametrize(
    ("name", "ends", "message"),
    [
        ("half_length", (2, 1), "low end and then a high end"),
        ("half_length", (0, 1), "half_length.* is 0.0, but must be above 0"),
        ("gravity", (0, np.inf), "must be (a )?finite"),
        ("gravity", (0, 1e39), "must be a finite float32"),
        ("lives", (0, 1.5), "whole number"),
        ("lives", (-4, 1), "at least -3"),
        ("size", (0, 2**60), "within ±9,007"),
        ("pole_mass", (0.1, 2), "with pole_mass high: the pole outweighs the cart"),
    ],
)
def test_a_bad_range_is_refused_at_first_and_later(name, ends, message):
    with pytest.raises(operant.ConfigError, match=message):
        operant.make(Randomize(Loaded, **{name: ends}))
    envs = operant.make(Randomize(Loaded, **{name: (1, 1)}), 3)
    before = envs.engine.get_state()
    with pytest.raises(operant.ArgumentError, match=message):
        envs.set_params(**{f"{name}_range": ends})
    assert_same(envs.engine.get_state(), before)


@pytest.mark.parametrize(
    ("ranges", "params", "message"),
    [
        ({}, {}, "needs the range of some parameter"),
        ({"gravity": 3}, {}, "must be a pair"),
        ({"gravity": (1, 2, 3)}, {}, "must be a pair"),
        ({"gravity": ("a", "b")}, {}, "must be a number"),
        ({"gravity": LogUniform(0, 1)}, {}, "above 0"),
        ({"gravity": ([1, 2], [3, 4])}, {}, r"must have shape \(\)"),
        ({"gravty": (1, 2)}, {}, "Did you mean 'gravity'"),
        ({"gravity": (1, 2)}, {"gravity": 3}, "Give gravity_range"),
    ],
)
def test_bad_arguments(ranges, params, message):
    with pytest.raises(operant.ConfigError, match=message):
        operant.make(Randomize("CartPole-v1", **ranges), **params)


@pytest.mark.parametrize(
    ("env", "name", "problem"),
    [
        ("FrozenLake-v1", "is_slippery", "cannot draw 'is_slippery', because FrozenLake has nothing that can differ"),
        ("CartPole-v1", "max_episode_steps", "The choices are gravity"),
    ],
)
def test_an_argument_of_the_whole_batch_is_not_drawn(env, name, problem):
    with pytest.raises(operant.ConfigError, match=f"{problem}.* one value for the whole batch"):
        operant.make(Randomize(env, **{name: (0, 1)}))


def test_one_parameter_has_one_range():
    with pytest.raises(operant.ConfigError, match="an inner Randomize"):
        operant.make(Randomize(Randomize("CartPole-v1", gravity=(1, 2)), gravity=(1, 2)))
