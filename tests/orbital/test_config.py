"""Configs: what they derive, and what they refuse."""

import copy
import dataclasses
import pickle
from dataclasses import replace

import numpy as np
import pytest
from orbital.scenarios import GAMES, assert_identical, coasting, placed, scattered, under

from operant import orbital
from operant.orbital import (
    AnyOfTermination,
    Frame,
    ICSpec,
    LbgEventTermination,
    OrbitalGymEnv,
    ReferenceOrbitState,
    RelativeEllipse,
    Side,
    UniformMass,
    make_game,
    make_lady_bandit_guard,
    make_pursuit_evasion,
)
from operant.orbital.policies import LeadInterceptPursuer

from support import python


def test_replace_derives_everything_again():
    config = replace(make_pursuit_evasion(), game=orbital.GetOffMyLawn(), n_guards=3, dt=7, **under("hcw_rt"))
    assert (config.layout.n_guards, config.layout.dynamics_state_dim, config.max_steps) == (3, 4, 286)
    assert config.action_frame is Frame.RT
    results = []
    for env in map(OrbitalGymEnv, (config, make_game("get_off_my_lawn", n_guards=3, dt=7, **under("hcw_rt")))):
        results.append(env.step(0, placed(env, [[900], [0, 330], [-900]], [[0, 300]]), coasting(env)))
    assert_identical(*results)
    assert results[0].episode_done


def test_replace_keeps_what_was_asked_for():
    plain, inertial = make_pursuit_evasion(), under("j2_eci")
    assert replace(plain, **inertial).action_frame is Frame.ECI
    assert replace(plain, action_frame=Frame.RTN, **inertial).action_frame is Frame.RTN
    assert replace(make_pursuit_evasion(action_frame="rtn"), **inertial).action_frame is Frame.RTN
    assert replace(make_pursuit_evasion(action_frame="rtn"), action_frame=None, **inertial).action_frame is Frame.ECI
    assert replace(make_pursuit_evasion(reward_fn=max), game=orbital.NoGame()).reward_fn is max


@pytest.mark.parametrize("game", GAMES)
def test_every_builder_takes_every_field(game):
    policy = LeadInterceptPursuer()
    config = make_game(game, controlled_side="bandit", guard_policy=policy, action_frame="eci", seed=4)
    assert (config.controlled_side, config.guard_policy, config.seed) == (Side.BANDIT, policy, 4)
    fields = {field.name: getattr(config, field.name) for field in dataclasses.fields(config) if field.name[0] != "_"}
    assert make_game(game, action_frame="eci", **fields) == config != make_game(game)


def test_a_used_config_is_frozen_hashable_and_pickles():
    position = np.array([7e6, 0, 0])
    config = make_lady_bandit_guard(reference_orbit=ReferenceOrbitState(position, [0, 7400, 900]))
    env = OrbitalGymEnv(config)
    start = env.reset(1)
    position[0] = 8e6
    for twin in pickle.loads(pickle.dumps(env)), copy.deepcopy(env):
        assert twin.config == config and hash(twin.config) == hash(config)
        assert_identical(twin.reset(1), start)
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.dt = 1


