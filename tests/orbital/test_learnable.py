"""The -v1 ids."""

import pickle
import runpy

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from orbital.scenarios import GAMES, IDS, INCLINED, coasting, placed, under

import operant
from operant import orbital
from operant.orbital import BySide, OrbitalGymEnv, Outcome, ZeroControl, make_learnable

from support import ROOT

V1 = [name.replace("-v0", "-v1") for name in IDS]
# The mean returns of the coasting and scripted guards over 1,000 seeds, and the scripted one's win rate.
BASELINES = [(40_500, 297_800, 0.86), (-654, 1156, 0.90), (-206, 468, 0.61), (0, 182, 1), (-0.5, 180, 1)]


@pytest.mark.slow
@pytest.mark.parametrize(("key", "expected"), list(zip(GAMES, BASELINES, strict=True)), ids=GAMES)
def test_skill_pays_as_the_manual_says(key, expected):
    coast, random, scripted = runpy.run_path(str(ROOT / "examples/orbital_baselines.py"))["scores"](key, 100)
    for result, mean in (coast, expected[0]), (scripted, expected[1]):
        assert abs(result.mean_reward - mean) < 4 * result.reward_stderr + 0.5  # the figures are rounded
    assert scripted.success_rate == pytest.approx(expected[2], abs=0.15)
    assert scripted.mean_reward > random.mean_reward + 10 * random.reward_stderr
    assert max(coast.success_rate, random.success_rate) < 0.15
    assert (scripted.env.removeprefix("operant/"), scripted.params) == (V1[GAMES.index(key)], {})


@pytest.mark.slow
@pytest.mark.parametrize(("key", "env_id"), list(zip(GAMES, V1, strict=True)))
def test_every_interface_has_the_same_game(key, env_id):
    config, bound = make_learnable(key), np.float32(0.2 if key == "get_off_my_lawn" else 0.5)
    traj = orbital.rollout(OrbitalGymEnv(config), BySide(ZeroControl(), config.bandit_policy), None, 5, 2)
    seen = traj.sides.guard.obs.astype(np.float32)
    env, envs, game = gym.make(f"operant/{env_id}"), operant.make(env_id), operant.parallel_env(env_id)
    assert_array_equal(env.reset(seed=5)[0], seen[0])
    assert_array_equal(env.step(np.zeros(3, np.float32))[0], seen[1])
    assert_array_equal(game.reset(seed=5)[0]["guard_0"], seen[0])
    assert_array_equal(operant.make_multi(env_id, seed=5).reset()[0]["guard_0"][0], seen[0])
    envs.reset(seed=5)
    assert_array_equal(pickle.loads(pickle.dumps(envs)).step(np.zeros((1, 3)))[0][0], seen[1])
    for space in env.action_space, envs.single_action_space, game.action_space("bandit_0"):
        assert (space.high == bound).all() and (space.low == -bound).all()


@pytest.mark.parametrize("env_id", V1)
def test_the_opponent_follows_the_arguments(env_id):
    envs = operant.make(env_id, 2, n_guards=3, dt=5, reference_orbit=INCLINED, action_bound=0.1)
    policy, n = envs.get_attr("bandit_policy")[0], orbital.mean_motion(INCLINED)
    assert (policy.n_opponents, policy.dt, getattr(policy, "mean_motion", n)) == (3, 5, n)
    assert envs.single_action_space == gym.spaces.Box(-0.1, 0.1, (9,))


def test_other_arguments():
    assert make_learnable("get_off_my_lawn", **under("hcw_rt")).bandit_policy.state_dim == 4
    assert make_learnable("sun_blocking", bandit_policy=None).bandit_policy == ZeroControl()
    assert make_learnable("pursuit_evasion", game=orbital.PursuitEvasion(7)).game.capture_distance_m == 7
    envs = operant.make("PursuitEvasion-v1", 2, seed=0, capture_distance_m=[0, 1e6])
    envs.reset()
    assert envs.step(np.zeros((2, 3)))[2].tolist() == [False, True]
    with pytest.raises(ValueError, match="Did you mean 'catch_radius_m'"):
        operant.make("LadyBanditGuard-v1", catch_radius=3)
    with pytest.raises(ValueError, match="refund_at_time_limit"):
        operant.make("LadyBanditGuard-v1", refund_at_time_limit="no")


def test_only_a_step_that_merely_reaches_the_limit_loses_its_refund():
    def rewards(guard, **arguments):
        env = OrbitalGymEnv(orbital.make_lady_bandit_guard(**arguments))
        outputs = env.step(0, placed(env, [guard], [[0, 900]]), coasting(env)).outputs
        return outputs.guard.reward, outputs.bandit.reward

    far, near = [0, -600], [0, 880]
    assert_allclose(rewards(far, max_horizon_s=10), (50 * 1500 / 300, 50 * 900 / 300))
    assert rewards(far, max_horizon_s=10, refund_at_time_limit=False) == rewards(far) == (0, 0)
    assert rewards(near, max_horizon_s=10, refund_at_time_limit=False) == rewards(near, max_horizon_s=10)


def test_a_guard_that_leaves_the_area_does_not_win():
    fleeing = orbital.UniformRandomDiscretePolicy([[0, 0.5, 0]])
    result = operant.run(fleeing, "PursuitEvasion-v1", operant.RunOptions(episodes=5))
    assert result.success_rate == 0 and result.columns["terminated"].all()
    assert Outcome.UNRESOLVED in result.final_info["outcome"]


def test_results_and_snapshots_tell_the_rules_apart():
    options, refunded = operant.RunOptions(episodes=1), operant.make("LadyBanditGuard-v1", refund_at_time_limit=True)
    result = operant.run(ZeroControl(), refunded, options)
    assert (result.env, result.params) == ("operant/LadyBanditGuard-v1", {"refund_at_time_limit": True})
    assert operant.run(operant.RandomModel(), operant.make_multi("LadyBanditGuard-v1"), options).env == result.env
    with pytest.raises(ValueError, match="differs from this engine in game"):
        operant.make("LadyBanditGuard-v1").engine.set_state(refunded.engine.get_state())
