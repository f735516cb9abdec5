"""The dynamics as bare functions."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from orbital.scenarios import DYNAMICS, INCLINED, random_commands, under

from operant import orbital
from operant.orbital import KeplerianEciDynamics, OrbitalGymEnv, hcw_rt_step, hcw_rtn_step, j2_eci_step

PARAMS = SimpleNamespace(mean_motion=1.1e-3)
LADY = np.concatenate([INCLINED.position_eci, INCLINED.velocity_eci])


@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_a_function_has_the_bits_of_the_environments_step(dynamics):
    env = OrbitalGymEnv(orbital.make_pursuit_evasion(n_guards=3, reference_orbit=INCLINED, **under(dynamics)))
    state, frame = env.reset(range(5))[0], env.config.truth_dynamics.frame
    result = env.step(range(5), state, random_commands(env, np.random.default_rng(0), batch=(5,)))
    before, dv = getattr(state.guards, frame), result.info["applied_dv"].guard[..., : env.guard_command_cls.width]
    kept = before.copy()
    after = env.truth_dynamics(before, dv, env.guard_params, env.config.dt)
    assert_array_equal(after, getattr(result.state.guards, frame), strict=True)
    assert_array_equal(env.truth_dynamics(before[2], dv[2], env.guard_params, 10), after[2])
    assert_array_equal(env.truth_dynamics(before[2, 1], dv[2, 1], env.guard_params, 10), after[2, 1])
    assert_array_equal(before, kept)


def test_a_burn_is_not_limited_and_the_matrix_is_the_map():
    state, dv = np.random.default_rng(1).normal(size=(4, 6)), np.array([50.0, -70, 20])
    expected = (state + np.r_[0, 0, 0, dv]) @ orbital.hcw_rtn_stm(PARAMS.mean_motion, 60).T
    assert_allclose(hcw_rtn_step(state, dv, PARAMS, 60), expected, rtol=1e-12)
    assert_allclose(hcw_rt_step(state[:, [0, 1, 3, 4]], dv[:2], PARAMS, 60), expected[:, [0, 1, 3, 4]], rtol=1e-12)


def test_sub_steps_divide_the_step_and_burn_once():
    dv, one = np.array([1.0, 2, 3]), KeplerianEciDynamics(epoch_mjd_utc=60000.0)
    state = one(LADY, dv, None, 25)
    for _ in range(3):
        state = one(state, np.zeros(3), None, 25)
    assert_array_equal(KeplerianEciDynamics(sub_steps=4)(LADY, dv, None, 100), state)
    period = 2 * np.pi / orbital.mean_motion(INCLINED)
    assert_allclose(KeplerianEciDynamics(sub_steps=2000)(LADY, np.zeros(3), None, period), LADY, atol=0.1)


def test_the_environment_has_its_configs_parts():
    config = orbital.make_lady_bandit_guard(policy_dynamics="j2_eci")
    env = OrbitalGymEnv(config)
    assert (env.truth_dynamics, env.policy_dynamics) == (hcw_rtn_step, j2_eci_step)
    assert vars(env.bandit_params) == vars(config.bandit_params) | {"mean_motion": env.mean_motion}
    assert orbital.mean_motion(config.reference_orbit) == env.mean_motion
    for name in "guard_observation_fn", "bandit_observation_fn", "reward_fn", "termination_fn":
        assert getattr(env, name) is getattr(config, name)
        with pytest.raises(AttributeError):
            setattr(env, name, print)


def test_bad_input_is_named():
    state, dv = np.zeros((2, 6)), np.zeros((2, 3))
    calls = {
        r"state must have shape \(..., N, 4\)": lambda: hcw_rt_step(state, dv, PARAMS, 10),
        r"dv must have shape \(..., N, 3\)": lambda: hcw_rtn_step(state, dv[:, :2], PARAMS, 10),
        "dv must have a row for each state": lambda: hcw_rtn_step(state, np.zeros((3, 3)), PARAMS, 10),
        r"dv\[0, 0\] is inf": lambda: hcw_rtn_step(state, dv + np.inf, PARAMS, 10),
        "params must be an object with a mean_motion": lambda: hcw_rtn_step(state, dv, None, 10),
        "params.mean_motion is 0": lambda: hcw_rtn_step(state, dv, SimpleNamespace(mean_motion=0), 10),
        "dt is nan": lambda: j2_eci_step(LADY, dv, None, np.nan),
        "state must be inertial": lambda: j2_eci_step(state, dv, None, 10),
        "sub_steps is 0": lambda: KeplerianEciDynamics(sub_steps=0),
        "ref must be ReferenceOrbitState": lambda: orbital.mean_motion(7e6),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()
