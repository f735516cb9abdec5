"""The extended Kalman filter, and the functions and noises that a channel may carry."""

import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.linalg import inv
from numpy.testing import assert_allclose
from orbital.filter_cases import LINEAR, POLAR, RECORDED, covariance, normalized_errors, polar, swing
from orbital.scenarios import INCLINED, SIDES, assert_identical, coasting, row, scattered, under

import operant
from operant import orbital
from operant.orbital import EKFBelief, EKFBeliefUpdater, FilterDynamics, Observation, OrbitalGymEnv, belief_rollout

BELIEF, DV, NOISE = EKFBelief(RECORDED["mean"], RECORDED["cov"]), RECORDED["dv"], RECORDED["process_noise"]


def jacobian(function, x, *arguments):
    """By complex steps, which are exact to rounding."""
    return np.stack([function(x + 1e-30j * e, *arguments).imag * 1e30 for e in np.eye(len(x))], axis=1)


@pytest.mark.parametrize("joseph", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_it_matches_the_information_form_with_exact_jacobians(seed, joseph):
    rng = np.random.default_rng(seed)
    belief = EKFBelief(8 + rng.normal(size=(2, 3, 4)), covariance(rng, 2, 3, 4))
    channels = [
        channel.replace(visible=rng.random((2, 3)) < 0.7, obs_noise=covariance(rng, 2, 3, channel.obs.shape[-1]))
        for channel in (POLAR, LINEAR, POLAR)
    ]
    updated = EKFBeliefUpdater(swing, NOISE, 0.5, joseph)(belief, channels, DV, "guard", 0)
    assert type(updated) is EKFBelief
    for at in np.ndindex(2, 3):
        u = DV[at[0]] * (at[0] == at[1])
        f = jacobian(swing, belief.mean[at], u, 0.5)
        x, p = swing(belief.mean[at], u, 0.5), f @ belief.cov[at] @ f.T + NOISE
        for channel in filter(lambda channel: channel.visible[at], channels):
            measure = channel.obs_fn or channel.obs_matrix.dot
            h, precision = jacobian(measure, x), inv(channel.obs_noise[at])
            p = inv(inv(p) + h.T @ precision @ h)
            x = x + p @ h.T @ precision @ (channel.obs[at] - measure(x))
        assert_allclose(updated.mean[at], x, atol=1e-8)
        assert_allclose(updated.cov[at], p, atol=1e-8)


@pytest.mark.parametrize("joseph", [True, False])
def test_it_matches_orbitalgym(joseph):
    updated = EKFBeliefUpdater(swing, NOISE, 0.5, joseph)(BELIEF, (LINEAR, POLAR), DV, "guard", key=0)
    assert_allclose(updated.mean, RECORDED[f"ekf_mean_{joseph}"], atol=1e-8)
    assert_allclose(updated.cov, RECORDED[f"ekf_cov_{joseph}"], atol=1e-8)


def test_a_state_may_have_any_size():
    """One step of x' = x² + u, then a reading of x³, worked by hand."""
    belief = EKFBelief(np.full((1, 1, 1), 2.0), np.full((1, 1, 1, 1), 0.5))
    cube = Observation(np.full((1, 1, 1), 130), [[True]], None, [[75**2 * 9]], lambda x: x[0] ** 3)
    updated = EKFBeliefUpdater(lambda x, u, dt: x * x + u, [[1]], 1)(belief, [cube], [[1]])
    assert_allclose([updated.mean.item(), updated.cov.item()], [5 + 5 / 150, 4.5], rtol=1e-10)


def test_a_batched_function_gets_all_states_at_once_and_any_function_may_change_its_arguments():
    shapes, result = [], np.empty(4)

    @operant.batched
    def all_at_once(x, u, dt):
        shapes.append((x.shape, u.shape, dt))
        return swing(x, u, dt)

    def careless(x, u, dt):
        result[:] = swing(x, u, dt)
        x[:], u[:] = np.nan, np.nan
        return result

    kept, rows = orbital.tree_map(np.copy, BELIEF), POLAR.replace(obs_fn=operant.batched(lambda x: polar(x[:, :])))
    expected = EKFBeliefUpdater(careless, NOISE, 0.5)(BELIEF, [POLAR], DV)
    assert_allclose(EKFBeliefUpdater(all_at_once, NOISE, 0.5)(BELIEF, [rows], DV).cov, expected.cov, atol=1e-11)
    assert shapes == [((6 * 17, 4), (6 * 17, 2), 0.5)] and kept == BELIEF


@pytest.mark.parametrize("dynamics", ["hcw_rtn", "hcw_rt"])
def test_with_linear_dynamics_it_is_the_linear_filter(dynamics):
    env = OrbitalGymEnv(orbital.make_pursuit_evasion(n_guards=2, **under(dynamics)))
    d, (state, outputs), ours = env.layout.dynamics_state_dim, env.reset(0), FilterDynamics.from_env(env)
    belief = orbital.EKFUniformDefaultInitializer(env.layout, np.arange(d), 9)(state, "guard", 0)
    stm, noise = orbital.hcw_transition(env.mean_motion, 10, d), np.eye(d)
    arguments = belief, [outputs.guard.obs[0].replace(obs_noise=4 * noise)], [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]]
    expected = orbital.KFBeliefUpdater(stm, stm[:, d // 2 :], noise)(*arguments)
    for function in ours, lambda x, u, dt: ours(x, u, dt), FilterDynamics(lambda *a: ours.step(*a), ours.params):
        updated = EKFBeliefUpdater(function, noise, 10)(*arguments)
        assert_allclose(updated.mean, expected.mean, atol=1e-7)
        assert_allclose(updated.cov, expected.cov, atol=1e-9)


def test_inertial_dynamics_carry_a_covariance_as_they_carry_small_offsets():
    start, dynamics = np.array([7e6, 0, 0, 0, 5e3, 5.5e3]), FilterDynamics(orbital.j2_eci_step)
    offset, still = np.array([3, -2, 1, 0.01, 0.02, -0.03]), np.zeros(3)
    belief = EKFBelief(start[None, None], np.outer(offset, offset)[None, None])
    updated = EKFBeliefUpdater(dynamics, np.zeros((6, 6)), 200)(belief, [], [still])
    carried = (dynamics(start + offset, still, 200) - dynamics(start - offset, still, 200)) / 2
    assert_identical(updated.mean[0], orbital.j2_eci_step(start[None], still[None], None, 200))
    assert_allclose(updated.cov[0, 0], np.outer(carried, carried), rtol=1e-5)


def test_its_errors_are_what_its_covariances_say():
    """Each of 400 worlds draws a start from the prior, and noise as the filter is told."""
    rng, worlds, noise, sensor = np.random.default_rng(0), 400, 1e-4 * np.eye(4), np.diag([0.01, 1e-4])
    belief = EKFBelief(np.tile([19.0, 6, 0, 0], (worlds, 1, 1, 1)), np.tile(0.04 * np.eye(4), (worlds, 1, 1, 1, 1)))
    truth = belief.mean + 0.2 * rng.normal(size=belief.mean.shape)
    update = EKFBeliefUpdater(operant.batched(lambda *a: swing(*a)), noise, 0.5)
    for _ in range(12):
        dv = 0.05 * rng.normal(size=(worlds, 1, 2))
        truth = swing(truth, dv[:, None], 0.5) + rng.multivariate_normal(np.zeros(4), noise, (worlds, 1, 1))
        readings = polar(truth) + rng.multivariate_normal(np.zeros(2), sensor, (worlds, 1, 1))
        seen = rng.random((worlds, 1, 1)) < 0.8
        belief = update(belief, [Observation(readings, seen, None, sensor, operant.batched(lambda x: polar(x)))], dv)
        error = normalized_errors(belief.mean - truth, belief.cov).mean()
        assert error == pytest.approx(4, abs=4 * np.sqrt(2 * 4 / worlds))


@dataclass
class Distance:
    """A callable dataclass, which is also a tree of arrays."""

    origin: np.ndarray

    def __call__(self, x):
        return np.sqrt(((x[:3] - self.origin) ** 2).sum(keepdims=True))


def ranging(make_function):
    def sensor(state, actions, side, config, seed, t):
        function = make_function(state.fleet(side).rtn[0, :3] + 50)
        truth = np.concatenate([state.fleet(side).rtn, state.fleet(side.opposite()).rtn])
        noise = np.array([1.0, 1 + truth[1, 0] ** 2 / 1e4]).reshape(1, 2, 1, 1)
        return (Observation([[function(x) for x in truth]], [[True, truth[1, 0] > 0]], None, noise, function),)

    return sensor


SHARED = Distance(np.array([1.0, 2, 3]))


@pytest.mark.slow
@pytest.mark.parametrize("make_function", [Distance, lambda at: lambda x: Distance(at)(x), lambda at: SHARED])
def test_each_world_of_a_rollout_keeps_its_own_obs_fn_and_noises(make_function):
    sensor = orbital.CompositeObservation([ranging(make_function), orbital.OnboardGPSObservation()])
    arguments = {"action_frame": "rtn", "reference_orbit": INCLINED, "ic_sampler": scattered(), **under("j2_eci")}
    env = OrbitalGymEnv(orbital.make_pursuit_evasion(guard_observation_fn=sensor, **arguments))
    start, update = (
        orbital.EKFFromTruthInitializer(env.layout, 4),
        EKFBeliefUpdater(FilterDynamics.from_env(env), np.eye(6), 10),
    )

    def play(seed, update=update):
        players = SIDES.map(lambda _: orbital.LeadInterceptPursuer())
        return belief_rollout(env, players, None, SIDES.map(lambda _: start), SIDES.map(lambda _: update), seed, 3)[1]

    batch = play([4, 5, 6])
    assert_identical(play([4, 5, 6], lambda *arguments: update(*arguments)), batch)
    for k in range(3):
        assert_identical(row(batch, k), play(4 + k))
    state = env.reset(0)[0]
    channel = env.step(0, state, coasting(env)).outputs.guard.obs[0]
    assert channel.obs_noise.shape == (1, 2, 1, 1) and channel.obs_fn(np.zeros(6)).shape == (1,)


def test_an_updater_can_be_pickled_and_an_older_channel_opened():
    update = EKFBeliefUpdater(
        FilterDynamics.from_env(OrbitalGymEnv(orbital.ScenarioConfig(**under("hcw_rt")))), NOISE, 3
    )
    older = LINEAR.replace()
    del vars(older)["obs_fn"], vars(older)["visibility_score_fn"]
    copy, channel = pickle.loads(pickle.dumps((update, older)))
    assert channel == LINEAR
    assert_identical(copy(BELIEF, [channel], DV), update(BELIEF, [LINEAR], DV))


def test_what_is_not_visible_may_hold_anything():
    hidden = ~LINEAR.visible
    obs, noise = LINEAR.obs.copy(), LINEAR.obs_noise.copy()
    obs[hidden], noise[hidden] = np.nan, np.inf
    never = POLAR.replace(visible=np.zeros((2, 3)), obs_fn=lambda x: 1 / 0)
    update = EKFBeliefUpdater(swing, NOISE, 0.5)
    assert_identical(
        update(BELIEF, [LINEAR.replace(obs=obs, obs_noise=noise), never], DV), update(BELIEF, [LINEAR], DV)
    )


UPDATE = EKFBeliefUpdater(swing, NOISE, 0.5)
REFUSED = {
    r"process_noise must have shape \(d, d\)": lambda: replace(UPDATE, process_noise=np.ones(4)),
    "process_noise must be symmetric and positive": lambda: replace(UPDATE, process_noise=[[1, 2], [2, 1]]),
    r"but holds \[\[1.0, 0.5\], \[0.0, 1.0\]\]": lambda: replace(UPDATE, process_noise=[[1, 0.5], [0, 1]]),
    r"but holds \[\[-1.0\]\]": lambda: replace(UPDATE, process_noise=[[-1]]),
    "dt is nan": lambda: replace(UPDATE, dt=np.nan),
    "use_joseph_form": lambda: replace(UPDATE, use_joseph_form="yes"),
    "dynamics_fn must be callable": lambda: replace(UPDATE, dynamics_fn=np.eye(4)),
    r"Pass FilterDynamics\(step, params\)": lambda: replace(UPDATE, dynamics_fn=orbital.hcw_rt_step),
    "params must be an object with a mean_motion": lambda: FilterDynamics(orbital.hcw_rt_step),
    "has states of 6 components, but process_noise is for 4": lambda: replace(
        UPDATE, dynamics_fn=FilterDynamics.from_env(OrbitalGymEnv(orbital.ScenarioConfig()))
    ),
    r"dynamics_fn must have shape \(4,\), but has \(\)": lambda: replace(UPDATE, dynamics_fn=lambda *_: 1.0)(
        BELIEF, [], DV
    ),
    r"dynamics_fn must have shape \(102, 4\)": lambda: replace(
        UPDATE, dynamics_fn=operant.batched(lambda x, u, dt: x[0])
    )(BELIEF, [], DV),
    r"obs_fn\[1\] is nan": lambda: UPDATE(BELIEF, [POLAR.replace(obs_fn=lambda x: np.array([1, np.nan]))], DV),
    r"channels\[1\].obs_fn must be a function": lambda: UPDATE(BELIEF, [POLAR, POLAR.replace(obs_fn=3)], DV),
    r"channels\[0\].obs\[0, 1, 0\] is nan": lambda: UPDATE(BELIEF, [POLAR.replace(obs=np.nan * POLAR.obs)], DV),
    "obs_noise must be symmetric": lambda: UPDATE(BELIEF, [LINEAR.replace(obs_noise=-LINEAR.obs_noise)], DV),
    r"or \(2, 3, 3, 3\), but has \(3, 3, 3\)": lambda: UPDATE(
        BELIEF, [LINEAR.replace(obs_noise=LINEAR.obs_noise[0])], DV
    ),
    r"applied_dv must have shape \(2, 3\) or \(2, 2\)": lambda: UPDATE(BELIEF, [], DV[0]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_refused(message):
    with pytest.raises(ValueError, match=message):
        REFUSED[message]()
