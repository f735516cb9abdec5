"""The particle filter, against NumPy, against the Kalman filter and against orbitalgym."""

import hashlib
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.linalg import inv
from numpy.testing import assert_allclose, assert_array_equal
from orbital.filter_cases import LINEAR, POLAR, RECORDED, covariance, normalized_errors, polar, swing
from orbital.scenarios import SIDES, assert_identical, coasting, placed, row, scattered, under

import operant
from operant import orbital
from operant.orbital import (
    BySide,
    FilterDynamics,
    Hard,
    Observation,
    Off,
    OrbitalGymEnv,
    ParticleFilterBelief,
    ParticleFilterBeliefUpdater,
    ParticleFilterFromTruthInitializer,
    ParticleFilterRingInitializer,
    ParticleFilterTrackedInitializer,
    PFTeamFusion,
    Soft,
    belief_rollout,
)

DV, NOISE = RECORDED["dv"], RECORDED["process_noise"]
STILL, SWING = operant.batched(lambda x, u, dt: x), operant.batched(lambda *arguments: swing(*arguments))


def belief_of(particles, weights=1.0):
    weights, pairs = np.broadcast_to(weights, particles.shape[:-1]), particles.shape[:-2]
    with np.errstate(divide="ignore"):
        log_weights = np.log(weights / weights.sum(axis=-1, keepdims=True))
    return ParticleFilterBelief(particles, log_weights, np.ones(pairs), np.ones(pairs), np.zeros(pairs, bool))


def cloud_covariance(particles, log_weights):
    weights = np.exp(log_weights)[..., None]
    centred = particles - (weights * particles).sum(axis=-2, keepdims=True)
    return (weights * centred).swapaxes(-1, -2) @ centred


def assert_standard_normal(rows):
    """Every mean, covariance and fourth moment of the columns is within five standard errors."""
    error = 5 / np.sqrt(len(rows))
    assert_allclose(rows.mean(axis=0), 0, atol=error)
    assert_allclose(rows.T @ rows / len(rows), np.eye(rows.shape[1]), atol=np.sqrt(2) * error)
    assert_allclose((rows**4).mean(axis=0), 3, atol=np.sqrt(96) * error)


def whitened(rows, cov):
    return rows @ inv(np.linalg.cholesky(cov)).T


BELIEF = belief_of(RECORDED["particles"], np.exp(RECORDED["log_weights"]))
UPDATE = ParticleFilterBeliefUpdater(SWING, NOISE, 0.5, n_eff_threshold=0)
SUITE = orbital.CompositeObservation([orbital.OnboardGPSObservation(), orbital.RangeLimitedObservation(None, 500, 3.0)])


def game(dynamics="hcw_rtn", **arguments):
    arguments = {"n_guards": 2, "ic_sampler": scattered(), "capture_distance_m": 0, **under(dynamics), **arguments}
    return OrbitalGymEnv(
        orbital.make_pursuit_evasion(guard_observation_fn=SUITE, bandit_observation_fn=SUITE, **arguments)
    )


def test_linear_channels_give_the_textbook_weights_and_proposal():
    rng, count = np.random.default_rng(0), 6001
    belief = belief_of(6 + rng.normal(size=(2, 3, count, 4)) @ covariance(rng, 4), rng.random((2, 3, count)))
    second = Observation(rng.normal(size=(2, 3, 2)), POLAR.visible, rng.normal(size=(2, 4)), covariance(rng, 2))
    updated = UPDATE(belief, [LINEAR, second], DV, "guard", 0)
    for at in np.ndindex(2, 3):
        x, log_weights = swing(belief.particles[at], DV[at[0]] * (at[0] == at[1]), 0.5), belief.log_weights[at]
        centre, spread = x, NOISE
        if (seen := np.repeat([LINEAR.visible[at], second.visible[at]], [3, 2])).any():
            h, z = np.vstack([LINEAR.obs_matrix, second.obs_matrix])[seen], np.r_[LINEAR.obs[at], second.obs[at]][seen]
            r = np.block([[LINEAR.obs_noise[at], np.zeros((3, 2))], [np.zeros((2, 3)), second.obs_noise]])[seen][
                :, seen
            ]
            p = (4 / (count * 6)) ** (2 / 8) * cloud_covariance(x, log_weights) + NOISE
            log_weights = log_weights - normalized_errors(z - x @ h.T, h @ p @ h.T + r) / 2
            spread = inv(inv(p) + h.T @ inv(r) @ h)
            centre = (x @ inv(p) + z @ inv(r) @ h) @ spread
        log_weights = log_weights - np.logaddexp.reduce(log_weights)
        weights = np.exp(log_weights)
        assert_allclose(updated.log_weights[at], log_weights, atol=1e-9)
        assert_allclose(updated.n_eff[at], 1 / (weights @ weights), rtol=1e-9)
        assert_allclose(updated.weight_entropy[at], -weights @ log_weights, rtol=1e-9)
        assert_allclose(updated.mean[at], weights @ updated.particles[at], rtol=1e-9)
        assert_standard_normal(whitened(updated.particles[at] - centre, spread))
    assert not updated.resampled.any()


