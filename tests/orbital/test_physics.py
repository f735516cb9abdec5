"""The dynamics and the thruster, against laws that the code does not contain."""

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose
from orbital import textbook
from orbital.scenarios import INCLINED, SIDES, coasting, commands, scattered, under
from orbital.textbook import EARTH_RADIUS, G0, J2, MU, MU_KEPLER
from scipy.integrate import solve_ivp

from operant.orbital import (
    ICSpec,
    OrbitalGymEnv,
    ReferenceOrbitState,
    RelativeEllipse,
    ScenarioConfig,
    UniformMass,
    VehicleParamsSpec,
    hcw_transition,
)
from operant.orbital.policies import ZeroControl
from operant.orbital.rollout import rollout


def coast(steps, **arguments):
    config = ScenarioConfig(max_horizon_s=1e9, **{"ic_sampler": scattered(), **arguments})
    return config, rollout(OrbitalGymEnv(config), SIDES.map(lambda _: ZeroControl()), None, 1, steps)


@pytest.mark.parametrize("dynamics", ["hcw_rtn", "hcw_rt"])
def test_hcw_matches_numerical_integration(dynamics):
    drifting = RelativeEllipse(400, 150, -80, along_track_drift_m_per_orbit=300)
    config, traj = coast(100, dt=73.0, ic_sampler=ICSpec(drifting, drifting), **under(dynamics))
    path, times = textbook.spatial(traj.env_state.guards)[:, 0], traj.env_state.t
    rates = textbook.hcw_rates(config.mean_motion)
    solved = solve_ivp(lambda _, y: rates @ y, (0, times[-1]), path[0], "DOP853", times, rtol=1e-13, atol=1e-13)
    assert_allclose(path, solved.y.T, rtol=0, atol=1e-7)


def test_the_transition_matrix_is_the_exponential():
    exact = textbook.expm(textbook.hcw_rates(0.001) * 250)
    assert_allclose(hcw_transition(0.001, 250), exact, rtol=1e-12, atol=1e-15)
    assert_allclose(hcw_transition(0.001, 250, 4), exact[np.ix_([0, 1, 3, 4], [0, 1, 3, 4])], rtol=1e-12)


def test_kepler_conserves_energy_and_momentum():
    orbit = ReferenceOrbitState.from_keplerian(9e6, 0.2, 63, 40, 10, 0)
    _, traj = coast(4000, dt=5.0, reference_orbit=orbit, **under("keplerian_eci"))
    for states in traj.env_state.bandits.eci[:, 0], textbook.orbit_row(traj.env_state.reference_orbit):
        radii = norm(states[:, :3], axis=1)
        energy, momentum = (
            norm(states[:, 3:], axis=1) ** 2 / 2 - MU_KEPLER / radii,
            np.cross(states[:, :3], states[:, 3:]),
        )
        assert radii.max() > 1.49 * radii.min()
        assert_allclose(energy, energy[0], rtol=1e-10)
        assert_allclose(momentum, momentum[:1].repeat(4000, 0), rtol=1e-10)


@pytest.mark.parametrize("inclination", [30, 98])
def test_j2_turns_the_node(inclination):
    orbit = ReferenceOrbitState.from_keplerian(7e6, 0.001, inclination, 20, 0, 45)
    config, traj = coast(6000, dt=20.0, reference_orbit=orbit, **under("j2_eci"))
    states = traj.env_state.guards.eci[:, 0]
    normal = np.cross(states[:, :3], states[:, 3:])
    rate = np.polyfit(traj.env_state.t, np.unwrap(np.arctan2(normal[:, 0], -normal[:, 1])), 1)[0]
    secular = -1.5 * config.mean_motion * J2 * (EARTH_RADIUS / 7e6) ** 2 * np.cos(np.radians(inclination))
    assert rate == pytest.approx(secular, rel=0.005)  # the formula is first order in J2


