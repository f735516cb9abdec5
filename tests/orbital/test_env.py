"""The functional API and its records."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from orbital.scenarios import (
    DYNAMICS,
    GAMES,
    assert_identical,
    coasting,
    commands,
    random_commands,
    row,
    scattered,
    under,
)

from operant import orbital
from operant.orbital import BySide, OrbitalGymEnv, Side, SingleAgentView, make_lady_bandit_guard, tree_map
from operant.orbital.policies import JitteredPolicy, LeadInterceptPursuer, PhasedBandit
from operant.orbital.rollout import rollout_single_agent

GPS = orbital.OnboardGPSObservation(sigma_gps=0.5)


@pytest.fixture
def env():
    return OrbitalGymEnv(make_lady_bandit_guard(n_guards=3, n_bandits=2, bandit_observation_fn=GPS))


def test_a_reset_has_the_documented_form(env):
    state, outputs = env.reset(0)
    assert (state.t, state.step, state.ic_valid) == (0, 0, True)
    assert tree_map(np.shape, state.guards).__dict__ == {"rtn": (3, 6), "propellant_mass": (3,)}
    assert not hasattr(state.bandits, "propellant_mass") and not hasattr(state.bandits, "eci")
    assert state.dwell_catch.tolist() == state.dwell_breach.tolist() == [0, 0]
    assert (outputs.guard.reward, outputs.bandit.done) == (0, False)
    assert (outputs.guard.obs[0].obs.shape, outputs.bandit.obs[0].visible.shape) == ((3, 5, 6), (2, 5))


@pytest.mark.parametrize(("game", "dynamics"), list(zip(GAMES, [*DYNAMICS, "j2_eci"], strict=True)))
def test_each_row_of_a_batch_is_the_run_with_its_seed(game, dynamics):
    arguments = {"n_guards": 2, "ic_sampler": scattered(), "guard_observation_fn": GPS, **under(dynamics, mass=True)}
    env, seeds = OrbitalGymEnv(orbital.make_game(game, **arguments)), [-5, 2**63 + 9, *range(140)]
    start = env.reset(seeds)
    actions = random_commands(env, np.random.default_rng(0), batch=[len(seeds)])
    result = env.step(seeds, start[0], actions)
    assert len(np.unique(result.state.guards.relative[:, 0, 0])) == len(seeds)
    for i in 0, 1, 77, 141:
        alone = env.reset(seeds[i])
        assert_identical(row(start, i), alone)
        assert_identical(row(result, i), env.step(seeds[i], alone[0], row(actions, i)))


def test_a_step_is_pure_and_its_seed_drives_only_noise(env):
    state, actions = env.reset(0)[0], random_commands(env, np.random.default_rng(0))
    first = env.step(1, state, actions)
    kept = tree_map(np.copy, (first, state, actions))
    other = env.step(2, state, actions)
    env.step(3, other.state, actions)
    assert_identical((first, state, actions), kept)
    assert env.step(1, state, actions) == first != other
    assert_identical((other.state, other.outputs.guard), (first.state, first.outputs.guard))


def test_a_step_neither_stops_nor_latches():
    env = OrbitalGymEnv(orbital.make_pursuit_evasion(capture_distance_m=1e4))
    first = env.step(0, env.reset(0)[0], coasting(env))
    far = first.state.replace(guards=first.state.guards.replace(rtn=100 * first.state.guards.rtn))
    second = env.step(0, far, coasting(env))
    assert (first.episode_done, second.episode_done, second.state.step) == (True, False, 2)


def test_reset_from_state_restarts_the_clock_and_keeps_the_rest(env):
    state = env.step(0, env.reset(0)[0], coasting(env)).state.replace(ic_valid=False, dwell_catch=[4, 1])
    restarted, _ = env.reset_from_state(state, 0)
    assert restarted == state.replace(t=0, step=0, dwell_catch=np.zeros(2))


def test_lists_and_other_dtypes_are_converted(env):
    state, actions = env.reset(0)[0], commands(env, np.ones((3, 3)), np.ones((2, 3)))
    loose = commands(env, [[1, 1, 1]] * 3, np.ones((3, 2), np.float32).T)
    assert_identical(env.step(np.int32(4), state.replace(t=0, step=0), loose), env.step(4, state, actions))


def test_threads_may_share_an_environment(env):
    def play(seed):
        state = env.reset(seed)[0]
        for _ in range(50):
            state = env.step(seed, state, coasting(env)).state
        return state

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(play, range(8))) == list(map(play, range(8)))


def broken(shape, place, value):
    dv = np.zeros(shape)
    dv[place] = value
    return dv


@pytest.mark.parametrize(
    ("seed", "bandit", "message"),
    [
        (
            0,
            broken((2, 3), (1, 2), np.nan),
            r"actions.sides.bandit.dv must be finite, but vehicle 1 has \[ 0.  0. nan\]",
        ),
        ([1, 2, 3], broken((3, 2, 3), (2, 0, 0), np.inf), "vehicle 0 in world 2"),
        (0, np.zeros(6), r"actions.sides.bandit.dv must have shape \(2, 3\), but has \(6,\)"),
        ([1, 2, 3], np.zeros((4, 2, 3)), r"must have shape \(3, 2, 3\) or \(2, 3\)"),
        (0, None, "actions.sides.bandit.dv is None"),
        (0.5, np.zeros((2, 3)), "seed must be None or an integer"),
        ([], np.zeros((2, 3)), "the sequence is empty"),
    ],
)
def test_a_bad_command_names_its_vehicle(env, seed, bandit, message):
    with pytest.raises(ValueError, match=message):
        env.step(seed, env.reset(0)[0], commands(env, np.zeros((3, 3)), bandit))


def test_a_bad_state_names_its_field(env):
    state = env.reset(0)[0]
    cases = {
        r"state.guards.rtn\[2, 4\] is nan": state.guards.replace(rtn=broken((3, 6), (2, 4), np.nan)),
        r"propellant_mass\[1\] is -1.0, but must be at least 0": state.guards.replace(propellant_mass=broken(3, 1, -1)),
        r"state.guards.rtn must have shape \(3, 6\), but has \(2, 6\)": state.bandits,
    }
    for message, guards in cases.items():
        with pytest.raises(ValueError, match=message):
            env.step(0, state.replace(guards=guards), coasting(env))
    with pytest.raises(ValueError, match="state.step is -1"):
        env.step(0, state.replace(step=np.int64(-1)), coasting(env))
    with pytest.raises(ValueError, match="state must be EnvState"):
        env.step(0, env.reset(0), coasting(env))
    with pytest.raises(ValueError, match="one seed for each of the state's 3 worlds, but there are 2"):
        env.step([0, 1], env.reset(range(3))[0], coasting(env))
    with pytest.raises(ValueError, match="actions must be Actions"):
        env.step(0, state, coasting(env).sides)


def test_records(env):
    pair = BySide(guard=1, bandit=2)
    assert pair.get("bandit") == pair.get(Side.GUARD.opposite()) == 2
    assert dict(pair.map(str).items()) == {Side.GUARD: "1", Side.BANDIT: "2"}
    assert tree_map(max, {"a": [pair, None, "text"]}, {"a": [BySide(5, 0), None, ""]}) == {
        "a": [BySide(5, 2), None, "text"]
    }
    state = env.reset(0)[0]
    assert dataclasses.replace(state, t=3.0) == state.replace(t=3.0) != state
    for record, name in (state, "t"), (state.guards, "rtn"), (pair, "guard"):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(record, name, 0)
    with pytest.raises(TypeError, match="Did you mean 'rtn'"):
        state.guards.replace(rt=0)
    with pytest.raises(ValueError, match="one structure"):
        tree_map(max, state.guards, state.bandits)
    with pytest.raises(ValueError, match="unknown side 'lady'"):
        pair.get("lady")


def counting(calls, view, seed, t):
    return orbital.make_pursuit_evasion().command_cls(np.full((2, 3), 0.01 * (calls or 0))), (calls or 0) + 1


PHASED = PhasedBandit(
    t_coast_s=20, standoff_m=900, t_hold_s=10, max_dv_mps=0.2, dt=10, n_opponents=2, mean_motion=1e-3, state_dim=6
)


@pytest.mark.slow
@pytest.mark.parametrize("opponent", [JitteredPolicy(LeadInterceptPursuer()), PHASED, counting])
@pytest.mark.parametrize("seed", [7, [7, 8, 9]])
@pytest.mark.parametrize("side", list(Side))
def test_a_view_plays_as_a_rollout_does(side, seed, opponent):
    config = orbital.make_pursuit_evasion(n_guards=2, n_bandits=2, guard_policy=opponent, bandit_policy=opponent)
    view = SingleAgentView(OrbitalGymEnv(replace(config, controlled_side=side, bandit_observation_fn=GPS)))
    assert (view.controlled_side, view.opponent_side) == (side, side.opposite())
    command = config.command_cls(np.full((2, 3), 0.02))
    traj = rollout_single_agent(view, lambda state, *_: (command, state), None, seed, 5)
    assert traj.controlled_side is side
    assert traj.applied_dv.get(side.opposite())[..., -1, :, :].any()
    state, observation, memory = view.reset(seed)
    for t in range(5):
        at = np.s_[t] if seed == 7 else np.s_[:, t]
        assert_identical((state, observation), row((traj.env_state, traj.sides.get(side).obs), at))
        state, observation, reward, done, memory, info = view.step(seed, state, command, memory)
        expected = traj.sides.get(side).reward, traj.episode_done, traj.applied_dv
        assert_identical((reward, done, info["applied_dv"]), row(expected, at))