@pytest.mark.parametrize(("mode", "name"), [(Off(), "off"), (Hard(), "hard"), (Soft([0.7]), "soft"), (Off(), "linear")])
def test_the_weights_are_orbitalgyms(mode, name):
    """Two terms of 1e-6 set the tolerance: the noise floor's draws, and a share by which orbitalgym inflates S."""
    linear = name == "linear"
    channels = [LINEAR, LINEAR.replace(obs=LINEAR.obs + 1, visible=POLAR.visible)] if linear else [POLAR]
    updated = replace(UPDATE, process_noise=linear * NOISE, negative_info=mode)(BELIEF, channels, DV, "guard", key=0)
    for part in "log_weights", "n_eff", "weight_entropy":
        assert_allclose(getattr(updated, part), RECORDED[f"{name}_{part}"], atol=1e-4)


@pytest.mark.parametrize("mark", [lambda f: f, operant.batched])
@pytest.mark.parametrize("mode", [Hard(), Soft([5, 0.01]), Soft([5, 2])])
def test_nonlinear_channels_and_misses_weigh_the_particles_where_they_end(mode, mark):
    shapes = set()

    def score(particles):
        shapes.add(particles.shape)
        return 9 - particles[..., 0]

    noises = covariance(np.random.default_rng(0), 2, 3, 2)
    channel = POLAR.replace(obs_noise=noises, obs_fn=mark(lambda x: polar(x)), visibility_score_fn=mark(score))
    updated = replace(UPDATE, negative_info=mode)(BELIEF, [LINEAR, channel], DV, seed=1)
    before = UPDATE(BELIEF, [LINEAR], DV, seed=1)
    assert_identical(updated.particles, before.particles)
    assert shapes == {(1, 2, 3, 9, 4) if mark is operant.batched else (2, 3, 9, 4)}

    c, residuals = 9 - before.particles[..., 0], POLAR.obs[:, :, None] - polar(before.particles)
    missed = np.log(1e-12) * (c > 0) if mode == Hard() else -np.logaddexp(0, c / mode.softness_per_channel[1])
    seen = -normalized_errors(residuals, noises[:, :, None]) / 2
    expected = before.log_weights + np.where(POLAR.visible[..., None], seen, missed)
    assert_allclose(updated.log_weights, expected - np.logaddexp.reduce(expected, -1, keepdims=True), atol=1e-11)


@pytest.mark.parametrize("count", [1, 2, 31, 200])
def test_resampling_is_systematic_and_unbiased(count):
    rng, seeds = np.random.default_rng(count), 500
    weights = rng.random(count) ** 4 * (np.arange(count) % 3 == (count > 2))
    belief = belief_of(np.arange(count, dtype=float).reshape(1, 1, -1, 1) * [1, -1], weights)
    update = ParticleFilterBeliefUpdater(STILL, np.zeros((2, 2)), 1, n_eff_threshold=1.5)
    updated = update(belief, [], np.zeros((1, 1)), seed=range(seeds))
    assert_allclose(updated.particles.sum(axis=-1), 0, atol=1e-4)
    copies = (updated.particles[:, 0, 0, :, :1].round() == np.arange(count)).sum(axis=1)
    expected = count * weights / weights.sum()
    assert (abs(copies - expected) < 1).all() and updated.resampled.all()
    assert_allclose(copies.mean(axis=0), expected, atol=5 * 0.5 / np.sqrt(seeds))
    assert_allclose(updated.log_weights, -np.log(count))
    assert_allclose(updated.n_eff, count**2 / (expected @ expected))


