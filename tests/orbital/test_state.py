"""Writing a game's state from outside: set_field and snapshots."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from orbital.scenarios import GAMES, IDS, INCLINED, commands, scattered, under

import operant
from operant import ArgumentError, BatchedEngine, ObsEntry, ObsSpec, orbital
from operant.orbital import FullObservation, OrbitalGymEnv, make_lady_bandit_guard, make_pursuit_evasion
from operant.orbital.policies import LeadInterceptPursuer

from support import assert_same

IDLE = np.zeros((2, 3))
PLACE = np.array([[10.0, 20, 30, 0.1, 0.2, 0.3]])


def full_in_python(*arguments):
    return FullObservation()(*arguments)


def both_frames(dynamics, **arguments):
    components = ("rt" if dynamics == "hcw_rt" else "rtn", "eci")
    settings = {"truth_dynamics": dynamics, "guard_components": components, "bandit_components": components}
    return make_pursuit_evasion(**settings, **arguments)


def engine_of(config):
    return BatchedEngine.from_env(config, 2, seed=[0, 0])


def observed(engine):
    output = np.empty((2, engine.obs_output_len), np.float32)
    engine.observe_all(output, np.empty(output.shape, np.uint8))
    return output


@pytest.mark.slow
@pytest.mark.parametrize("sensor", [None, full_in_python], ids=["compiled", "python"])
@pytest.mark.parametrize("frame", ["rtn", "eci"])
@pytest.mark.parametrize("dynamics", ["hcw_rtn", "keplerian_eci", "j2_eci"])
def test_writing_either_frame_moves_the_vehicle(dynamics, frame, sensor):
    there = orbital.RelativeEllipse(40, 30, 20, phase_rad=1)
    env = OrbitalGymEnv(both_frames(dynamics, ic_sampler=orbital.ICSpec(there, there)))
    wanted = env.reset(0)[0]
    engine, untouched = (engine_of(both_frames(dynamics, guard_observation_fn=sensor)) for _ in range(2))

    engine.set_field(f"guard_{frame}", getattr(wanted.guards, frame), mask=[1])
    assert_allclose(engine.field("guard_rtn")[1], wanted.guards.rtn, atol=1e-8)
    assert_allclose(engine.field("guard_eci")[1], wanted.guards.eci, atol=1e-8, rtol=0)
    assert_allclose(observed(engine)[1, :6], wanted.guards.rtn[0], atol=1e-5)

    engine.step_all(IDLE), untouched.step_all(IDLE)
    later = env.step(0, wanted, commands(env, IDLE[:1], IDLE[:1])).state
    assert_allclose(engine.field("guard_rtn")[1], later.guards.rtn, atol=1e-7)
    assert_array_equal(engine.field("guard_eci")[0], untouched.field("guard_eci")[0])


def test_writing_one_vehicle_leaves_the_bits_of_the_others():
    engine = engine_of(both_frames("j2_eci", n_guards=2))
    before, rows = engine.field("guard_eci").copy(), engine.field("guard_rtn").copy()
    rows[:, :1] = PLACE
    engine.set_field("guard_rtn", rows)
    assert_array_equal(engine.field("guard_eci")[:, 1], before[:, 1])
    assert (engine.field("guard_eci")[:, 0] != before[:, 0]).all()


def test_planar_dynamics_refuse_an_inertial_state():
    engine = engine_of(both_frames("hcw_rt"))
    before = engine.get_state()
    with pytest.raises(ArgumentError, match="guard_eci cannot be set under planar dynamics"):
        engine.set_field("guard_eci", engine.field("guard_eci") + 1)
    assert_same(engine.get_state(), before)
    engine.set_field("guard_rt", 0)
    assert_array_equal(engine.field("guard_eci")[:, 0], engine.field("reference_eci"))


@pytest.mark.parametrize(("dynamics", "truth", "other"), [("j2_eci", "eci", "rtn"), ("hcw_rtn", "rtn", "eci")])
def test_moving_the_reference_is_as_in_reset_from_state(dynamics, truth, other):
    env = OrbitalGymEnv(both_frames(dynamics))
    wanted = env.reset_from_state(env.reset(0)[0].replace(reference_orbit=INCLINED), 0)[0]
    engine = engine_of(env.config)
    engine.set_field("reference_eci", [*INCLINED.position_eci, *INCLINED.velocity_eci])
    for frame in truth, other:
        assert_array_equal(engine.field(f"bandit_{frame}")[1], getattr(wanted.bandits, frame))


def test_the_clock_is_observed_at_once_and_the_step_count_is_kept():
    def clock(state, actions, side, config, seed, t):
        return (orbital.Observation(np.full((1, 2, 1), t), np.ones((1, 2), bool)),)

    engine = engine_of(make_pursuit_evasion(guard_observation_fn=clock))
    engine.set_field("t", [0, 70])
    assert observed(engine).tolist() == [[0, 0], [70, 70]]
    engine.step_all(IDLE)
    assert observed(engine).tolist() == [[10, 10], [80, 80]]
    engine.set_field("step", [1, 50])
    engine.step_all(IDLE)
    assert engine.field("step").tolist() == [2, 51]


BASE = make_lady_bandit_guard(ic_sampler=scattered(), **under("hcw_rtn", mass=True))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"repel_on_empty_tank": True}, "game"),
        ({"bandit_policy": LeadInterceptPursuer()}, "bandit_policy"),
        ({"reward_fn": lambda *_: 0.0}, "reward_fn"),
        ({"termination_fn": orbital.MaxDistanceTermination(900)}, "termination_fn"),
        ({"guard_observation_fn": orbital.OnboardGPSObservation()}, "guard_observation_fn"),
        ({"ic_sampler": scattered(200)}, "ic_sampler"),
        ({"action_frame": "eci"}, "action_frame"),
        ({"controlled_side": "bandit"}, "controlled_side|_policy|_observation_fn"),
        ({"max_horizon_s": 500, "max_episode_steps": 200}, "max_steps"),
    ],
)
def test_a_snapshot_is_refused_under_other_rules(change, named):
    with pytest.raises(ArgumentError, match=named):
        operant.make(BASE, **change).engine.set_state(operant.make(BASE).engine.get_state())


def test_a_snapshot_is_refused_by_an_opponent_with_other_settings():
    slow, fast = (operant.make(BASE, bandit_policy=LeadInterceptPursuer(dv)).engine for dv in (0.1, 0.2))
    with pytest.raises(ArgumentError, match="bandit_policy"):
        fast.set_state(slow.get_state())


@pytest.mark.slow
@pytest.mark.parametrize(("game", "env_id"), list(zip(GAMES, IDS, strict=True)))
def test_the_same_game_built_another_way_takes_a_snapshot(game, env_id):
    source = BatchedEngine.from_env(env_id, 2, seed=3)
    config = orbital.make_game(game, guard_max_thrust_n=1, seed=5, guard_policy=LeadInterceptPursuer())
    config = replace(config, guard_observation_fn=FullObservation(config.layout), action_frame="rtn")
    target = BatchedEngine.from_env(config, 2, threads=1, obs_spec=ObsSpec([ObsEntry("t")]))
    target.set_state(source.get_state())
    assert_same(target.step_all(IDLE + 1).rewards, source.step_all(IDLE + 1).rewards)
    assert repr(target) == f"<BatchedEngine: 2 worlds of {env_id.removesuffix('-v0')}>"


@pytest.mark.parametrize("dynamics", ["hcw_rtn", "j2_eci"])
def test_a_world_is_copied_field_by_field_if_the_reference_comes_first(dynamics):
    config = make_pursuit_evasion(**under(dynamics) | {"guard_components": ("rtn", "eci")})
    source, target = engine_of(config), engine_of(config)
    source.step_all(IDLE + 0.1)
    for name in "reference_eci", "guard_eci", "guard_rtn", f"bandit_{config.truth_dynamics.frame}", "t", "step":
        target.set_field(name, source.field(name))
    for engine in source, target:
        engine.step_all(IDLE)
    np.testing.assert_allclose(observed(target), observed(source), rtol=0, atol=1e-6)
