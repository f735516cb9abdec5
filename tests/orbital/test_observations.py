"""The sensors, and how their channels are made flat."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from orbital.scenarios import assert_identical, coasting, placed, row, scattered, under
from scipy import stats

import operant
from operant.orbital import (
    CompositeObservation,
    FullObservation,
    Observation,
    OnboardGPSObservation,
    OrbitalGymEnv,
    RangeLimitedObservation,
    Side,
    flatten_observations,
    flatten_observations_per_agent,
    make_pursuit_evasion,
)


def seeing(function, **arguments):
    arguments = {"n_guards": 3, "n_bandits": 2, "ic_sampler": scattered(), **arguments}
    return OrbitalGymEnv(
        make_pursuit_evasion(guard_observation_fn=function, bandit_observation_fn=function, **arguments)
    )


def truth(state, side):
    return np.concatenate([state.fleet(side).relative, state.fleet(side.opposite()).relative], axis=-2)


@pytest.mark.parametrize("side", list(Side))
def test_full_observation_lists_the_own_side_first(side):
    env = seeing(FullObservation(make_pursuit_evasion().layout))
    state, outputs = env.reset(0)
    (channel,) = outputs.get(side).obs
    assert (channel.obs == truth(state, side)).all() and channel.visible.all()
    assert_array_equal(channel.obs_matrix, np.eye(6))
    assert_array_equal(channel.obs_noise, 1e-6 * np.eye(6))


def test_gps_sees_itself_with_fresh_independent_noise():
    env, seeds = seeing(OnboardGPSObservation(sigma_gps=0.4)), range(1500)
    state, outputs = env.reset(seeds)
    later = env.step(seeds, state, coasting(env))
    errors = []
    for world, seen, side in (
        (state, outputs, Side.GUARD),
        (state, outputs, Side.BANDIT),
        (later.state, later.outputs, Side.GUARD),
    ):
        (channel,) = seen.get(side).obs
        assert (channel.visible == np.eye(*channel.visible.shape[1:])).all()
        errors.append((channel.obs - truth(world, side)[:, None])[channel.visible].reshape(1500, -1))
    errors = np.hstack(errors)
    assert stats.kstest(errors.ravel(), stats.norm(0, 0.4).cdf).pvalue > 1e-3
    assert np.abs(np.corrcoef(errors.T) - np.eye(48)).max() < 0.11
    assert np.allclose(channel.obs_noise, 0.16 * np.eye(6))


@pytest.mark.parametrize(("dynamics", "k"), [("hcw_rtn", 3), ("hcw_rt", 2)])
def test_the_range_sensor_sees_the_positions_of_near_opponents(dynamics, k):
    env = seeing(RangeLimitedObservation(sensor_range_m=500, sigma_range=0), n_guards=2, **under(dynamics))
    fast = [300, 400, *[0] * (k - 2), 9000]  # exactly at the range, with a rate that must not count as distance
    state = placed(env, [[0, 0], [10, 0]], [fast, [-495, 0]])
    (channel,) = env.reset_from_state(state, 0)[1].guard.obs
    assert channel.visible.tolist() == [[False, False, True, True], [False, False, True, False]]
    assert (channel.obs == truth(state, Side.GUARD)[:, :k]).all()
    assert_array_equal(channel.obs_matrix, np.eye(k, 2 * k))
    assert_array_equal(channel.obs_noise, np.eye(k))


def test_flattening_zeroes_the_unseen():
    first = Observation(np.arange(1.0, 9).reshape(2, 2, 2), np.array([[True, False], [True, True]]))
    second = Observation(np.array([[[np.nan], [10]], [[11], [12]]]), np.array([[False, True], [True, False]]))
    assert flatten_observations((first, second)).tolist() == [1, 2, 0, 0, 5, 6, 7, 8, 0, 10, 11, 0]
    assert flatten_observations_per_agent((first, second)).tolist() == [[1, 2, 0, 0, 0, 10], [5, 6, 7, 8, 11, 0]]


RANGE = RangeLimitedObservation(sensor_range_m=600, sigma_range=2)
SUITE = CompositeObservation([OnboardGPSObservation(), CompositeObservation([RANGE, RANGE])])


def test_each_channel_and_observer_has_its_own_noise():
    _, first, second = seeing(SUITE).reset(0)[1].guard.obs
    assert (first.obs != second.obs).all() and (first.obs[0] != first.obs[1]).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        SUITE,
        lambda *arguments: SUITE(*arguments),
        operant.batched(lambda *arguments: SUITE(*arguments)),
        CompositeObservation([OnboardGPSObservation(), lambda *arguments: RANGE(*arguments), RANGE]),
    ],
    ids=["compiled", "plain", "batched", "mixed"],
)
def test_every_interface_sees_the_same(function):
    env, compiled, seeds = seeing(function), seeing(SUITE), [4, 5, 6]
    result = env.step(seeds, env.reset(seeds)[0], coasting(env))
    assert_identical(result, compiled.step(seeds, compiled.reset(seeds)[0], coasting(env)))
    assert_identical(env.reset(5), row(compiled.reset(seeds), 1))

    side, vehicles = operant.make(env.config, 3, seed=seeds), operant.make_multi(env.config, 3, seed=seeds)
    assert_array_equal(side.reset()[0], flatten_observations(env.reset(seeds)[1].guard.obs).astype(np.float32))
    assert_array_equal(
        side.step(np.zeros((3, 9)))[0], flatten_observations(result.outputs.guard.obs).astype(np.float32)
    )
    vehicles.reset()
    rows = flatten_observations_per_agent(result.outputs.bandit.obs).astype(np.float32)
    assert_array_equal(vehicles.step(np.zeros((3, 5, 3)))[0]["bandit_1"], rows[:, 1])