def with_guards(sampler):
    return ICSpec(sampler, RelativeEllipse())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_guards": 0}, "n_guards is 0, but must be at least 1"),
        ({"n_bandits": 1.5}, "n_bandits is 1.5, but must be a whole number"),
        ({"n_bandits": True}, "n_bandits must be one number"),
        ({"dt": 0}, "dt is 0, but must be above 0"),
        ({"dt": float("nan")}, "dt is nan, but must be finite"),
        ({"dt": "10"}, "dt is '10', but must be a number"),
        ({"max_horizon_s": 9}, r"max_horizon_s is 9.0, but .* dt \(10.0\)"),
        ({"truth_dynamics": "hcw"}, "unknown truth_dynamics 'hcw'. Did you mean 'hcw_rt'"),
        ({"truth_dynamics": "j2_eci"}, "guard_components must have 'eci'"),
        ({"bandit_components": ("rtn", "rt")}, "bandit_components is .* 'rt' cannot be used with 'rtn'"),
        ({"bandit_components": "rtn"}, "bandit_components must be tuple or list"),
        ({**under("hcw_rt"), "action_frame": "rtn"}, "action_frame is 'rtn', but must be 'rt'"),
        ({"controlled_side": "lady"}, "unknown controlled_side 'lady'"),
        ({"shaping_scale_m": 0}, "shaping_scale_m is 0, but must be above 0"),
        ({"catch_dwell_steps": -1}, "catch_dwell_steps is -1"),
        ({"breach_dwell_steps": 2.5}, "breach_dwell_steps is 2.5"),
        ({"repel_on_empty_tank": True}, "repel_on_empty_tank needs .* 'mass' in bandit_components"),
        ({**under("hcw_rt", True), "ic_sampler": scattered(), "repel_on_empty_tank": True}, "needs truth_dynamics"),
        ({"guard_dry_mass_kg": 0}, "dry_mass_kg is 0"),
        ({"guard_params": (100, 220, 5)}, "guard_params must be VehicleParamsSpec"),
        ({"game": orbital.NoGame}, "game must be Game"),
        ({"reward_fn": 3}, "reward_fn must be callable"),
        ({"bandit_policy": LeadInterceptPursuer}, "bandit_policy .* is the class LeadInterceptPursuer"),
        ({"reference_orbit": ReferenceOrbitState((7e6, 0, 0), (0, 2e4, 0))}, "reference_orbit must be an ellipse"),
        ({"reference_orbit": ReferenceOrbitState((7e6, 0, 0), (10, 0, 0))}, "reference_orbit must be an ellipse"),
        ({"reference_orbit": ReferenceOrbitState((7e6, 0))}, r"reference_orbit.position_eci must have shape \(3,\)"),
        ({"ic_sampler": with_guards(RelativeEllipse(mass_sampler=UniformMass(2, 1)))}, "low_kg above high_kg"),
        (
            {"n_guards": 3, "ic_sampler": with_guards(RelativeEllipse([1, 2], mass_sampler=UniformMass(1, 2)))},
            "guard_sampler.radial_ellipse_m must be one number, or one for each of 3 vehicles",
        ),
        ({"termination_fn": AnyOfTermination([LbgEventTermination(9, breach_dwell_steps=2)])}, "same breach_radius_m"),
    ],
)
def test_a_bad_config_names_its_field(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_lady_bandit_guard(**arguments)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: make_game("pursuit"), "Did you mean 'pursuit_evasion'"),
        (lambda: make_game("get_off_my_lawn", r_min_keep_m=500), "r_min_keep_m must be below r_max_keep_m"),
        (lambda: make_game("get_off_my_lawn", keep_out_radius_m=9), "r_max_keep_m must be below keep_out_radius_m"),
        (lambda: make_game("get_off_my_lawn", catch_radius_m=-1), "catch_radius_m is -1"),
        (lambda: make_game("observation_blocking", target_lat_deg=91), "target_lat_deg is 91"),
        (lambda: ReferenceOrbitState.from_keplerian(0, 0, 0, 0, 0, 0), "semi_major_axis_m is 0"),
        (lambda: ReferenceOrbitState.from_keplerian(7e6, 1, 0, 0, 0, 0), "eccentricity is 1.0"),
        (lambda: RelativeEllipse(sigma_cross_track_m=[1, -1]), r"sigma_cross_track_m\[1\] is -1"),
        (lambda: orbital.MinSeparation(5, "guards"), "MinSeparation.scope"),
        (lambda: orbital.MaxRange(5, "guard"), "Did you mean 'guards'"),
        (lambda: scattered(max_attempts=0), "max_attempts is 0"),
        (lambda: scattered(validators=[min]), r"validators\[0\] must be MinSeparation or MaxRange"),
        (lambda: orbital.RangeLimitedObservation(500), "layout must be a config's layout"),
        (lambda: orbital.RangeLimitedObservation(), "sensor_range_m is None"),
        (lambda: orbital.CompositeObservation([]), "constituents must hold at least one"),
    ],
)
def test_a_bad_part_names_its_field(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_misspelt_argument_gets_a_hint():
    with pytest.raises(TypeError, match="Did you mean 'capture_distance_m'"):
        make_pursuit_evasion(capture_distance=3)
    with pytest.raises(TypeError, match="Did you mean 'n_guards'"):
        replace(make_pursuit_evasion(), guards=3)


@pytest.mark.slow
def test_the_games_are_imported_only_when_used():
    python("""
        import sys, operant
        assert "operant/SunBlocking-v0" in operant.list_envs() and "operant.orbital._scenario" not in sys.modules
        from operant.orbital import *
        assert RolloutScene and operant.orbital.rollout.rollout and "matplotlib" not in sys.modules
    """)
