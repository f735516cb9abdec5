"""The games through operant.make, Gymnasium and PettingZoo."""

import inspect
import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_array_equal
from orbital.scenarios import GAMES, IDS, commands, scattered, under
from pettingzoo.test import parallel_api_test, parallel_seed_test

import operant
from operant import BatchedEngine, WorldConfig, orbital
from operant.engine._catalog import look_up
from operant.orbital import GymnasiumAdapter, OrbitalGymEnv, PettingZooAdapter, SingleAgentView, make_pursuit_evasion
from operant.orbital.policies import JitteredPolicy, LeadInterceptPursuer, PhasedBandit

from support import assert_same, trajectory_hash

pytestmark = pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized|alternative render modes)")


@pytest.mark.slow
@pytest.mark.parametrize(
    "sides", [{}, {"n_guards": 3, "n_bandits": 2, "controlled_side": "bandit"}], ids=["1v1", "3v2"]
)
@pytest.mark.parametrize(("game", "env_id"), list(zip(GAMES, IDS, strict=True)))
def test_the_libraries_own_checks_pass(game, env_id, sides):
    env = OrbitalGymEnv(orbital.make_game(game, max_horizon_s=300, **sides))
    check_env(GymnasiumAdapter(env))
    check_env(gym.make(f"operant/{env_id}", **sides).unwrapped)
    parallel_api_test(PettingZooAdapter(env), num_cycles=40)
    parallel_seed_test(lambda: PettingZooAdapter(env), num_cycles=40)


BUSY = orbital.make_lady_bandit_guard(
    n_guards=2,
    n_bandits=3,
    ic_sampler=scattered(150, 0.1),
    dv_cost=1,
    action_frame="rtn",
    guard_observation_fn=orbital.RangeLimitedObservation(sensor_range_m=300),
    bandit_observation_fn=orbital.OnboardGPSObservation(),
    bandit_policy=JitteredPolicy(
        PhasedBandit(
            t_coast_s=20, standoff_m=99, t_hold_s=0, max_dv_mps=1, dt=10, n_opponents=2, mean_motion=1e-3, state_dim=6
        )
    ),
    **under("j2_eci", mass=True),
)


@pytest.mark.slow
def test_the_kernel_contract_holds():
    assert not operant.check(BUSY, steps=20).findings


def test_threads_and_pickling_change_nothing():
    assert trajectory_hash(BUSY, 300, 60, threads=1) == trajectory_hash(BUSY, 300, 60, threads=3)
    envs, actions = operant.make(BUSY, 5, seed=0), np.ones((5, 6))
    envs.reset()
    for _ in range(4):
        envs.step(actions)
    assert_same(pickle.loads(pickle.dumps(envs)).step(actions), envs.step(actions))
    with pytest.raises(ValueError, match="the snapshot's tables"):
        operant.make(replace(BUSY, dt=5, max_horizon_s=1000), 5).engine.set_state(envs.engine.get_state())


@pytest.mark.parametrize("side", ["guard", "bandit"])
def test_the_gymnasium_adapter_is_the_single_agent_view(side):
    chaser = JitteredPolicy(LeadInterceptPursuer())
    env = OrbitalGymEnv(
        make_pursuit_evasion(n_guards=2, controlled_side=side, guard_policy=chaser, bandit_policy=chaser)
    )
    adapter = GymnasiumAdapter(SingleAgentView(env), seed=11)
    view = adapter.view
    assert view.env is adapter.env is env
    with pytest.raises(RuntimeError, match="reset"):
        adapter.step(adapter.action_space.sample())
    state, observation, memory = view.reset(11)
    assert_same(adapter.reset(), (observation.astype(np.float32), {}))
    for action in (adapter.action_space.sample() for _ in range(3)):
        state, observation, reward, _, memory, info = view.step(
            11, state, env.guard_command_cls(action.reshape(-1, 3)), memory
        )
        expected = observation.astype(np.float32), float(np.float32(reward)), False, False
        ending = {"outcome": int(orbital.Outcome.UNRESOLVED), "is_success": False}
        assert_same(adapter.step(action), (*expected, {"applied_dv": info["applied_dv"].get(side)} | ending))
    assert (adapter.reset()[0] != adapter.reset(seed=11)[0]).any()
    assert_array_equal(adapter.reset(seed=11)[0], view.reset(11)[1].astype(np.float32))


def test_the_pettingzoo_adapter_gives_each_vehicle_its_row_and_its_sides_reward():
    env = OrbitalGymEnv(replace(BUSY, max_horizon_s=10))
    adapter, dv = PettingZooAdapter(env, seed=3), np.random.default_rng(0).normal(size=(5, 3))
    assert adapter.possible_agents == ["guard_0", "guard_1", "bandit_0", "bandit_1", "bandit_2"]
    adapter.reset()
    observations, rewards, _, truncated, infos = adapter.step(dict(zip(adapter.agents, dv, strict=True)))
    outputs = env.step(3, env.reset(3)[0], commands(env, dv[:2], dv[2:])).outputs
    for agent in adapter.possible_agents:
        side, v = agent.split("_")
        rows = orbital.flatten_observations_per_agent(outputs.get(side).obs).astype(np.float32)
        assert_same((observations[agent], rewards[agent]), (rows[int(v)], float(np.float32(outputs.get(side).reward))))
        assert truncated[agent] and infos[agent]["outcome"] == orbital.Outcome.TIMEOUT
    assert adapter.agents == []


