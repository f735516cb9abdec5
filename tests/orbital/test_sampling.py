"""Starts: their distributions, and the validators."""

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose
from orbital import textbook
from orbital.scenarios import DYNAMICS, INCLINED, assert_identical, coasting, scattered, under
from scipy import stats

from operant.orbital import (
    ICSpec,
    MaxRange,
    MinSeparation,
    OrbitalGymEnv,
    ReferenceOrbitState,
    RelativeEllipse,
    RelativeKeplerian,
    ScenarioConfig,
    UniformMass,
)


def starts(sampler, count=4000, **arguments):
    env = OrbitalGymEnv(ScenarioConfig(ic_sampler=ICSpec(sampler, sampler), **arguments))
    return env, env.reset(range(count))[0]


def test_an_ellipse_has_its_distributions():
    sigmas = {"sigma_radial_ellipse_m": [10, 30], "sigma_cross_track_m": 5, "sigma_along_track_offset_m": 7}
    sampler = RelativeEllipse([500, 900], 100, -40, **sigmas, mass_sampler=UniformMass(2, [3, 6]))
    env, state = starts(sampler, n_guards=2, n_bandits=2, **under("hcw_rtn", mass=True))
    x, y, z, u, _, w = state.bandits.rtn[:, 1].T / np.repeat([1, env.mean_motion], 3)[:, None]
    draws = [np.hypot(x, u), np.hypot(z, w), y - 2 * u, np.arctan2(u, -x), state.bandits.propellant_mass[:, 1]]
    laws = (
        stats.norm(900, 30),
        stats.norm(100, 5),
        stats.norm(-40, 7),
        stats.uniform(-np.pi, 2 * np.pi),
        stats.uniform(2, 4),
    )
    for values, law in zip(draws, laws, strict=True):
        assert stats.kstest(values, law.cdf).pvalue > 1e-3
    others = [state.bandits.rtn[:, 0, 0], state.guards.rtn[:, 1, 0], x]
    assert np.abs(np.corrcoef(draws[:3] + draws[4:] + others) - np.eye(7)).max() < 0.06


def test_an_ellipse_drifts_as_far_as_asked_in_one_orbit():
    period = 2 * np.pi / ScenarioConfig().mean_motion
    env, state = starts(RelativeEllipse(300, along_track_drift_m_per_orbit=120), 5, dt=period, max_horizon_s=period)
    moved = env.step(0, state, coasting(env)).state.guards.rtn - state.guards.rtn
    assert_allclose(moved, np.broadcast_to([0, 120, 0, 0, 0, 0], (5, 1, 6)), atol=1e-9)


ORBITS = {
    "default": ReferenceOrbitState(),
    "circular": ReferenceOrbitState.from_keplerian(7e6, 0, 0, 0, 0, 130),
    "retrograde": ReferenceOrbitState.from_keplerian(8e6, 0.1, 180, 0, 70, 250),
    "inclined": INCLINED,
}


@pytest.mark.parametrize("dynamics", DYNAMICS)
@pytest.mark.parametrize("orbit", ORBITS)
def test_no_offset_from_the_elements_starts_at_the_lady(orbit, dynamics):
    _, state = starts(RelativeKeplerian(), 1, reference_orbit=ORBITS[orbit], **under(dynamics))
    assert np.abs(state.guards.relative).max() < 1e-6


def test_element_offsets_have_their_distributions():
    sampler = RelativeKeplerian(mean_delta_sma_m=200, sigma_delta_sma_m=50, sigma_delta_inc_rad=1e-4)
    r, v = np.split(starts(sampler, reference_orbit=INCLINED, **under("keplerian_eci"))[1].guards.eci[:, 0], 2, axis=1)
    a, h = 1 / (2 / norm(r, axis=1) - norm(v, axis=1) ** 2 / textbook.MU_KEPLER), np.cross(r, v)
    assert stats.kstest(a, stats.norm(6_978_200, 50).cdf).pvalue > 1e-3
    assert stats.kstest(np.arccos(h[:, 2] / norm(h, axis=1)), stats.norm(np.radians(51.6), 1e-4).cdf).pvalue > 1e-3


def test_elements_that_are_no_ellipse_are_invalid_but_finite():
    _, state = starts(RelativeKeplerian(mean_delta_ecc=3), 2)
    assert not state.ic_valid.any()
    assert np.isfinite(state.guards.rtn).all()


def measured(validators, **arguments):
    spec = scattered(validators=validators, **arguments)
    state = OrbitalGymEnv(ScenarioConfig(n_guards=3, n_bandits=2, ic_sampler=spec)).reset(range(300))[0]
    places = np.concatenate([state.guards.rtn, state.bandits.rtn], axis=1)[..., :3]
    gaps, ranges = norm(places[:, :, None] - places[:, None], axis=-1) + 1e9 * np.eye(5), norm(places, axis=-1)
    blocks = {"within_guards": gaps[:, :3, :3], "within_bandits": gaps[:, 3:, 3:], "cross": gaps[:, :3, 3:]}
    passes = {scope: block.min(axis=(1, 2)) >= 150 for scope, block in blocks.items()}
    return state.ic_valid, passes | {"guards": ranges[:, :3].max(1) <= 600, "bandits": ranges[:, 3:].max(1) <= 600}


@pytest.mark.parametrize(
    ("validator", "holds"),
    [
        *((MinSeparation(150, scope), [scope]) for scope in ("within_guards", "within_bandits", "cross")),
        *((MaxRange(600, side), [side]) for side in ("guards", "bandits")),
        (MinSeparation(150), ["within_guards", "within_bandits", "cross"]),
        (MaxRange(600), ["guards", "bandits"]),
    ],
)
def test_a_validator_holds_where_it_applies_and_nowhere_else(validator, holds):
    valid, passes = measured([validator])
    assert valid.all()
    assert [name for name, passed in passes.items() if passed.all()] == holds


def test_the_last_draw_is_kept_when_attempts_run_out():
    valid, passes = measured([MinSeparation(150), MaxRange(600)], max_attempts=2)
    assert 0.05 < valid.mean() < 0.95
    assert (valid == np.all(list(passes.values()), axis=0)).all()


@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_a_start_is_unchanged_by_restarting_from_it(dynamics):
    env, state = starts(RelativeEllipse(400, 90), 3, reference_orbit=INCLINED, **under(dynamics))
    assert_identical(env.reset_from_state(state, 0)[0], state)
