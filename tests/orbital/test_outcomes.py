"""The outcome and ``is_success`` in the games' infos."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import operant
from operant import orbital
from operant.adapters import GymEnv
from operant.orbital import Outcome
from operant.orbital.rollout import rollout

SHORT = {"max_horizon_s": 30}
PUSHED_OUT = {"r_min_keep_m": 1, "r_max_keep_m": 2, "keep_out_radius_m": 3}
ENDINGS = [
    ("PursuitEvasion", SHORT, Outcome.TIMEOUT, "guard"),
    ("PursuitEvasion", {"max_episode_steps": 2}, Outcome.TIMEOUT, "guard"),
    ("PursuitEvasion", {"max_horizon_s": 10, "capture_distance_m": 1e5}, Outcome.PE_CAPTURE, "bandit"),
    ("PursuitEvasion", {"termination_fn": orbital.MaxDistanceTermination(1)}, Outcome.UNRESOLVED, None),
    ("LadyBanditGuard", SHORT, Outcome.TIMEOUT, None),
    ("LadyBanditGuard", {"catch_radius_m": 5000}, Outcome.CATCH, "guard"),
    ("LadyBanditGuard", {"escape_radius_m": 10}, Outcome.REPELLED, "guard"),
    ("LadyBanditGuard", {"breach_radius_m": 5000}, Outcome.BREACH, "bandit"),
    ("LadyBanditGuard", {"breach_radius_m": 5000, "catch_radius_m": 5000}, Outcome.BOTH, None),
    (
        "LadyBanditGuard",
        {"catch_radius_m": 5000, "termination_fn": lambda before, state, config, t: state.step >= 2},
        Outcome.CATCH,
        "guard",
    ),
    ("GetOffMyLawn", SHORT, Outcome.TIMEOUT, "bandit"),
    ("GetOffMyLawn", {"catch_radius_m": 5000}, Outcome.CATCH, "guard"),
    ("GetOffMyLawn", PUSHED_OUT, Outcome.REPELLED, "guard"),
    ("SunBlocking", SHORT, Outcome.TIMEOUT, None),
    ("ObservationBlocking", SHORT, Outcome.TIMEOUT, None),
]
endings = pytest.mark.parametrize(("game", "params", "outcome", "winner"), ENDINGS)


def coast(observations):
    return np.zeros((len(observations), 3))


@pytest.mark.slow
@endings
@pytest.mark.parametrize("side", ["guard", "bandit"])
def test_a_side_learns_how_its_game_ended(game, params, outcome, winner, side):
    make = GymEnv if "max_episode_steps" in params else gym.make  # which would take that argument for its wrapper
    env = make(f"operant/{game}-v0", controlled_side=side, **params)
    assert env.reset(seed=0)[1] == {}
    while True:
        _, _, terminated, truncated, info = env.step(np.zeros(3, np.float32))
        if terminated or truncated:
            break
        assert info == {"outcome": Outcome.UNRESOLVED, "is_success": False}
    assert info == {"outcome": outcome, "is_success": side == winner}
    result = operant.run(coast, f"{game}-v0", operant.RunOptions(episodes=3), params=params | {"controlled_side": side})
    assert result.success_rate == (side == winner) and (result.final_info["outcome"] == outcome).all()


@pytest.mark.slow
@endings
def test_each_vehicle_learns_whether_its_side_won(game, params, outcome, winner):
    env = operant.parallel_env(f"{game}-v0", n_guards=2, **params)
    env.reset(seed=0)
    while env.agents:
        infos = env.step(dict.fromkeys(env.agents, np.zeros(3)))[4]
    wins = {"guard_0": winner == "guard", "guard_1": winner == "guard", "bandit_0": winner == "bandit"}
    assert infos == {agent: {"outcome": outcome, "is_success": won} for agent, won in wins.items()}
    result = operant.run(dict.fromkeys(wins, coast), f"{game}-v0", params=params | {"n_guards": 2})
    assert result.success_rate == wins == result.episodes[0].success


def test_a_restart_keeps_the_outcome_in_the_final_info():
    envs = operant.make("LadyBanditGuard-v0", 3, seed=0, catch_radius_m=[5000, 1, 1], breach_radius_m=[1, 1, 5000])
    envs.reset()
    info = envs.step(np.zeros((3, 3)))[4]
    assert info["_outcome"].tolist() == [False, True, False] and info["outcome"][1] == Outcome.UNRESOLVED
    assert info["final_info"]["outcome"][[0, 2]].tolist() == [Outcome.CATCH, Outcome.BREACH]
    assert info["final_info"]["is_success"][[0, 2]].tolist() == [True, False]


def test_outcomes_are_those_of_the_metrics():
    ring = orbital.RelativeEllipse(300.0, sigma_radial_ellipse_m=150)
    starts = orbital.ICSpec(ring, ring, validators=(orbital.MinSeparation(150),), max_attempts=1)
    game = orbital.LadyBanditGuard(catch_radius_m=170, breach_radius_m=150)
    config = orbital.make_pursuit_evasion(game=game, ic_sampler=starts, max_horizon_s=600)
    result = operant.run(coast, config, operant.RunOptions(episodes=300))
    policies = orbital.BySide(config.guard_policy, config.bandit_policy)
    trajectories = rollout(orbital.OrbitalGymEnv(config), policies, None, seed=range(300), n_steps=60)
    expected = orbital.lbg_episode_metrics(trajectories, config).outcome
    assert {Outcome.INVALID_IC, Outcome.CATCH, Outcome.BREACH, Outcome.TIMEOUT} <= set(expected)
    assert_array_equal(result.final_info["outcome"], expected)


def test_a_blocking_game_goes_to_the_side_that_ends_well_placed():
    ring = orbital.RelativeEllipse(300.0)
    envs = operant.make_multi("SunBlocking-v0", 500, seed=0, ic_sampler=orbital.ICSpec(ring, ring), max_horizon_s=10)
    envs.reset()
    _, rewards, _, _, info = envs.step_no_reset(dict.fromkeys(envs.agents, np.zeros((500, 3))))
    assert_array_equal(info["is_success"].T, [rewards[agent] >= 0.5 for agent in envs.agents])
    assert info["is_success"].any(axis=0).all()


def test_a_state_that_is_not_finite_wins_nothing():
    envs = operant.make("PursuitEvasion-v0", 1, seed=0, max_horizon_s=10)
    envs.reset()
    snapshot = envs.engine.get_state()
    snapshot["field/bandit_rtn"][...] = np.nan
    del snapshot["field/outcome"], snapshot["field/is_success"]  # as in an older one
    envs.engine.set_state(snapshot)
    info = envs.step_no_reset(np.zeros((1, 3)))[4]
    assert (info["outcome"][0], info["is_success"][0]) == (Outcome.INVALID_TRAJECTORY, False)
