"""What is refused because it lies inside the Earth, would never finish, or does not fit in memory."""

import copy
import gc
import pickle
import sys
import weakref
from dataclasses import fields, replace

import numpy as np
import pytest
from orbital.scenarios import SIDES, assert_identical, coasting, placed, scattered, under

import operant
from operant import ArgumentError, ConfigError, orbital
from operant.orbital import OrbitalGymEnv, ReferenceOrbitState, make_lady_bandit_guard, make_pursuit_evasion
from operant.orbital.policies import ZeroControl
from operant.orbital.rollout import rollout

from support import assert_same, python

IN_KILOMETRES = ReferenceOrbitState.from_keplerian(7000, 0, 10, 0, 0, 0)
DIPPING = ReferenceOrbitState.from_keplerian(7e6, 0.1, 10, 0, 0, 180)  # at its apogee, far above the surface
COASTING = SIDES.map(lambda _: ZeroControl())


@pytest.mark.parametrize("orbit", [IN_KILOMETRES, DIPPING, pickle.loads(pickle.dumps(copy.deepcopy(DIPPING)))])
def test_an_orbit_inside_the_earth_is_refused_however_it_is_given(orbit):
    env, engine = OrbitalGymEnv(make_pursuit_evasion()), operant.make("PursuitEvasion-v0", 2).engine
    state, bare = env.reset(0)[0].replace(reference_orbit=orbit), orbital.ScenarioConfig(reference_orbit=orbit)
    calls = [
        (ConfigError, lambda: make_pursuit_evasion(reference_orbit=orbit)),
        (ConfigError, lambda: replace(env.config, reference_orbit=orbit)),
        (ConfigError, lambda: operant.make("SunBlocking-v0", reference_orbit=orbit)),
        (ConfigError, lambda: OrbitalGymEnv(bare)),
        (ConfigError, lambda: operant.make_multi(bare)),
        (ArgumentError, lambda: env.reset_from_state(state, 0)),
        (ArgumentError, lambda: env.step(0, state, coasting(env))),
        (ArgumentError, lambda: env.step([0, 1], state, coasting(env))),
        (ArgumentError, lambda: rollout(env, COASTING, None, 0, 1, initial_state=state)),
        (ArgumentError, lambda: engine.set_field("reference_eci", [*orbit.position_eci, *orbit.velocity_eci], [1])),
    ]
    for error, call in calls:
        with pytest.raises(error, match="must stay above the Earth's surface"):
            call()
    assert engine.field("reference_eci")[1, 0] == 7e6


def test_an_orbit_may_just_clear_the_earth():
    assert make_pursuit_evasion(reference_orbit=ReferenceOrbitState.from_keplerian(6_378_200 / 0.5, 0.5, 0, 0, 0, 90))


def test_an_episode_goes_on_when_coarse_steps_bring_the_reference_down():
    env = OrbitalGymEnv(make_pursuit_evasion(dt=1200, max_horizon_s=1e5))
    state, lowest = env.reset(0)[0], np.inf
    for _ in range(12):
        state = env.step(0, state, coasting(env)).state
        lowest = min(lowest, np.linalg.norm(state.reference_orbit.position_eci))
    assert lowest < 6.3e6


def test_an_environment_that_the_first_release_pickled_may_have_such_an_orbit():
    orbit = ReferenceOrbitState.__new__(ReferenceOrbitState)
    orbit.__setstate__(dict(vars(DIPPING)))
    envs = operant.make("PursuitEvasion-v0", seed=0, reference_orbit=orbit)
    assert_same(pickle.loads(pickle.dumps(envs)).reset(), envs.reset())
    env = pickle.loads(pickle.dumps(OrbitalGymEnv(make_pursuit_evasion(reference_orbit=orbit))))
    assert env.step(0, env.reset(0)[0], coasting(env)).state.step == 1


@pytest.mark.parametrize(
    "rule",
    [{"repel_on_empty_tank": True}, {"termination_fn": orbital.LbgEventTermination(5, repel_on_empty_tank=True)}],
)
def test_a_coast_is_followed_to_any_horizon(rule):
    empty = {"ic_sampler": scattered(propellant=0), **under("hcw_rtn", mass=True), **rule}
    for size in {"max_horizon_s": 1e15}, {"dt": 1e-9}, {"max_horizon_s": 1e15, "n_bandits": 11}:
        env = OrbitalGymEnv(make_lady_bandit_guard(**empty, **size))
        circling = [[1000, 0, 0, 0, -2000 * env.mean_motion]] * env.config.n_bandits
        assert env.step(0, placed(env, [[0, 5000]], circling), coasting(env)).episode_done


def is_repelled(horizon, bandit, dt=10, **zone):
    empty = {"ic_sampler": scattered(propellant=0), **under("hcw_rtn", mass=True), **zone}
    env = OrbitalGymEnv(make_lady_bandit_guard(**empty, repel_on_empty_tank=True, max_horizon_s=horizon, dt=dt))
    return env.step(0, placed(env, [[0, 1e5]], [bandit]), coasting(env)).episode_done


