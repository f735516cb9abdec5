"""The Kalman belief, against the information form of the filter."""

import numpy as np
import pytest
from numpy.linalg import inv
from numpy.testing import assert_allclose
from orbital.filter_cases import covariance, normalized_errors
from orbital.scenarios import INCLINED, SIDES, assert_identical, commands, row, scattered, under

from operant import orbital
from operant.orbital import (
    BySide,
    KFBelief,
    KFBeliefUpdater,
    KFFromTruthInitializer,
    KFUniformDefaultInitializer,
    Observation,
    OrbitalGymEnv,
    Side,
    hcw_transition,
)
from operant.orbital.policies import LeadInterceptPursuer
from operant.orbital.rollout import belief_rollout, episode_mask


@pytest.mark.parametrize("joseph", [True, False])
@pytest.mark.parametrize("d", [4, 6])
def test_the_filter_matches_the_information_form(d, joseph):
    rng = np.random.default_rng(d)
    stm, control, process = rng.normal(size=(d, d)), rng.normal(size=(d, d // 2)), covariance(rng, d)
    belief, dv = KFBelief(rng.normal(size=(2, 5, d)), covariance(rng, 2, 5, d)), rng.normal(size=(2, 3))
    channels = [
        Observation(rng.normal(size=(2, 5, k)), rng.random((2, 5)) < 0.6, rng.normal(size=(k, d)), covariance(rng, k))
        for k in (2, 7)
    ]
    kept = orbital.tree_map(np.copy, belief)
    updated = KFBeliefUpdater(stm, control, process, joseph)(belief, channels, dv, Side.GUARD, 0)
    assert belief == kept
    for at in np.ndindex(2, 5):
        information = inv(stm @ belief.cov[at] @ stm.T + process)
        weighted = information @ (stm @ belief.mean[at] + (at[0] == at[1]) * control @ dv[at[0], : d // 2])
        for channel in channels:
            weight = channel.visible[at] * channel.obs_matrix.T @ inv(channel.obs_noise)
            information, weighted = information + weight @ channel.obs_matrix, weighted + weight @ channel.obs[at]
        assert_allclose(updated.cov[at], inv(information), rtol=1e-9, atol=1e-11)
        assert_allclose(updated.mean[at], inv(information) @ weighted, rtol=1e-9, atol=1e-11)


SUITE = orbital.CompositeObservation([orbital.OnboardGPSObservation(), orbital.RangeLimitedObservation(None, 1e4, 3.0)])
CHASERS = SIDES.map(lambda _: LeadInterceptPursuer(0.1))


def filtered(seed, steps, sensor=SUITE, wrap=lambda function: function, **arguments):
    arguments = {"n_guards": 2, "ic_sampler": scattered(), "capture_distance_m": 0, **arguments}
    env = OrbitalGymEnv(
        orbital.make_pursuit_evasion(guard_observation_fn=sensor, bandit_observation_fn=sensor, **arguments)
    )
    stm = hcw_transition(env.mean_motion, 10)
    updater = KFBeliefUpdater(stm, stm[:, 3:], np.zeros((6, 6)))
    starts = (
        KFUniformDefaultInitializer(env.layout, np.zeros(6), [1e6] * 3 + [1] * 3),
        KFFromTruthInitializer(env.layout, 1),
    )
    result = belief_rollout(
        env, CHASERS, None, BySide(*map(wrap, starts)), SIDES.map(lambda _: wrap(updater)), seed, steps
    )
    return env, updater, *result


def test_a_belief_rollout_shows_policies_the_belief_from_before_each_step():
    env, updater, traj, beliefs = filtered(3, 6, max_horizon_s=40)
    assert episode_mask(traj).sum() == 4
    assert not beliefs.guard.mean[0].any() and (beliefs.guard.cov[0] == np.diag([1e6] * 3 + [1] * 3)).all()
    state, outputs = env.reset(3)
    assert_identical(beliefs.bandit.mean[0, 0], np.concatenate([state.bandits.rtn, state.guards.rtn]))
    pursuer = LeadInterceptPursuer(0.1, n_vehicles=2, command_cls=env.guard_command_cls)
    for t in range(4):
        assert_identical(traj.sides.guard.obs[t], orbital.flatten_observations(outputs.guard.obs))
        assert_identical(row(traj.sides.guard.action, t), pursuer(None, row(beliefs.guard, t), 0, 0)[0])
        result = env.step(3, state, commands(env, traj.sides.guard.action.dv[t], traj.sides.bandit.action.dv[t]))
        state, outputs = result.state, result.outputs
        expected = updater(row(beliefs.guard, t), outputs.guard.obs, result.info["applied_dv"].guard, Side.GUARD, 0)
        assert_identical(row(beliefs.guard, t + 1), expected)
    assert_identical(row(beliefs, 5), row(beliefs, 4))


def test_rows_of_a_batch_and_python_functions_give_the_same_bits():
    batch = filtered(range(5), 8, capture_distance_m=500)[2:]
    assert len(set(episode_mask(batch[0]).sum(axis=1))) > 1
    assert_identical(row(batch, 3), filtered(3, 8, capture_distance_m=500)[2:])
    in_python = filtered(range(5), 8, lambda *a: SUITE(*a), lambda f: lambda *a: f(*a), capture_distance_m=500)
    assert_identical(in_python[2:], batch)


@pytest.mark.parametrize(
    "arguments", [{}, {**under("keplerian_eci"), "action_frame": "rtn", "reference_orbit": INCLINED}]
)
def test_a_vehicles_error_about_itself_is_what_its_covariance_says(arguments):
    _, _, traj, beliefs = filtered(range(300), 10, **arguments)
    error = beliefs.guard.mean[:, -1, 1, 1] - traj.env_state.guards.rtn[:, -1, 1]
    assert normalized_errors(error, beliefs.guard.cov[:, -1, 1, 1]).mean() == pytest.approx(6, abs=0.6)


def test_bad_filters_are_refused():
    updater, belief = (
        KFBeliefUpdater(np.eye(4), np.eye(4, 2), np.zeros((4, 4))),
        KFBelief(np.zeros((1, 2, 4)), np.zeros((1, 2, 4, 4))),
    )
    exact, dv = (
        Observation(np.zeros((1, 2, 4)), np.array([[False, True]]), np.eye(4), np.zeros((4, 4))),
        np.zeros((1, 3)),
    )
    calls = {
        r"control_matrix must have shape \(6, 3\)": lambda: KFBeliefUpdater(np.eye(6), np.eye(6), np.eye(6)),
        r"variance_diag\[1\] is -1": lambda: KFFromTruthInitializer(
            orbital.ScenarioConfig().layout, [1, -1, 1, 1, 1, 1]
        ),
        r"belief.cov must have shape \(1, 2, 4, 4\)": lambda: updater(belief.replace(cov=np.eye(4)), [], dv),
        r"channels\[0\].obs_matrix must have shape \(4, 4\)": lambda: updater(
            belief, [exact.replace(obs_matrix=np.eye(6))], dv
        ),
        r"cannot use channels\[0\], which has an obs_fn": lambda: updater(belief, [exact.replace(obs_fn=abs)], dv),
        "needs the obs_matrix and obs_noise": lambda: updater(belief, [exact.replace(obs_noise=None)], dv),
        r"observer 0's filter of object 1 cannot use channels\[0\]": lambda: updater(belief, [exact], dv),
        "observer 0's filter of object 1 in world 1 cannot use": lambda: updater(
            orbital.tree_map(lambda *worlds: np.stack(worlds), belief, belief),
            [orbital.tree_map(lambda *worlds: np.stack(worlds), exact.replace(visible=np.zeros((1, 2), bool)), exact)],
            np.stack([dv, dv]),
        ),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()