@pytest.mark.parametrize(
    ("arguments", "flags"),
    [
        ({"max_horizon_s": 10}, (False, True)),
        ({"max_horizon_s": 10, "termination_fn": orbital.MaxStepsOnly(), "capture_distance_m": 1e5}, (False, True)),
        ({"max_horizon_s": 10, "termination_fn": lambda *_: False}, (False, True)),
        ({"max_horizon_s": 10, "capture_distance_m": 1e5}, (True, True)),
        ({"capture_distance_m": 1e5}, (True, False)),
    ],
)
def test_the_time_limit_truncates(arguments, flags):
    single, several = (
        gym.make("operant/PursuitEvasion-v0", **arguments),
        operant.parallel_env("PursuitEvasion-v0", **arguments),
    )
    single.reset(), several.reset()
    assert single.spec.max_episode_steps == (1 if "max_horizon_s" in arguments else 200)
    assert single.step(np.zeros(3, np.float32))[2:4] == flags
    assert tuple(by["bandit_0"] for by in several.step(dict.fromkeys(several.agents, np.zeros(3)))[2:4]) == flags


def test_worlds_may_differ_in_the_games_and_the_vehicles_numbers():
    radii, thrusts, worlds = np.linspace(0, 2500, 200), np.linspace(0, 9, 200), range(200)
    envs = operant.make(
        "LadyBanditGuard-v0", 200, seed=worlds, catch_radius_m=radii, guard_max_thrust_n=thrusts, applied_dv=True
    )
    envs.reset()
    _, rewards, terminated, _, info = envs.step_no_reset(np.tile([9.0, 0, 0], (200, 1)))
    assert np.allclose(info["applied_dv"][:, 0, 0], thrusts * 10 / 110)
    assert terminated[radii > 2100].all() and not terminated[radii < 1900].any()

    chosen = [3, 150, 199]
    configs = [orbital.make_lady_bandit_guard(catch_radius_m=radii[i], guard_max_thrust_n=thrusts[i]) for i in chosen]
    engine = BatchedEngine([WorldConfig(config, i) for config, i in zip(configs, chosen, strict=True)])
    assert_array_equal(engine.step_all(np.tile([9.0, 0, 0], (3, 1))).rewards, rewards[chosen])
    envs.set_params(catch_radius_m=0)
    envs.reset()
    assert not envs.step(np.zeros((200, 3)))[2].any()


def test_each_world_may_watch_its_own_place():
    arguments = {"min_elevation_deg": -90, "range_decay_coef": 0}
    envs = operant.make("ObservationBlocking-v0", 3, seed=[0] * 3, target_lat_deg=[0, 0, 60], **arguments)
    alone = operant.make("ObservationBlocking-v0", seed=0, target_lat_deg=60, **arguments)
    envs.reset(), alone.reset()
    rewards = envs.step(np.zeros((3, 3)))[1]
    assert rewards[0] == rewards[1] != rewards[2] == alone.step(np.zeros((1, 3)))[1][0]


def test_the_action_space_is_unbounded_unless_a_learner_needs_a_bound():
    assert operant.make("SunBlocking-v0").single_action_space == gym.spaces.Box(-np.inf, np.inf, (3,))
    assert operant.parallel_env("SunBlocking-v0", action_bound=0.5).action_space("bandit_0") == gym.spaces.Box(
        -0.5, 0.5, (3,)
    )


def test_bad_batches_are_refused():
    lawn, config = operant.make("GetOffMyLawn-v0", 3), make_pursuit_evasion()
    lawn.reset()
    calls = {
        "Did you mean 'n_guards'": lambda: operant.make("PursuitEvasion-v0", guards=2),
        r"capture_distance_m\[1\] is -1": lambda: operant.make(config, 2, capture_distance_m=[1, -1]),
        "r_min_keep_m must be below r_max_keep_m, .* in world 2": lambda: lawn.set_params(r_min_keep_m=[1, 2, 900]),
        r"actions\[2, 1\] is nan": lambda: lawn.step([[0, 0, 0], [0, 0, 0], [0, np.nan, 0]]),
        "world 1 differs from world 0 in dt": lambda: BatchedEngine(map(WorldConfig, (config, replace(config, dt=5)))),
        "env must be OrbitalGymEnv": lambda: GymnasiumAdapter("PursuitEvasion-v0"),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("env_id", IDS)
def test_an_id_has_a_page_and_frames_that_show_both_sides(env_id):
    page = inspect.getdoc(look_up(env_id).source)
    assert all(f"\n{heading}: " in page for heading in ("Actions", "Observations", "Reward", "Start", "Ending"))
    envs = operant.make(env_id, seed=0, render_mode="rgb_array")
    envs.reset()
    (first,) = envs.render()
    for _ in range(30):
        envs.step(np.zeros((1, 3)))
    (later,) = envs.render()
    assert first.shape == later.shape == (400, 600, 3) and (first != later).any()
    for colour in (0x1F, 0x6F, 0xD0), (0xD9, 0x44, 0x2B):
        assert (later == colour).all(axis=-1).sum() > 30
