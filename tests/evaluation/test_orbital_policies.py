"""The orbital games' scripted policies score in a run what they do in a rollout."""

from contextlib import closing
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from evaluation.toys import Recorder, run

import operant
from operant import orbital
from operant.orbital import BySide, policies
from operant.orbital.rollout import rollout

SEEDS, STEPS = [7, -3, 11, 0, 5], 30
CONFIG = orbital.make_pursuit_evasion(n_guards=2, n_bandits=2, max_horizon_s=10.0 * STEPS, dt=10.0)
CONTROL = {"max_dv_mps": 0.3, "dt": 10, "n_opponents": 2}
GLIDE = CONTROL | {"mean_motion": CONFIG.mean_motion, "state_dim": 6}
PHASED = policies.PhasedBandit(**GLIDE, t_coast_s=40, standoff_m=100, t_hold_s=30, t_transfer_max_s=80)
POLICIES = [
    policies.ZeroControl(),
    policies.LeadInterceptPursuer(),
    policies.OrthogonalEvader(),
    policies.SunTrackerBlocker(),
    policies.PDFeedback(**CONTROL),
    policies.LQRFeedback(**CONTROL, mean_motion=CONFIG.mean_motion),
    policies.GlideslopeIntercept(**GLIDE),
    policies.GlideslopeToLady(**GLIDE),
    PHASED,
    policies.JitteredPolicy(policies.JitteredPolicy(PHASED, 0.05), 0.1),
]
DRAWING = policies.UniformRandomDiscretePolicy(0.2 * np.eye(3))
COMBINED = [
    DRAWING,
    policies.CompositeActionPolicy(policies.LeadInterceptPursuer(), DRAWING),
    policies.HeuristicWithFallbackPolicy(DRAWING, policies.ZeroControl()),
    policies.ActionRepeatPolicy(POLICIES[-1], 4),
]
MODEL = orbital.POMDPAdapter(orbital.OrbitalGymEnv(CONFIG))
SEARCH = policies.MCTSPolicy(MODEL, "guard", 0.2 * np.eye(3), policies.ZeroControl(), None, num_simulations=12)
PLANNERS = [
    policies.MPPIPolicy(MODEL, "guard", policies.ZeroControl(), n_samples=8, horizon=3),
    SEARCH,
    policies.BeliefAdaptedMCTSPolicy(SEARCH, MODEL.env.reset(0)[0]),
]


def returns(config, guard, bandit):
    sides = rollout(orbital.OrbitalGymEnv(config), BySide(guard, bandit), None, SEEDS, STEPS).sides
    return sides.map(lambda side: side.reward.astype(np.float32).sum(axis=1, dtype=float))


def test_every_policy_is_tried():
    assert {type(policy).__name__ for policy in POLICIES + COMBINED + PLANNERS} == {
        name for name in policies.__all__ if hasattr(getattr(policies, name), "bind_kernel")
    }


@pytest.mark.slow
@pytest.mark.parametrize("policy", POLICIES + COMBINED, ids=lambda policy: type(policy).__name__)
def test_either_side_and_every_vehicle(policy):
    other = POLICIES[-1]
    as_guard, as_bandit = returns(CONFIG, policy, other), returns(CONFIG, other, policy)
    guard = run(policy, replace(CONFIG, bandit_policy=other), seeds=SEEDS, num_envs=2)
    bandit = run(
        operant.Model(policy), CONFIG, seeds=SEEDS, params={"controlled_side": "bandit", "guard_policy": other}
    )
    vehicles = run({"guard_0": policy, "guard_1": policy, "bandit_0": other, "bandit_1": other}, CONFIG, seeds=SEEDS)
    assert np.array_equal(guard.columns["reward"], as_guard.guard)
    assert np.array_equal(bandit.columns["reward"], as_bandit.bandit)
    assert np.array_equal(vehicles.columns["reward"].T, [as_guard.guard] * 2 + [as_guard.bandit] * 2)


@pytest.mark.slow
@pytest.mark.parametrize("planner", PLANNERS, ids=lambda policy: type(policy).__name__)
def test_a_planner_plays_its_side(planner):
    result = run(planner, replace(CONFIG, bandit_policy=PHASED), seeds=SEEDS, num_envs=2)
    assert np.array_equal(result.columns["reward"], returns(CONFIG, planner, PHASED).guard)


def test_a_python_policy_under_jitter_sees_its_sides_channels_in_order():
    def steer(state, view, seed, t):
        return np.tanh(view.reshape(2, -1, 3).mean(axis=1) / 100 + (state or 0)), (state or 0) + 0.01

    sensors = orbital.CompositeObservation([orbital.OnboardGPSObservation(), orbital.FullObservation()])
    config, policy = replace(CONFIG, guard_observation_fn=sensors), policies.JitteredPolicy(steer)
    result = run(policy, operant.make_multi(config, 2), seeds=SEEDS)
    assert np.array_equal(result.columns["reward"][:, 0], returns(config, policy, policy).guard)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_through_the_adapters(workers):
    policy = POLICIES[-1]
    with closing(operant.emulate(lambda: orbital.GymnasiumAdapter(CONFIG), 2, workers=workers)) as envs:
        result = run(policy, envs, seeds=SEEDS)
    assert np.array_equal(result.columns["reward"], returns(CONFIG, policy, policies.ZeroControl()).guard)
    result = run(policy, orbital.PettingZooAdapter(CONFIG), seeds=SEEDS[:1])
    assert result.mean_reward["bandit_1"] == returns(CONFIG, policy, policy).bandit[0]


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("CartPole-v1", {}, "plays only the orbital games"),
        (lambda: gym.make("CartPole-v1"), {}, "plays only Operant's own"),
        (orbital.make_pursuit_evasion(), {}, "n_opponents is 2, but the scenario's is 1"),
        (lambda: gym.wrappers.RescaleAction(orbital.GymnasiumAdapter(CONFIG, action_bound=2), 0, 1), {}, "wrappers"),
        (CONFIG, {"prefetch_lead": 1}, "prefetch_lead is 1, but must be 0"),
    ],
)
def test_what_a_scripted_policy_cannot_play_is_refused_before_the_run(env, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run(PHASED, env, hooks=(hooks := Recorder()), **options)
    assert hooks.log == []