def test_only_clouds_below_the_threshold_are_resampled_and_jittered():
    count, direction = 4000, np.array([1.0, 2, 3, 4])
    weights = np.arange(count) < np.array([[[count // 2], [count // 2 - 1]]])
    belief = belief_of(np.zeros((1, 2, count, 4)), weights)
    updated = ParticleFilterBeliefUpdater(STILL, NOISE, 1, resample_jitter_scale=30)(belief, [], DV[:1], seed=0)
    assert updated.resampled.tolist() == [[False, True]] and updated.n_eff.tolist() == [[2000, 1999]]
    assert_allclose(updated.log_weights[0, 0], belief.log_weights[0, 0])
    assert_standard_normal(whitened(updated.particles[0, 0], NOISE))
    assert_standard_normal(whitened(updated.particles[0, 1], 901 * NOISE))

    singular = ParticleFilterBeliefUpdater(STILL, 1e6 * np.outer(direction, direction) / 3, 1, n_eff_threshold=0)
    draws = singular(belief, [], DV[:1], seed=0).particles[0, 0] / direction
    assert_allclose(draws - draws[:, :1], 0, atol=1e-3)
    assert_standard_normal(draws[:, :1] * np.sqrt(3e-6))


def test_every_draw_is_independent_even_under_one_seed():
    env = game()
    state, update = env.reset(0)[0], ParticleFilterBeliefUpdater(STILL, np.eye(6), 1)
    first = ParticleFilterFromTruthInitializer(env.layout, 2048, 1)(state, "bandit", [0, 1])
    second = update(first, [], np.zeros((2, 1, 3)), seed=[0, 1])
    truth = np.concatenate([state.bandits.rtn, state.guards.rtn])[:, None]
    draws = np.moveaxis([first.particles - truth, second.particles - first.particles], -2, 0).reshape(2, 1024, -1)
    assert_standard_normal(np.hstack(draws))


def test_its_errors_are_what_its_clouds_say_and_it_nears_the_kalman_filter():
    """The kernels widen each update's prior by a share of the cloud, so the Kalman filter is widened alike."""
    rng, worlds, count, h = np.random.default_rng(0), 200, 1000, np.eye(2, 4)
    dynamics = FilterDynamics.from_env(game("hcw_rt"))
    stm = orbital.hcw_transition(dynamics.params.mean_motion, 10, 4)
    prior, noise, sensor = np.array([3, 3, 0.1, 0.1]), np.diag([4, 4, 0.01, 0.01]), 9 * np.eye(2)
    truth = prior * rng.normal(size=(worlds, 1, 1, 4))
    belief = belief_of(prior * rng.normal(size=(worlds, 1, 1, count, 4)))
    mean, cov = np.zeros(truth.shape), np.diag(prior**2)
    update, widening = ParticleFilterBeliefUpdater(dynamics, noise, 10), 1 + (4 / (6 * count)) ** 0.25
    for step in range(8):
        truth = truth @ stm.T + rng.multivariate_normal(np.zeros(4), noise, (worlds, 1, 1))
        z = truth[..., :2] + 3 * rng.normal(size=(worlds, 1, 1, 2))
        channel = Observation(z, np.ones((worlds, 1, 1)), h, sensor)
        belief = update(belief, [channel], np.zeros((worlds, 1, 2)), seed=step)
        mean, cov = mean @ stm.T, inv(inv(widening * stm @ cov @ stm.T + noise) + h.T @ inv(sensor) @ h)
        mean = mean + (z - mean[..., :2]) @ (cov @ h.T @ inv(sensor)).T
    spread = cloud_covariance(belief.particles, belief.log_weights)
    assert_allclose(whitened(whitened(spread.mean(axis=(0, 1, 2)), cov).T, cov), np.eye(4), atol=0.03)
    assert normalized_errors(belief.mean - mean, cov).mean() < 0.05
    # The widening makes it cautious, by no more than its own factor.
    margin = 4 * np.sqrt(2 * 4 / worlds)
    assert 4 / widening - margin < normalized_errors(belief.mean - truth, spread).mean() < 4 + margin


@pytest.mark.parametrize("dynamics", ["hcw_rtn", "hcw_rt"])
def test_the_initializers_draw_their_priors(dynamics):
    env, count = game(dynamics, n_bandits=3), 3000
    state, d, n = env.reset(0)[0], env.layout.dynamics_state_dim, env.mean_motion
    truth = np.concatenate([state.bandits.relative, state.guards.relative])[:, None]
    starts = (
        ParticleFilterFromTruthInitializer(env.layout, count, 0.5),
        ParticleFilterTrackedInitializer(env.layout, count, 30, 0.1, 0.5),
        ParticleFilterRingInitializer(env.layout, [100, 200], n, count, 0.5, [0, -70]),
    )
    exact, tracked, ring = beliefs = [start(state, "bandit", 1) for start in starts]
    for start, belief in zip(starts, beliefs, strict=True):
        assert belief.particles.shape == (3, 5, count, d) and (belief.n_eff == count).all()
        assert_allclose(belief.weight_entropy, np.full((3, 5), np.log(count)))
        assert_allclose(belief.log_weights, np.full((3, 5, count), -np.log(count)))
        assert belief.resampled.dtype == bool and not belief.resampled.any()
        assert_standard_normal((belief.particles - truth)[:, :3].reshape(-1, d) / 0.5)
        assert_identical(row(start(env.reset([3, 0])[0], "bandit", [2, 1]), 1), belief)
        assert_identical(row(pickle.loads(pickle.dumps(start))(state, "bandit", key=[2, 1]), 1), belief)
    assert_standard_normal((exact.particles - truth)[:, 3:].reshape(-1, d) / 0.5)
    assert_standard_normal((tracked.particles - truth)[:, 3:].reshape(-1, d) / np.repeat([30, 0.1], d // 2))

    x, radius, offset = ring.particles[:, 3:], np.array([[100], [200]]), np.array([[0], [-70]])
    phase = np.arctan2((x[..., 1] - offset) / 2, -x[..., 0])
    s, c, zero = radius * np.sin(phase), radius * np.cos(phase), [0 * phase] * (d == 6)
    assert_allclose(x, np.stack([-c, 2 * s + offset, *zero, n * s, 2 * n * c, *zero], axis=-1), atol=1e-10)
    assert_allclose(np.sort(phase, axis=None), np.linspace(-np.pi, np.pi, phase.size), atol=4 * np.pi / phase.size**0.5)


@pytest.mark.parametrize("dynamics", ["hcw_rtn", "hcw_rt", "j2_eci"])
def test_the_range_sensor_scores_by_the_true_observers_of_its_own_step(dynamics):
    env = game(dynamics)
    d, state = env.layout.dynamics_state_dim, env.reset([0, 1])[0]
    result, particles = (
        env.step([0, 1], state, coasting(env)),
        300 * np.random.default_rng(0).normal(size=(2, 2, 3, 5, d)),
    )
    direct = SUITE(result.state, None, "guard", env.config, 0, 0)[1]
    single = env.step(1, row(state, 1), coasting(env)).outputs.guard.obs[1]
    env.reset([2, 3]), env.reset(2)
    gps, channel = pickle.loads(pickle.dumps(result.outputs.guard.obs))
    expected = 500 - np.linalg.norm(
        (particles - result.state.guards.relative[:, :, None, None])[..., : d // 2], axis=-1
    )
    expected[:, :, :2] = -1e30
    assert gps.visibility_score_fn is None
    for each in channel, direct, result.outputs.guard.obs[1]:
        assert_allclose(each.visibility_score_fn(particles), expected, atol=1e-10)
    for each in single, row(channel, 1):
        assert_allclose(each.visibility_score_fn(particles[1]), expected[1], atol=1e-10)
    with pytest.raises(ValueError, match=rf"particles must have shape \(2, G \+ B, K, {d}\)"):
        single.visibility_score_fn(particles[0, 0])


def test_a_sensor_that_sees_nothing_empties_its_range():
    env = game(n_guards=1)
    state, outputs = env.reset_from_state(placed(env, [[400]], [[-400]]), 0)
    belief = ParticleFilterRingInitializer(env.layout, 400, env.mean_motion, 2000)(state, "guard", 0)
    update = ParticleFilterBeliefUpdater(STILL, np.zeros((6, 6)), 10)

    def weight_in_range(mode):
        updated = replace(update, negative_info=mode)(belief, outputs.guard.obs, np.zeros((1, 3)), seed=0)
        assert_allclose(updated.mean[0, 0], state.guards.rtn[0], atol=1e-3)
        inside = np.linalg.norm(updated.particles[0, 1, :, :3] - [400, 0, 0], axis=1) < 500
        return np.exp(updated.log_weights[0, 1]) @ inside

    assert 0 < weight_in_range(Hard()) < 1e-12 < weight_in_range(Soft([1, 30])) < 0.02 < 0.1 < weight_in_range(Off())


def test_fusion_pools_the_marked_observers_clouds_of_each_opponent():
    rng, count = np.random.default_rng(0), 50
    labels = np.arange(3 * 5 * count, dtype=float).reshape(3, 5, count, 1) * [1, 2]
    belief = belief_of(labels, rng.random((3, 5, count)) ** 3)
    kept, fused = orbital.tree_map(np.copy, belief), PFTeamFusion()(belief, np.array([True, False, True]))
    assert belief == kept and fused == PFTeamFusion()(belief, [1, 0, 1])
    expected = orbital.tree_map(np.copy, belief)
    for opponent in 3, 4:
        pooled, shares = np.vstack(labels[::2, opponent]), np.exp(belief.log_weights[::2, opponent]).ravel() / 2
        expected.particles[::2, opponent] = pooled[np.searchsorted(shares.cumsum(), (np.arange(count) + 0.5) / count)]
    assert_allclose(fused.log_weights[::2, 3:], -np.log(count))
    expected.log_weights[::2, 3:] = fused.log_weights[::2, 3:]
    assert_identical(fused, expected)
    both = PFTeamFusion()(orbital.tree_map(lambda *rows: np.stack(rows), belief, belief), [[0, 1, 0], [1, 0, 1]])
    assert_identical((row(both, 0), row(both, 1)), (belief, fused))


def tracked(env, seed, wrap=lambda function: function, dynamics=None, sync=None):
    d = env.layout.dynamics_state_dim
    start = ParticleFilterTrackedInitializer(env.layout, 37, 80, 0.1)
    update = ParticleFilterBeliefUpdater(
        dynamics or FilterDynamics.from_env(env), 1e-3 * np.eye(d), 10, 0.7, 0.5, Soft([1, 20])
    )
    parts = [SIDES.map(lambda _, part=part: wrap(part)) for part in (start, update)]
    players, sync = SIDES.map(lambda _: orbital.LeadInterceptPursuer(0.5)), sync or BySide(wrap(PFTeamFusion()), None)
    return belief_rollout(env, players, None, *parts, seed, 5, team_sync_fns=sync)


@pytest.mark.slow
@pytest.mark.parametrize("dynamics", ["hcw_rtn", "hcw_rt"])
def test_rows_of_a_batch_and_python_functions_give_the_same_bits(dynamics):
    env = game(dynamics, capture_distance_m=400)
    batch, ours = tracked(env, range(6)), FilterDynamics.from_env(env)
    assert len(set(orbital.episode_mask(batch[0]).sum(axis=1))) > 1
    assert 0 < batch[1].guard.resampled.mean() < 1
    assert_identical(row(batch, 4), tracked(env, 4))
    assert_identical(row(batch[1].guard.mean, 4), tracked(env, 4)[1].guard.mean)
    assert_identical(tracked(env, range(6), wrap=lambda f: lambda *arguments: f(*arguments)), batch)
    assert_identical(tracked(env, range(6), dynamics=operant.batched(lambda *arguments: ours(*arguments))), batch)


def test_the_bits_are_the_same_on_every_machine():
    beliefs = tracked(game(), 0)[1].guard
    arrays = beliefs.particles, beliefs.log_weights, beliefs.n_eff, beliefs.weight_entropy, beliefs.mean
    assert hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16] == "56e884ab1bb341e6"


def test_a_rollout_syncs_a_team_before_it_acts_and_then_freezes():
    env, contacts = game(max_horizon_s=30), []

    def fuse(belief, contact):
        contacts.append(contact)
        return PFTeamFusion()(belief, contact)

    traj, beliefs = tracked(env, 0, sync=BySide(fuse, None))
    assert_array_equal(contacts[0], [True, True], strict=True)
    assert_identical(beliefs.guard.particles[:, 0, 2], beliefs.guard.particles[:, 1, 2])
    assert_identical(row(beliefs, 3), row(beliefs, 4))
    pursuer = orbital.LeadInterceptPursuer(0.5, n_vehicles=2, command_cls=env.guard_command_cls)
    assert_identical(pursuer(None, beliefs.guard, 0, 0)[0], traj.sides.guard.action)
    alone = tracked(env, 0, sync=BySide(None, None))[1].guard
    assert (alone.particles[:, 0, 2] != alone.particles[:, 1, 2]).all()


ENV = game("hcw_rt", n_bandits=3)
FAST = replace(UPDATE, dynamics_fn=FilterDynamics.from_env(ENV))


def spoiled(name, index, value):
    array = getattr(BELIEF, name).copy()
    array[index] = value
    return BELIEF.replace(**{name: array})


def scored(function, mode):
    return replace(UPDATE, negative_info=mode)(BELIEF, [POLAR.replace(visibility_score_fn=function)], DV)


REFUSED = {
    "n_particles is 0": lambda: ParticleFilterFromTruthInitializer(ENV.layout, 0),
    "n_particles is 2.5": lambda: ParticleFilterFromTruthInitializer(ENV.layout, 2.5),
    "sigma_pos_m is -1": lambda: ParticleFilterTrackedInitializer(ENV.layout, 5, -1, 1),
    "layout must be StateLayout": lambda: ParticleFilterFromTruthInitializer(ENV, 5),
    "each of the 2 or 3 opponents, but has 4": lambda: ParticleFilterRingInitializer(ENV.layout, [1] * 4, 1e-3, 5),
    "each of the 3 opponents, but has 2": lambda: ParticleFilterRingInitializer(ENV.layout, [1, 2], 1e-3, 5)(
        ENV.reset(0)[0], "guard", 0
    ),
    "n_eff_threshold is -1": lambda: replace(UPDATE, n_eff_threshold=-1),
    "negative_info must be Off or Hard or Soft": lambda: replace(UPDATE, negative_info=Hard),
    r"softness_per_channel\[1\] is 0": lambda: Soft([1, 0]),
    "one number for each channel": lambda: Soft(3.0),
    "each of the 1 channels, but has 2": lambda: scored(abs, Soft([1, 1])),
    "needs a channel with a visibility_score_fn": lambda: scored(None, Hard()),
    r"visibility_score_fn must have shape \(2, 3, 9\)": lambda: scored(abs, Hard()),
    r"visibility_score_fn\[0, 0, 0\] is nan": lambda: scored(lambda p: np.nan * p[..., 0], Hard()),
    "0's filter of object 0 is left with no finite particle": lambda: scored(lambda p: np.inf + p[..., 0], Soft([1])),
    "singular for observer 0's filter of object 1": lambda: UPDATE(
        BELIEF, [POLAR.replace(obs_noise=np.zeros((2, 2)))], DV
    ),
    r"observer 0's filter of object 0 cannot use channels\[0\]": lambda: UPDATE(
        BELIEF, [LINEAR.replace(obs_noise=np.zeros((3, 3)), obs_matrix=np.zeros((3, 4)))], DV
    ),
    r"belief.particles\[0, 0, 3, 1\] is nan": lambda: FAST(spoiled("particles", (0, 0, 3, 1), np.nan), [LINEAR], DV),
    r"belief.particles\[1, 0, 3, 1\] is inf": lambda: FAST(spoiled("particles", (1, 0, 3, 1), np.inf), [], DV),
    r"belief.log_weights\[1, 2, 8\] is nan": lambda: FAST(spoiled("log_weights", (1, 2, 8), np.nan), [], DV),
    r"largest of belief.log_weights\[1, 2\] is -inf": lambda: PFTeamFusion()(
        spoiled("log_weights", (1, 2), -np.inf), [1, 1]
    ),
    r"particles must have shape \(N, G \+ B, K, 4\)": lambda: FAST(belief_of(np.ones((2, 3, 9, 6))), [], DV),
    "belief must be ParticleFilterBelief": lambda: PFTeamFusion()(orbital.KFBelief(0, 0), [1, 1]),
    r"contact must have shape \(2,\)": lambda: PFTeamFusion()(BELIEF, [1, 1, 1]),
    r"contact\[1\] is 2": lambda: PFTeamFusion()(BELIEF, [0, 2]),
    "team_sync_fns must be BySide": lambda: tracked(ENV, 0, sync=PFTeamFusion()),
    "team_sync_fns.guard must be a function or an instance": lambda: tracked(ENV, 0, sync=BySide(PFTeamFusion, None)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_refused(message):
    with pytest.raises(ValueError, match=message):
        REFUSED[message]()


def test_clouds_and_histories_beyond_the_memory_are_refused_at_once():
    with pytest.raises(operant.TooLargeError, match="100,000 clouds of 16,777,216 particles"):
        ParticleFilterFromTruthInitializer(ENV.layout, 2**24)(ENV.reset(0)[0], "guard", range(10_000))
    parts = [
        SIDES.map(lambda _, part=part: part) for part in (ParticleFilterFromTruthInitializer(ENV.layout, 10**4), FAST)
    ]
    with pytest.raises(operant.TooLargeError, match="Use fewer seeds or steps"):
        belief_rollout(ENV, SIDES.map(lambda _: orbital.ZeroControl()), None, *parts, 0, 10**6)
