"""The scripted policies against their formulas, and in the kernel against Python."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose
from orbital import textbook
from orbital.scenarios import SIDES, assert_identical, row, scattered, under
from scipy import stats
from scipy.linalg import expm, solve_discrete_are

import operant
from operant.orbital import (
    BySide,
    OnboardGPSObservation,
    OrbitalGymEnv,
    RangeLimitedObservation,
    SingleAgentView,
    make_pursuit_evasion,
)
from operant.orbital.policies import (
    GlideslopeIntercept,
    GlideslopeToLady,
    JitteredPolicy,
    LeadInterceptPursuer,
    LQRFeedback,
    OrthogonalEvader,
    PDFeedback,
    PhasedBandit,
    SunTrackerBlocker,
    ZeroControl,
)
from operant.orbital.rollout import rollout

N = make_pursuit_evasion().mean_motion
PLANE = np.array([1, 1, 0, 1, 1, 0])
COMMON = {"max_dv_mps": 0.7, "dt": 10, "n_opponents": 3}


def unit(a):
    return a / norm(a)


def capped(u):
    return u * min(1, 0.7 / norm(u))


def nearest(own, others):
    return others[norm((others - own)[:, :3], axis=1).argmin()]


def glide(own, target):
    error = (own - target) * PLANE
    speed = min(norm(error[:3]) / 100 + 0.3, np.sqrt(norm(error[:3]) * 0.07), 0.5 * 0.7 / (20 * N))
    return -error[3:] - speed * unit(error[:3])


def avoidance(own, others):
    return sum(0.4 * np.exp(-(a @ a) / 7200) * unit(a) for a in ((own - others) * PLANE)[:, :3])


def sidestep(own, others):
    w = unit(others[0, 3:] - own[3:])
    return 0.05 * unit(np.array([0, 1, 0]) - w[1] * w)


def regulator(dt=10, position=100, velocity=1, impulse=0.1):
    a = expm(textbook.hcw_rates(N) * dt)
    b, r = a[:, 3:], np.eye(3) / impulse**2
    p = solve_discrete_are(a, b, np.diag(np.repeat([position, velocity], 3) ** -2.0), r)
    return np.linalg.solve(r + b.T @ p @ b, b.T @ p @ a)


def laws(d):
    """Each policy, with its command as a function of one vehicle's state and the opponents'."""
    gliding, sun = {**COMMON, "mean_motion": N, "state_dim": d}, np.array([1, -2, 2]) / 3
    spatial = [
        (PDFeedback.build(**COMMON), lambda s, o: capped(-10 * np.kron([1e-4, 0.02], np.eye(3)) @ (s - nearest(s, o)))),
        (PDFeedback.build(**COMMON, kd=0, to_origin=True), lambda s, o: capped(-1e-3 * s[:3])),
        (LQRFeedback.build(**COMMON, mean_motion=N), lambda s, o: capped(-regulator() @ (s - nearest(s, o)))),
    ]
    return [
        (ZeroControl(), lambda s, o: np.zeros(3)),
        (LeadInterceptPursuer(0.2, 30), lambda s, o: 0.2 * unit(o[0, :3] + 30 * o[0, 3:] - s[:3])),
        (OrthogonalEvader(), sidestep),
        (SunTrackerBlocker(3 * sun), lambda s, o: 0.05 * sun * np.sign((o[0] - s)[:3] @ sun)),
        (GlideslopeIntercept.build(**gliding), lambda s, o: capped(glide(s, nearest(s * PLANE, o * PLANE)))),
        (
            GlideslopeToLady.build(**gliding, avoidance_gain_mps=0.4, avoidance_sigma_m=60),
            lambda s, o: capped(glide(s, 0) + avoidance(s, o)),
        ),
        *(spatial if d == 6 else []),
    ]


@pytest.mark.parametrize(("dynamics", "frame"), [("hcw_rtn", "rtn"), ("hcw_rtn", "rt"), ("hcw_rt", "rt")])
def test_each_vehicle_follows_the_formula_on_its_own_row(dynamics, frame):
    config = make_pursuit_evasion(action_frame=frame, **under(dynamics))
    d, kind = config.layout.dynamics_state_dim, config.command_cls
    states = np.random.default_rng(0).normal(size=(9, 2, 5, 6)) * np.repeat([40, 0.3], 3) * (PLANE if d == 4 else 1)
    views = states[..., [0, 1, 3, 4] if d == 4 else slice(None)].reshape(9, -1)
    for policy, law in laws(d):
        policy = replace(policy, n_vehicles=2, command_cls=kind)
        command, state = policy("kept", views, range(9), np.zeros(9))
        expected = np.array([[law(world[v, v], world[v, 2:])[: kind.width] for v in range(2)] for world in states])
        assert (command.dv.shape, command.dv.dtype) == (expected.shape, expected.dtype)
        assert_allclose(command.dv, expected, rtol=1e-9, atol=1e-10, err_msg=repr(policy))
        assert type(command) is kind and state == "kept"
        assert_identical(policy(None, views[4], 4, 0.0)[0], row(command, 4))


@pytest.mark.parametrize(("dt", "scales"), [(1, (1e4, 10, 0.001)), (600, (5, 0.01, 2))])
def test_the_regulator_solves_the_riccati_equation(dt, scales):
    names = "position_scale_m", "velocity_scale_mps", "impulse_scale_mps"
    policy = LQRFeedback(**COMMON | {"dt": dt}, mean_motion=N, **dict(zip(names, scales, strict=True)))
    assert_allclose(policy.gain, regulator(dt, *scales), rtol=1e-7, atol=1e-13)


def test_the_evader_has_a_direction_when_there_is_none():
    evader = OrthogonalEvader(n_vehicles=1, command_cls=make_pursuit_evasion().command_cls)
    for view in np.zeros(12), np.eye(12)[10]:
        assert_allclose(evader(None, view, 0, 0)[0].dv, [[0.05, 0, 0]], atol=1e-12)


def phased(**arguments):
    return PhasedBandit.build(
        **COMMON, mean_motion=N, state_dim=6, t_coast_s=30, standoff_m=400, t_hold_s=50, **arguments
    )


def test_a_phased_bandit_coasts_settles_holds_and_commits():
    env = OrbitalGymEnv(make_pursuit_evasion(n_guards=3, n_bandits=2, ic_sampler=scattered(700), capture_distance_m=0))
    traj = rollout(env, BySide(ZeroControl(), phased()), None, 1, 200)
    for v in range(2):
        phase, path = traj.sides.bandit.policy_state.phase[:, v], traj.env_state.bandits.rtn[:, v]
        assert (np.diff(phase) >= 0).all() and np.bincount(phase)[[0, 2]].tolist() == [3, 5]
        assert (traj.sides.bandit.action.dv[:, v].any(axis=1) == (phase % 2 == 1)).all()
        assert_allclose(norm(path[phase == 2, :2] * [1, 0.5], axis=1), 400, atol=20)
        assert norm(path[phase == 3, :2], axis=1).min() < 5


@pytest.mark.slow
@pytest.mark.parametrize("sensor", [None, OnboardGPSObservation(sigma_gps=0.01)])
def test_the_kernel_and_python_agree_bit_for_bit(sensor):
    config = make_pursuit_evasion(
        n_guards=3, n_bandits=2, ic_sampler=scattered(), capture_distance_m=300, bandit_observation_fn=sensor
    )
    jittered = [JitteredPolicy(ZeroControl()), JitteredPolicy(JitteredPolicy(phased(t_transfer_max_s=20), 0.1))]
    for policy in [policy for policy, _ in laws(6)] + jittered:
        env = OrbitalGymEnv(replace(config, bandit_policy=policy))
        seated = SingleAgentView(env).opponent_policy
        assert (seated.n_vehicles, seated.command_cls, policy.n_vehicles) == (2, env.bandit_command_cls, None)
        start = (lambda *_, p=seated: p.init_state()) if policy in jittered else None
        forms = policy, lambda *arguments, p=seated: p(*arguments), operant.batched(lambda *a, p=seated: p(*a))
        compiled, *others = (
            rollout(env, BySide(ZeroControl(), form), BySide(None, start), range(4), 13) for form in forms
        )
        assert compiled == others[0] == others[1]

        envs = operant.make(env.config, 4, seed=range(4))
        envs.reset()
        for _ in range(13):
            envs.step_no_reset(np.zeros((4, 9)))
        assert_identical(envs.engine.field("bandit_rtn"), compiled.final_state.bandits.rtn)


def test_jitter_is_gaussian_and_takes_a_python_base():
    base = operant.batched(lambda state, view, seed, t: (np.full((1, 3), 0.2), state))
    players = BySide(JitteredPolicy(base, 0.03), JitteredPolicy(JitteredPolicy(ZeroControl(), 0.03), 0.04))
    traj = rollout(OrbitalGymEnv(make_pursuit_evasion()), players, None, range(100), 20)
    assert stats.kstest(traj.sides.guard.action.dv.ravel(), stats.norm(0.2, 0.03).cdf).pvalue > 1e-3
    assert stats.kstest(traj.sides.bandit.action.dv.ravel(), stats.norm(0, 0.05).cdf).pvalue > 1e-3


def test_a_subclass_that_overrides_the_call_is_called():
    class Contrary(LeadInterceptPursuer):
        def __call__(self, *arguments):
            command, state = super().__call__(*arguments)
            return command.replace(dv=-command.dv), state

    env = OrbitalGymEnv(make_pursuit_evasion())
    first, second = (
        rollout(env, SIDES.map(lambda _, k=kind: k()), None, 0, 1) for kind in (LeadInterceptPursuer, Contrary)
    )
    assert_identical(first.sides.guard.action.dv, -second.sides.guard.action.dv)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bandit_policy": PDFeedback(**COMMON)}, "PDFeedback.n_opponents is 3, but the scenario's is 1"),
        (
            {"bandit_policy": PDFeedback(**COMMON), "n_guards": 3, **under("hcw_rt")},
            "state_dim is 6, but the scenario's is 4",
        ),
        ({"bandit_policy": JitteredPolicy(OrthogonalEvader()), **under("j2_eci")}, "action_frame must be 'rtn'"),
        (
            {"bandit_policy": OrthogonalEvader(), "bandit_observation_fn": RangeLimitedObservation(sensor_range_m=9)},
            r"needs an observation of shape \(1, 2, 6\), .* but bandit_observation_fn gives 6 values",
        ),
    ],
)
def test_a_policy_that_does_not_fit_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        operant.make(make_pursuit_evasion(**arguments))


def test_bad_calls_and_settings_are_refused():
    kind = make_pursuit_evasion().command_cls
    calls = {
        "needs n_vehicles and command_cls": lambda: ZeroControl()(None, np.zeros(12), 0, 0),
        "agent_view has 13 values": lambda: OrthogonalEvader(n_vehicles=1, command_cls=kind)(None, np.zeros(13), 0, 0),
        "n_opponents is 3": lambda: phased(n_vehicles=1, command_cls=kind)(None, np.zeros(12), 0, 0),
        "must be PhasedState": lambda: phased(n_vehicles=1, command_cls=kind)(3, np.zeros(24), 0, 0),
        "max_dv_mps is -1": lambda: LeadInterceptPursuer(-1),
        "sun_dir_rtn must be a direction": lambda: SunTrackerBlocker((0, 0, 0)),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()
