"""Outcomes and the other episode metrics."""

import numpy as np
import pytest
from orbital.scenarios import SIDES, placed, row, scattered

from operant import orbital
from operant.orbital import OrbitalGymEnv, Outcome, lbg_episode_metrics, pe_episode_metrics
from operant.orbital.policies import LeadInterceptPursuer, ZeroControl
from operant.orbital.rollout import episode_mask, rollout


def coasted(config, guard, bandit):
    env = OrbitalGymEnv(config)
    return rollout(env, SIDES.map(lambda _: ZeroControl()), None, 0, 6, initial_state=placed(env, [guard], [bandit]))


@pytest.mark.parametrize(
    ("arguments", "guard", "bandit", "outcome", "steps"),
    [
        ({}, [0, 500], [0, 900], Outcome.TIMEOUT, 4),
        ({"catch_dwell_steps": 4}, [0, 500], [0, 510], Outcome.CATCH, 4),
        ({"catch_dwell_steps": 5}, [0, 500], [0, 510], Outcome.TIMEOUT, 4),
        ({}, [0, 500], [0, 2], Outcome.BREACH, 1),
        ({}, [0, 30], [0, 2], Outcome.BOTH, 1),
        ({"escape_radius_m": 135}, [0, 500], [0, 0, 100, 0, 0, 1], Outcome.REPELLED, 4),
        ({"termination_fn": orbital.MaxDistanceTermination(600)}, [0, 500], [0, 900], Outcome.UNRESOLVED, 1),
        ({"max_horizon_s": 900}, [0, 500], [0, 900], Outcome.UNRESOLVED, 6),
        ({"ic_sampler": scattered(validators=[orbital.MaxRange(0)])}, [0, 30], [0, 2], Outcome.INVALID_IC, 1),
    ],
)
def test_outcomes(arguments, guard, bandit, outcome, steps):
    config = orbital.make_lady_bandit_guard(**{"max_horizon_s": 40, **arguments})
    metrics = lbg_episode_metrics(coasted(config, guard, bandit), config)
    assert metrics.outcome is outcome and metrics.steps == steps
    assert metrics.ic_valid == (outcome is not Outcome.INVALID_IC)


@pytest.mark.parametrize(
    ("t", "outcome"), [(2, Outcome.INVALID_TRAJECTORY), (4, Outcome.INVALID_TRAJECTORY), (5, Outcome.TIMEOUT)]
)
def test_only_the_episodes_own_rows_can_spoil_it(t, outcome):
    config = orbital.make_lady_bandit_guard(max_horizon_s=40)
    traj = coasted(config, [0, 500], [0, 900])
    traj.env_state.guards.rtn[t, 0, 3] = np.nan
    assert lbg_episode_metrics(traj, config).outcome is outcome


@pytest.mark.parametrize(
    ("config", "measure"),
    [
        (
            orbital.make_lady_bandit_guard(
                n_guards=2, n_bandits=3, catch_radius_m=15, ic_sampler=scattered(), max_horizon_s=200
            ),
            lbg_episode_metrics,
        ),
        (
            orbital.make_pursuit_evasion(capture_distance_m=40, ic_sampler=scattered(), max_horizon_s=200),
            pe_episode_metrics,
        ),
    ],
)
def test_a_batch_has_the_metrics_of_each_episode(config, measure):
    traj = rollout(OrbitalGymEnv(config), SIDES.map(lambda _: LeadInterceptPursuer(0.2)), None, range(25), 22)
    metrics = measure(traj, config)
    assert len(set(metrics.outcome)) > 1 and (metrics.steps == episode_mask(traj).sum(axis=1)).all()
    assert metrics.dv_guard == pytest.approx(0.2 * config.n_guards * metrics.steps)
    for i in range(25):
        np.testing.assert_equal(vars(measure(row(traj, i), config)), vars(row(metrics, i)))


def test_the_wrong_scenario_is_refused():
    config = orbital.make_pursuit_evasion(n_guards=2)
    traj = rollout(OrbitalGymEnv(config), SIDES.map(lambda _: ZeroControl()), None, 0, 2)
    with pytest.raises(ValueError, match="n_guards and n_bandits of 1, but they are 2 and 1"):
        pe_episode_metrics(traj, config)
    with pytest.raises(ValueError, match="cfg.game must be LadyBanditGuard"):
        lbg_episode_metrics(traj, config)
    with pytest.raises(ValueError, match="guards.rtn must have shape"):
        pe_episode_metrics(traj, orbital.make_pursuit_evasion())
