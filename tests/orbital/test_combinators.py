"""Policies that draw from a grid, add, fall back and repeat."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from orbital.scenarios import assert_identical, row, under

import operant
from operant.orbital import (
    ActionRepeatPolicy,
    ActionRepeatState,
    BySide,
    CompositeActionPolicy,
    HeuristicWithFallbackPolicy,
    JitteredPolicy,
    LeadInterceptPursuer,
    OrbitalGymEnv,
    PhasedBandit,
    SingleAgentView,
    UniformRandomDiscretePolicy,
    ZeroControl,
    make_pursuit_evasion,
    rollout,
)

ENV = OrbitalGymEnv(make_pursuit_evasion(n_guards=2, n_bandits=2, max_horizon_s=70))
SEAT = 2, ENV.guard_command_cls
GRID = [[0.1, 0, 0], [0, 0.2, 0], [0, 0, 0.3], [-0.1, 0, 0]]
DRAWING, NOISE = UniformRandomDiscretePolicy(GRID), JitteredPolicy(ZeroControl(), 1.0)
GLIDE = {"max_dv_mps": 0.3, "dt": 10, "n_opponents": 2, "mean_motion": ENV.mean_motion, "state_dim": 6}
PHASED = PhasedBandit(**GLIDE, t_coast_s=10, standoff_m=100, t_hold_s=30)


def constant(value):
    return lambda state, view, seed, t: (np.full((2, 3), value), state)


class Counting:
    """A plain policy that commands the number of its earlier calls."""

    def init_state(self):
        return 0

    def __call__(self, calls, view, seed, t):
        return np.full((2, 3), 0.01 * calls), calls + 1


def test_each_vehicle_draws_its_own_row_evenly():
    dv = UniformRandomDiscretePolicy(GRID, *SEAT)(None, None, range(8000), 0.0)[0].dv
    matches = (dv[:, :, None] == GRID).all(axis=-1)
    assert (matches.sum(axis=-1) == 1).all()
    pairs = np.bincount(matches.argmax(axis=-1) @ [4, 1], minlength=16)
    assert np.abs(pairs - 500).max() < 5 * 500**0.5


def test_rows_are_cut_or_padded_to_the_command():
    planar = OrbitalGymEnv(make_pursuit_evasion(**under("hcw_rt"))).guard_command_cls
    assert UniformRandomDiscretePolicy([[1, 2, 3]], 1, planar)(None, None, 0, 0)[0].dv.tolist() == [[1, 2]]
    assert UniformRandomDiscretePolicy([[1, 2]], *SEAT)(None, None, 0, 0)[0].dv.tolist() == [[1, 2, 0]] * 2


def test_a_sum_is_not_clipped_and_passes_its_state_on():
    command, state = CompositeActionPolicy(constant(3.0), constant(4.0), *SEAT)("mine", None, 0, 0.0)
    assert (command.dv == 7).all() and state == "mine"


def test_nested_policies_have_independent_noise():
    twice = JitteredPolicy(NOISE, 1.0)
    policy = CompositeActionPolicy(CompositeActionPolicy(twice, NOISE), CompositeActionPolicy(NOISE, twice), *SEAT)
    assert policy(None, None, range(10_000), 0.0)[0].dv.var() == pytest.approx(6, rel=0.03)  # a shared seed adds 2


def test_the_confidence_chooses_world_by_world():
    policy = HeuristicWithFallbackPolicy(constant(1.0), constant(2.0), 0.25, *SEAT)
    confidence = np.array([0.0, 0.25, 0.9, 0.2499])
    command, returned = policy(confidence, np.zeros((4, 48)), range(4), 0.0)
    assert command.dv[:, 0, 0].tolist() == [2, 1, 1, 2] and returned is confidence
    assert [policy(each, None, 0, 0.0)[0].dv[0, 0] for each in confidence] == [2, 1, 1, 2]
    traj = rollout(ENV, BySide(policy, policy), BySide(lambda config, state, seed: 0.1, None), 0, 3)
    assert (traj.sides.guard.action.dv == 2).all() and (traj.sides.bandit.action.dv == 1).all()
    assert traj.sides.guard.policy_state.tolist() == [0.1] * 3


def test_an_opponents_confidence_is_a_field():
    envs = operant.make(ENV.config, 2, bandit_policy=HeuristicWithFallbackPolicy(constant(0.1), constant(-0.1)))
    envs.reset(seed=[0, 0])
    envs.engine.set_field("bandit_policy_state", [1.0, 0.0])
    envs.step(np.zeros((2, 6)))
    normal_speeds = envs.engine.field("bandit_rtn")[:, 0, 5]
    assert normal_speeds[0] - normal_speeds[1] == pytest.approx(0.2, rel=1e-3)


def test_a_repeat_asks_only_when_due():
    policy = ActionRepeatPolicy(Counting(), 3, *SEAT)
    state, seen = policy.init_state(), []
    assert state == ActionRepeatState(np.zeros((2, 3)), 0, 0)
    for _ in range(7):
        command, state = policy(state, None, 0, 0.0)
        seen.append(command.dv[0, 0])
        command.dv[...] = 9  # the caller's to change
    assert seen == [0, 0, 0, 0.01, 0.01, 0.01, 0.02] and (state.step, state.inner_state) == (7, 3)
    assert policy.init_state(inner_init_state=5).inner_state == 5


def test_worlds_of_a_batch_may_be_out_of_step():
    policy = ActionRepeatPolicy(Counting(), 2, *SEAT)
    state = ActionRepeatState(np.ones((3, 2, 3)), np.array([4, 5, 6]), np.array([10, 20, 30]))
    command, after = policy(state, None, range(3), np.zeros(3))
    assert command.dv[:, 0, 0].tolist() == [0.1, 1, 0.3] and after.inner_state.tolist() == [11, 20, 31]
    assert policy(policy.init_state(), None, range(3), 0.0)[1].step.tolist() == [1, 1, 1]


@pytest.mark.parametrize("guards", [2, 3])
def test_init_state_serves_as_an_initializer(guards):
    env, policy = OrbitalGymEnv(replace(ENV.config, n_guards=guards)), ActionRepeatPolicy(PHASED, 2)
    players = BySide(policy, ZeroControl())
    assert rollout(env, players, BySide(policy.init_state, None), 1, 5) == rollout(env, players, None, 1, 5)


@pytest.mark.parametrize("view", [np.zeros(0), np.zeros(()), np.zeros((2, 4, 6)), {"range": 3}])
def test_a_view_that_no_scripted_policy_reads_may_be_anything(view):
    policy = ActionRepeatPolicy(CompositeActionPolicy(DRAWING, constant(1)), 2, *SEAT)
    assert policy(None, view, 3, 0.0) == policy(None, None, 3, 0.0)
    with pytest.raises(ValueError, match="agent_view"):
        CompositeActionPolicy(DRAWING, LeadInterceptPursuer(), *SEAT)(None, view, 3, 0.0)


POLICIES = {
    "grid": DRAWING,
    "jittered grid": JitteredPolicy(DRAWING),
    "sum": CompositeActionPolicy(LeadInterceptPursuer(), DRAWING),
    "fallback": HeuristicWithFallbackPolicy(NOISE, DRAWING, threshold=2),
    "repeat": ActionRepeatPolicy(JitteredPolicy(PHASED), 3),
    "nest": JitteredPolicy(ActionRepeatPolicy(ActionRepeatPolicy(Counting(), 2), 2)),
}


@pytest.mark.slow
@pytest.mark.parametrize("policy", POLICIES.values(), ids=POLICIES)
def test_every_interface_plays_the_same_episode(policy):
    seeds, config = [4, 9], replace(ENV.config, bandit_policy=policy)
    batch = rollout(ENV, BySide(ZeroControl(), policy), None, seeds, 7)
    assert_identical(row(batch, 1), rollout(ENV, BySide(ZeroControl(), policy), None, 9, 7))
    assert batch.applied_dv.bandit.any()

    view, envs = SingleAgentView(OrbitalGymEnv(config)), operant.make(config, 2)
    state, _, memory = view.reset(9)
    envs.reset(seed=seeds)
    for step in range(7):
        state, *_, memory, _ = view.step(9, state, np.zeros((2, 3)), memory)
        envs.step_no_reset(np.zeros((2, 6)))
        if step == 3:
            snapshot, envs = envs.engine.get_state(), pickle.loads(pickle.dumps(envs))
    assert_array_equal(state.bandits.rtn, batch.final_state.bandits.rtn[1])
    assert_array_equal(envs.engine.field("bandit_rtn"), batch.final_state.bandits.rtn)
    envs.engine.set_state(snapshot)
    for _ in range(3):
        envs.step_no_reset(np.zeros((2, 6)))
    assert_array_equal(envs.engine.field("bandit_rtn"), batch.final_state.bandits.rtn)


def test_policies_compare_by_value_and_keep_no_reference_to_a_grid():
    grid = np.array(GRID)
    policy = UniformRandomDiscretePolicy(grid)
    grid[0] = 5
    assert policy == DRAWING == copy.deepcopy(DRAWING) and hash(policy) == hash(DRAWING)


@pytest.mark.parametrize("stateful", [PHASED, JitteredPolicy(PHASED), Counting(), ActionRepeatPolicy(DRAWING, 2)])
@pytest.mark.parametrize("kind", [CompositeActionPolicy, HeuristicWithFallbackPolicy])
def test_sum_and_fallback_refuse_a_policy_with_a_state(kind, stateful):
    for pair in (stateful, NOISE), (NOISE, stateful):
        with pytest.raises(ValueError, match="must be a policy without a state"):
            kind(*pair)


def test_bad_input_is_named():
    def remembering(state, view, seed, t):
        return np.zeros((2, 3)), 1

    repeat, fallback = ActionRepeatPolicy(DRAWING, 2, *SEAT), HeuristicWithFallbackPolicy(NOISE, NOISE, 0.5, *SEAT)
    calls = {
        r"action_grid must have a row .* shape \(3,\)": lambda: UniformRandomDiscretePolicy([1, 2, 3]),
        r"action_grid must have a row .* shape \(0, 3\)": lambda: UniformRandomDiscretePolicy(np.zeros((0, 3))),
        r"action_grid\[0, 1\] is nan": lambda: UniformRandomDiscretePolicy([[0, np.nan]]),
        "repeat is 0": lambda: ActionRepeatPolicy(DRAWING, 0),
        "repeat is 1.5": lambda: ActionRepeatPolicy(DRAWING, 1.5),
        "threshold is nan": lambda: HeuristicWithFallbackPolicy(NOISE, NOISE, np.nan),
        "offset must be callable": lambda: CompositeActionPolicy(NOISE, 3),
        "needs n_vehicles": lambda: CompositeActionPolicy(NOISE, NOISE)(None, None, 0, 0),
        "offset must be a policy without a state, but returned 1": lambda: CompositeActionPolicy(
            NOISE, remembering, *SEAT
        )(None, None, 0, 0),
        "policy_state of HeuristicWithFallbackPolicy is nan": lambda: fallback(np.nan, None, 0, 0),
        r"must have shape \(\), but has \(2,\)": lambda: fallback([0, 1], None, 0, 0),
        "must be ActionRepeatState": lambda: repeat(0, None, 0, 0),
        "policy_state.step is -1": lambda: repeat(repeat.init_state().replace(step=-1), None, 0, 0),
        "commands in RTN": lambda: operant.make(
            make_pursuit_evasion(**under("j2_eci"), bandit_policy=ActionRepeatPolicy(LeadInterceptPursuer(), 2))
        ),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()