def test_close_to_a_circular_orbit_kepler_and_hcw_agree():
    orbit = ReferenceOrbitState.from_keplerian(7e6, 0, 51, 30, 0, 77)
    paths = [
        coast(580, reference_orbit=orbit, ic_sampler=scattered(10), **under(d))[1] for d in ("hcw_rtn", "keplerian_eci")
    ]
    assert_allclose(paths[0].env_state.guards.rtn, paths[1].env_state.guards.rtn, rtol=0, atol=0.005)


def test_an_inertial_component_follows_relative_dynamics():
    _, traj = coast(5, reference_orbit=INCLINED, guard_components=("rtn", "eci"))
    state = traj.final_state
    relative = textbook.to_rtn(textbook.orbit_row(state.reference_orbit), state.guards.eci[0])
    assert_allclose(relative, state.guards.rtn[0], rtol=0, atol=1e-8)


@pytest.mark.parametrize(("a", "e", "anomaly"), [(7e6, 0, 33), (2.6e7, 0.74, 200), (9e8, 0.999, 0.01)])
def test_elements_become_a_state_with_those_elements(a, e, anomaly):
    orbit = ReferenceOrbitState.from_keplerian(a, e, 63.4, 120, 270, anomaly)
    r, v = orbit.position_eci, orbit.velocity_eci
    h = np.cross(r, v)
    assert 1 / (2 / norm(r) - v @ v / MU_KEPLER) == pytest.approx(a, rel=1e-11)
    assert norm(np.cross(v, h) / MU_KEPLER - r / norm(r)) == pytest.approx(e, abs=1e-13)
    assert np.degrees([np.arccos(h[2] / norm(h)), np.arctan2(h[0], -h[1])]) == pytest.approx([63.4, 120])
    if e:
        eccentric = np.arctan2(r @ v / np.sqrt(MU_KEPLER * a), 1 - norm(r) / a)
        assert np.degrees(eccentric - e * np.sin(eccentric)) % 360 == pytest.approx(anomaly, rel=1e-9)
    radians = ReferenceOrbitState.from_keplerian(a, e, *np.radians([63.4, 120, 270, anomaly]), as_degrees=False)
    assert radians == orbit
    assert ScenarioConfig(reference_orbit=orbit).mean_motion == pytest.approx(np.sqrt(MU / a**3), rel=1e-5)


def test_a_tank_gives_what_the_rocket_equation_says_and_ends_exactly_empty():
    sampler = RelativeEllipse(mass_sampler=UniformMass(0.01, 0.9))
    vehicle = VehicleParamsSpec(dry_mass_kg=37, isp_s=61, max_thrust_n=4)
    env = OrbitalGymEnv(
        ScenarioConfig(ic_sampler=ICSpec(sampler, sampler), guard_params=vehicle, **under("hcw_rtn", True))
    )
    state, total = env.reset(range(500))[0], 0
    full = state.guards.propellant_mass[:, 0]
    for _ in range(16):
        result = env.step(0, state, commands(env, [[3, -4, 12]], np.zeros((1, 3))))
        burns = norm(result.info["applied_dv"].guard[:, 0], axis=1)
        still_firing = result.state.guards.propellant_mass[:, 0] > 0
        assert_allclose(burns[still_firing], (4 * 10 / (37 + state.guards.propellant_mass[:, 0]))[still_firing], 1e-14)
        state, total = result.state, total + burns
    assert_allclose(total, 61 * G0 * np.log((37 + full) / 37), rtol=1e-12)
    assert not state.guards.propellant_mass.any()
    assert not burns.any()


@pytest.mark.parametrize("mass", [False, True])
@pytest.mark.parametrize("size", [1e3, 1e151, 1e200, 1e231, 1e307])
def test_any_finite_command_is_cut_to_the_thrust(size, mass):
    env = OrbitalGymEnv(ScenarioConfig(ic_sampler=scattered(), **under("hcw_rtn", mass)))
    actions = commands(env, size * np.array([[3.0, 0, -4]]), coasting(env).sides.bandit.dv)
    applied = env.step(0, env.reset(0)[0], actions).info["applied_dv"].guard
    assert_allclose(applied, 50 / (100 + mass) * np.array([[0.6, 0, -0.8]]), rtol=1e-14)