def test_a_breach_a_billion_steps_ahead_is_foreseen():
    n = make_lady_bandit_guard().mean_motion
    creeping = [1e-4, 1.5e-4 * n * 1e10, 0, 0, -1.5e-4 * n]  # on a circle just above the lady's, 1e10 s ahead of her
    assert is_repelled(0.99e10, creeping)
    assert not is_repelled(1.01e10, creeping)
    assert is_repelled(1e15, np.multiply(creeping, [1, -1, 0, 0, 1]))
    assert not is_repelled(20, [0, 100, 0, 0, -10], dt=1e-8)


def test_a_coast_that_skirts_the_zone_for_ever_is_harmless():
    n = make_lady_bandit_guard().mean_motion
    through_the_lady = [0, 2000, 0, 500 * n]  # the far end of an ellipse that is 2,000 m long
    assert not is_repelled(1e15, through_the_lady)
    assert is_repelled(1e15, through_the_lady, breach_speed_mps=0.01)


@pytest.mark.slow
def test_endless_attempts_are_refused_only_if_none_would_pass():
    def first_state(distance, attempts):
        starts = scattered(validators=[orbital.MinSeparation(distance)], max_attempts=attempts)
        return OrbitalGymEnv(make_pursuit_evasion(ic_sampler=starts)).reset(range(4))[0]

    assert_identical(first_state(1200, 2**62), first_state(1200, 1000))
    assert not first_state(1e6, 1000).ic_valid.any()
    with pytest.raises(ConfigError, match="max_attempts must be at most"):
        first_state(1e6, 2**62)


@pytest.mark.slow
def test_starts_that_the_first_release_pickled_may_ask_for_endless_attempts():
    starts = scattered(validators=[orbital.MinSeparation(1e6)], max_attempts=2**62)
    stored = orbital.ICSpec.__new__(orbital.ICSpec)
    vars(stored).update({field.name: getattr(starts, field.name) for field in fields(starts)})
    assert make_pursuit_evasion(ic_sampler=pickle.loads(pickle.dumps(stored))).build_kernel(1).num_worlds == 1
    with pytest.raises(ConfigError, match="max_attempts must be at most"):
        make_pursuit_evasion(ic_sampler=pickle.loads(pickle.dumps(starts))).build_kernel(1)


def test_a_rollout_beyond_the_machine_is_refused():
    with pytest.raises(operant.TooLargeError, match="1,099,511,627,776 steps"):
        rollout(OrbitalGymEnv(make_pursuit_evasion()), COASTING, None, 0, 2**40)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it needs an address-space limit")
def test_running_out_of_memory_is_too_large():
    python("""
        import pathlib, resource, numpy as np, operant, pytest
        from operant import orbital
        from operant.orbital.policies import ZeroControl
        from operant.orbital.rollout import belief_rollout, rollout

        small, crowd = (orbital.OrbitalGymEnv(orbital.make_pursuit_evasion(n_guards=n)) for n in (1, 4096))
        players, state = orbital.BySide(ZeroControl(), ZeroControl()), small.reset(0)[0]
        state = state.replace(guards=state.guards.replace(rtn=np.zeros((4096, 6))))
        start = orbital.KFFromTruthInitializer(crowd.layout, 1.0)
        starts = orbital.BySide(*[orbital.KFFromTruthInitializer(small.layout, 1.0)] * 2)
        growing = orbital.BySide(*[lambda *_: np.ones(2**27)] * 2)
        greedy = orbital.OrbitalGymEnv(orbital.make_pursuit_evasion(reward_fn=growing.guard))
        idle = orbital.Actions(small.config.n_vehicles.map(small.guard_command_cls.zeros))
        in_use = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 300 * 2**20,) * 2)
        for call in (
            lambda: operant.make(crowd.config, n_bandits=4096),
            lambda: crowd.reset(0),
            lambda: small.reset(range(10**7)),
            lambda: greedy.step(0, greedy.reset(0)[0], idle),
            lambda: rollout(small, players, None, range(1000), 900),
            lambda: orbital.FullObservation()(state, None, "guard", crowd.config, 0, 0),
            lambda: start(state, "guard"),
            lambda: belief_rollout(small, players, None, starts, growing, 0, 2),
        ):
            pytest.raises(operant.TooLargeError, call)
    """)


def test_a_config_holds_no_engines_and_nothing_outlives_it():
    box = []
    config = make_pursuit_evasion(termination_fn=lambda *_, box=box: False)
    box.append(config)
    env = OrbitalGymEnv(config)
    state = env.reset(0)[0]
    config.reward_fn(state, None, state, "guard", config, 0)
    assert not any(isinstance(value, dict) for value in vars(config).values())
    alive = weakref.ref(config)
    del config, env, box
    gc.collect()
    assert alive() is None
