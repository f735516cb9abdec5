"""The rules, in configurations drawn at random and at their edges."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from orbital import textbook
from orbital.scenarios import DYNAMICS, GAMES, coasting, placed, random_commands, scattered, under

from operant import orbital
from operant.orbital import OrbitalGymEnv, ReferenceOrbitState, VehicleParamsSpec


def drawn_config(rng, game, dynamics):
    def between(low, high):
        return rng.uniform(low, high)

    def maybe(value, otherwise=0):
        return value if rng.random() < 0.6 else otherwise

    arguments = under(dynamics, mass=rng.random() < 0.7)
    if game == "pursuit_evasion":
        arguments |= {"capture_distance_m": between(50, 500)}
    elif game == "lady_bandit_guard":
        arguments |= {f"{zone}_radius_m": between(0, 400) for zone in ("catch", "breach")}
        arguments |= {f"{zone}_speed_mps": maybe(between(0, 2), np.inf) for zone in ("catch", "breach")}
        arguments |= {f"{zone}_dwell_steps": rng.integers(6) for zone in ("catch", "breach")}
        arguments |= {name: maybe(between(0, 2)) for name in ("dv_cost", "home_weight", "shaping_discount")}
        arguments |= {name: maybe(between(100, 700)) for name in ("guard_separation_m", "lady_keepout_m")}
        arguments |= {name: between(1, 90) for name in ("shaping_scale_m", "shaping_gain", "separation_cost")}
        arguments["escape_radius_m"] = maybe(between(200, 700))
        arguments["repel_on_empty_tank"] = arguments["bandit_components"] == ("rtn", "mass")
    elif game == "get_off_my_lawn":
        arguments |= dict(
            zip(("r_min_keep_m", "r_max_keep_m", "keep_out_radius_m"), np.sort(rng.uniform(100, 450, 3)), strict=True)
        )
        arguments |= {
            name: between(0, 150)
            for name in ("catch_radius_m", "r_loiter", "alpha", "r_catch", "r_pushout", "alpha_chase")
        }
    else:
        arguments |= {"target_viewing_distance_m": between(0, 900), "range_decay_coef": between(0, 1e-5)}
    if game == "observation_blocking":
        arguments |= {"target_lat_deg": between(-90, 90), "target_lon_deg": between(-180, 180)}
        arguments |= {"target_alt_m": between(0, 3000), "min_elevation_deg": between(-80, 0)}
    dt, inclination = between(2, 40), maybe(between(0, 180))
    return orbital.make_game(
        game,
        n_guards=rng.integers(1, 5),
        n_bandits=rng.integers(1, 4),
        dt=dt,
        max_horizon_s=between(5, 12) * dt,
        epoch_mjd_utc=between(52_000, 69_000),
        reference_orbit=ReferenceOrbitState.from_keplerian(
            between(7e6, 2e7), maybe(between(0, 0.05)), inclination, *rng.uniform(0, 360, 3)
        ),
        action_frame="rt" if dynamics == "hcw_rt" else str(rng.choice(["rt", "rtn", "eci"])),
        guard_params=VehicleParamsSpec(between(20, 200), between(50, 300), between(0.5, 9)),
        bandit_params=VehicleParamsSpec(between(20, 200), between(50, 300), between(0.5, 9)),
        ic_sampler=scattered(propellant=between(0, 0.3)),
        **arguments,
    )


@pytest.mark.slow
@pytest.mark.parametrize("dynamics", DYNAMICS)
@pytest.mark.parametrize("game", GAMES)
def test_any_configuration_follows_the_textbook(game, dynamics):
    rng = np.random.default_rng([GAMES.index(game), DYNAMICS.index(dynamics)])
    atol, rewards = (1e-7 if dynamics.endswith("eci") else 1e-9), []
    for seed in range(14 if game == "lady_bandit_guard" else 4):
        env = OrbitalGymEnv(drawn_config(rng, game, dynamics))
        state = env.reset(seed)[0]
        for step in range(1, env.config.max_steps + 1):
            actions = random_commands(env, rng, scale=rng.choice([0, 0.05, 2]))
            result = env.step(seed, state, actions)
            for side, command in actions.sides.items():
                relative, propellant, applied = textbook.move(env.config, state, side, command.dv)
                assert_allclose(textbook.spatial(result.state.fleet(side)), relative, 1e-9, atol)
                assert_allclose(getattr(result.state.fleet(side), "propellant_mass", 0), propellant, 1e-9, 0)
                assert_allclose(result.info["applied_dv"].get(side), applied, 1e-9, 1e-12)
            *expected, ended = textbook.score(env.config, state, result.state)
            rewards.append([result.outputs.guard.reward, result.outputs.bandit.reward])
            assert_allclose(rewards[-1], expected, 1e-9, 1e-9)
            assert result.episode_done == (ended or step == env.config.max_steps)
            state = result.state
    assert np.any(rewards)


def step_from(config, guards, bandits):
    env = OrbitalGymEnv(config)
    return env.step(0, placed(env, guards, bandits), coasting(env))


@pytest.mark.parametrize(("speed_limit", "caught"), [(np.inf, True), (39.0, False)])
def test_a_catch_between_two_steps_counts_unless_it_is_too_fast(speed_limit, caught):
    config = orbital.make_lady_bandit_guard(catch_speed_mps=speed_limit)
    result = step_from(config, [[0, 1000, -200, 0, 0, 40]], [[0, 1000]])
    assert np.linalg.norm(result.state.guards.rtn[0, :3] - result.state.bandits.rtn[0, :3]) > 190
    assert result.episode_done == caught
    assert (result.outputs.guard.reward > 900) == caught


def test_a_catch_and_a_breach_together_cancel():
    result = step_from(orbital.make_lady_bandit_guard(shaping_gain=0, lady_keepout_m=0), [[0, 30]], [[0, 1]])
    assert result.episode_done
    assert result.outputs.guard.reward == result.outputs.bandit.reward == 0


@pytest.mark.parametrize(("horizon", "repelled"), [(2000, False), (50, True)])
def test_an_empty_bandit_is_repelled_unless_it_coasts_in_in_time(horizon, repelled):
    arguments = {"ic_sampler": scattered(propellant=0), "repel_on_empty_tank": True, "max_horizon_s": horizon}
    config = orbital.make_lady_bandit_guard(**under("hcw_rtn", mass=True), **arguments)
    assert step_from(config, [[0, 900]], [[0, 0, 100, 0, 0, -1]]).episode_done == repelled


def test_the_band_includes_its_edges():
    config = orbital.make_get_off_my_lawn(alpha=0)
    rewards = [step_from(config, [[0, -5000]], [[0, y]]).outputs.bandit.reward for y in (199.9, 200, 1000, 1000.1)]
    assert rewards == [0, 1, 1, 0]


def test_no_game_pays_nothing_until_the_time_limit():
    env = OrbitalGymEnv(orbital.ScenarioConfig(max_horizon_s=15))
    first = env.step(0, placed(env, [[0]], [[0]]), coasting(env))
    second = env.step(0, first.state, coasting(env))
    assert (first.episode_done, second.episode_done) == (False, True)
    assert second.outputs.guard.reward == second.outputs.bandit.reward == 0


def test_sun_blocking_scores_on_the_true_side_of_an_equatorial_orbit():
    config = replace(orbital.make_sun_blocking(), dt=0.001)
    sun = np.array(textbook.blocked_point(config.epoch_mjd_utc, 0))
    in_line = 500 * sun / np.linalg.norm(sun)  # RTN and ECI agree at the start of the default orbit
    assert step_from(config, [[0]], [in_line]).outputs.bandit.reward == pytest.approx(1, abs=1e-6)
    assert step_from(config, [[0]], [-in_line]).outputs.bandit.reward == pytest.approx(-1, abs=1e-6)
