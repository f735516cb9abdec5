"""The state of a Python opponent: its dtypes, and its place in undo, copies and snapshots."""

import copy
import pickle
import threading

import numpy as np
import pytest

import operant
from operant.orbital import BySide, OrbitalGymEnv, SingleAgentView, make_pursuit_evasion
from operant.orbital.policies import ZeroControl
from operant.orbital.rollout import rollout

from support import assert_same

IDLE = np.zeros((2, 3))
DUPLICATES = pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])


def started(policy, **arguments):
    envs = operant.make(make_pursuit_evasion(bandit_policy=policy, **arguments), 2, seed=[0, 1])
    envs.reset()
    return envs


class Keeper:
    """Returns ``change(state)``, and notes each state that it is given."""

    def __init__(self, first, change=lambda state: state):
        self.parts, self.given = [first, change], []

    def init_state(self):
        return self.parts[0]

    def __call__(self, state, view, seed, t):
        self.given.append(state)
        return np.zeros((1, 3)), self.parts[1](state)


@operant.batched
class BatchedKeeper(Keeper):
    pass


DTYPES = [bool, np.int8, np.uint16, np.int32, np.uint64, np.float16, np.float32, np.longdouble, np.complex64]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Keeper, BatchedKeeper])
@pytest.mark.parametrize("value", [*(np.ones(2, dtype) for dtype in DTYPES), np.float32(0.1), 3, 0.5, True], ids=repr)
def test_an_opponent_is_given_what_a_rollout_gives_it(value, kind):
    played, recorded = kind({"a": value, "b": (np.int16(4),)}), kind({"a": value, "b": (np.int16(4),)})
    envs = started(played)
    for _ in range(3):
        envs.step(IDLE)
    rollout(OrbitalGymEnv(make_pursuit_evasion()), BySide(ZeroControl(), recorded), None, [0, 1], 3)
    assert_same(played.given, recorded.given)
    assert type(played.given[-1]["a"]) is type(recorded.given[-1]["a"])
    assert played.given[-1]["a"].dtype == np.asarray(value).dtype


def test_each_world_keeps_the_dtype_that_it_was_last_given():
    policy = Keeper(np.zeros(1, np.float32), lambda state: state.astype(np.float64) + 0.1)
    envs = started(policy)
    envs.step(IDLE)
    envs.reset_envs([1])
    envs.engine.set_state(envs.engine.get_state())
    envs.step(IDLE)
    assert_same(policy.given[-2:], [np.array([0.1]), np.zeros(1, np.float32)])


def test_a_state_is_stored_widened_and_set_only_within_its_dtype():
    policy = Keeper(np.int8(1))
    envs = started(policy)
    assert envs.engine.field("bandit_policy_state").dtype == np.int64
    with pytest.raises(operant.ArgumentError, match=r"bandit_policy_state\[1\] must fit the policy's int8"):
        envs.engine.set_field("bandit_policy_state", [5, 300])
    envs.engine.set_field("bandit_policy_state", [5, 1])
    envs.step(IDLE)
    assert_same(policy.given, [np.int8(5), np.int8(1)])


class Notebook:
    def __init__(self):
        self.lines = []


class Diarist:
    """Edits its state in place, and burns harder the more it has written."""

    def __init__(self, style):
        self.style = style

    def init_state(self):
        if self.style == "locked":
            return {"lock": threading.Lock(), "lines": []}
        return Notebook() if self.style == "object" else {"mode": "write", "lines": []}

    def __call__(self, state, view, seed, t):
        lines = state.lines if self.style == "object" else state["lines"]
        lines.append("burn")
        return np.full((1, 3), 0.01 * len(lines)), state


@pytest.mark.parametrize("style", ["plain", "object", "locked"])
def test_a_failed_step_undoes_an_edit_in_place(style):
    errors = []

    def reward(*_):
        if errors:
            raise errors.pop()
        return 0.0

    steady, failing = (started(Diarist(style), reward_fn=reward) for _ in range(2))
    assert_same(steady.step(IDLE), failing.step(IDLE))
    errors.append(KeyError())
    with pytest.raises(KeyError):
        failing.step(IDLE)
    assert_same(steady.step(IDLE), failing.step(IDLE))


@pytest.mark.parametrize("style", ["plain", "object"])
@DUPLICATES
def test_a_copy_goes_on_from_the_state_reached(duplicate, style):
    envs = started(Diarist(style))
    envs.step(IDLE)
    twin = duplicate(envs)
    assert_same([twin.step(IDLE) for _ in range(2)], [envs.step(IDLE) for _ in range(2)])


@DUPLICATES
def test_a_copy_starts_again_from_a_state_that_cannot_be_copied(duplicate):
    envs = started(Diarist("locked"))
    envs.step(IDLE)
    twin = duplicate(envs)
    twin.step(IDLE)
    assert np.allclose(twin.engine.field("bandit_command"), 0.01)


def test_a_snapshot_holds_a_state_of_plain_data():
    envs, other = started(Diarist("plain")), started(Diarist("plain"))
    envs.step(IDLE)
    other.engine.set_state(envs.engine.get_state())
    assert_same(other.step(IDLE), envs.step(IDLE))


def test_a_rollout_records_each_state_of_a_policy_that_edits_it():
    players = BySide(ZeroControl(), Diarist("object"))
    traj = rollout(OrbitalGymEnv(make_pursuit_evasion(max_horizon_s=30)), players, None, 0, 5)
    assert [len(state.lines) for state in traj.sides.bandit.policy_state] == [0, 1, 2, 3, 3]


def test_a_view_leaves_the_callers_policy_state_alone():
    view = SingleAgentView(OrbitalGymEnv(make_pursuit_evasion(bandit_policy=Diarist("plain"))))
    state, _, memory = view.reset(0)
    memory["self"] = memory
    assert view.step(0, state, np.zeros((1, 3)), memory)[4]["lines"] == ["burn"]
    assert memory["lines"] == []


def test_a_sentinel_in_a_state_stays_itself():
    waiting = object()
    policy = Keeper({"mode": waiting})
    envs = started(policy)
    envs.step(IDLE), envs.step(IDLE)
    assert [state["mode"] for state in policy.given] == [waiting] * 4
