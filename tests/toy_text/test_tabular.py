"""The three grid tasks, against Gymnasium and against their own P."""

import copy
import operator
import pickle
from collections import Counter

import numpy as np
import pytest
from toy_text.toy_kit import (
    FICKLE_TAXI,
    GRID_CASES,
    RANDOM_LAKE,
    assert_alike,
    assert_follows,
    assert_same,
    for_each,
    ours,
    solve,
    started,
    theirs,
)

import operant
from operant.toy_text._model import thresholds


def reference_for(env, env_id, arguments):
    if arguments.get("map_name", "") is None:
        arguments = arguments | {"desc": env.unwrapped.desc}
    return theirs(env_id, **arguments)


class HandedDraws:
    """Stands in for Gymnasium's generator, and makes the choices that our environment made."""

    def __init__(self):
        self.uniforms, self.destination, self.choices = [], None, 0

    def pick(self, probabilities, index):
        assert probabilities[index] > 0
        self.uniforms = [sum(probabilities[:index]) + probabilities[index] / 2]

    def random(self):
        return self.uniforms.pop(0)

    def choice(self, options):
        assert self.destination in options
        self.choices += 1
        return self.destination


def step_beside(reference, draws, action, result):
    """Step Gymnasium along the entry of its own P that fits our result, and compare."""
    state, reward, _, _, info = result
    inner = reference.unwrapped
    entries = inner.P[inner.s][action]
    blur = 4 if getattr(inner, "fickle_step", False) else 1  # the destination may have changed
    wanted = info["prob"], state // blur, reward
    fitting = [k for k, (p, following, r, _) in enumerate(entries) if (p, following // blur, r) == wanted]
    assert fitting, f"action {action} in state {inner.s} gave {result}, but the entries are {entries}"
    draws.pick([entry[0] for entry in entries], fitting[0])
    draws.destination = state % 4
    assert_same(result, reference.step(action))


@pytest.mark.slow
@for_each([*GRID_CASES, RANDOM_LAKE, FICKLE_TAXI])
def test_the_model_equals_gymnasiums(env_id, arguments):
    for env in ours(env_id, **arguments), operant.make(env_id, 3, **arguments):
        inner, reference = env.unwrapped, reference_for(env, env_id, arguments).unwrapped
        assert inner.P == reference.P
        assert [(s, list(row)) for s, row in inner.P.items()] == [(s, list(row)) for s, row in reference.P.items()]
        types = {tuple(map(type, entry)) for row in inner.P.values() for entries in row.values() for entry in entries}
        assert types <= {(float, int, int, bool), (float, int, float, bool)}
        assert inner.initial_state_distrib.dtype == np.float64
        assert inner.initial_state_distrib.tolist() == reference.initial_state_distrib.tolist()


@pytest.mark.slow
@for_each([*GRID_CASES, RANDOM_LAKE])
def test_every_action_in_every_state_does_as_in_gymnasium(env_id, arguments):
    env = ours(env_id, **arguments)
    reference, draws = reference_for(env, env_id, arguments), HandedDraws()
    env.reset(seed=0)
    reference.reset(seed=0)
    reference = reference.unwrapped
    reference.np_random = draws
    states, actions = range(env.observation_space.n), range(env.action_space.n)
    for state in states:
        for action in actions:
            env.reset()
            env.unwrapped.engine.set_field("state", state)
            reference.s = state
            step_beside(reference, draws, action, env.step(action))


LIMITS = "truncated", "truncated and terminated"
TAXI_EVENTS = "delivery", "failed pick-up", "failed drop-off", "drop-off elsewhere"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "arguments", "events"),
    [
        ("FrozenLake-v1", {}, ["hole", "goal"]),
        ("FrozenLake8x8-v1", {"success_rate": 0.8}, ["hole", "goal"]),
        ("FrozenLake-v1", {"is_slippery": False, "max_episode_steps": 7}, ["hole", "goal", *LIMITS]),
        ("CliffWalking-v1", {"max_episode_steps": 17}, ["cliff", "goal", *LIMITS]),
        ("CliffWalkingSlippery-v1", {}, ["cliff", "goal"]),
        ("Taxi-v4", {"max_episode_steps": 18}, [*TAXI_EVENTS, *LIMITS]),
        (*FICKLE_TAXI, [*TAXI_EVENTS, "fickle change"]),
        ("Taxi-v4", {"fickle_passenger": True}, [*TAXI_EVENTS, "fickle change"]),
    ],
)
def test_whole_episodes_go_as_in_gymnasium(env_id, arguments, events):
    env, reference, draws = ours(env_id, **arguments), theirs(env_id, **arguments), HandedDraws()
    reference.unwrapped.np_random = draws
    _, policy = solve(reference.unwrapped.P, 0.95)
    rng, seen, ended = np.random.default_rng(0), Counter(), True
    env.reset(seed=0)
    for _ in range(8000):
        if ended:
            state, _ = result = env.reset()
            draws.pick(reference.unwrapped.initial_state_distrib.tolist(), state)
            if arguments.get("fickle_passenger"):
                draws.uniforms.append(0.0 if env.unwrapped.engine.field("fickle_shift")[0] else 0.999)
            assert_same(result, reference.reset())
        action = int(rng.integers(env.action_space.n) if rng.random() < 0.2 else policy[state])
        before = state
        state, reward, terminated, truncated, _ = result = env.step(action)
        step_beside(reference, draws, action, result)
        ended = terminated or truncated
        happened = {
            "hole": terminated and reward == 0,
            "goal": terminated and reward != 0,
            "cliff": reward == -100,
            "delivery": reward == 20,
            "failed pick-up": (action, reward) == (4, -10),
            "failed drop-off": (action, reward) == (5, -10),
            "drop-off elsewhere": (action, reward) == (5, -1),
            "fickle change": state % 4 != before % 4,
            "truncated": truncated and not terminated,
            "truncated and terminated": truncated and terminated,
        }
        seen.update(event for event in events if happened[event])
    print(dict(seen))
    assert all(seen[event] >= 5 for event in events), seen
    assert draws.choices == seen["fickle change"]


@pytest.mark.parametrize(
    ("env_id", "action", "limit"), [("FrozenLake-v1", 3, 100), ("FrozenLake8x8-v1", 3, 200), ("Taxi-v4", 1, 200)]
)
def test_the_time_limit_is_gymnasiums(env_id, action, limit):
    for env in ours(env_id), theirs(env_id):
        env.reset(seed=0)
        assert [env.step(action)[2:4] for _ in range(limit)] == [(False, False)] * (limit - 1) + [(False, True)]


@pytest.mark.slow
@for_each([*GRID_CASES, RANDOM_LAKE])
def test_steps_are_distributed_as_p_says(env_id, arguments):
    """A random map differs from run to run, so on one the test asks only that the right outcomes occur."""
    probe = ours(env_id, **arguments)
    num_states, num_actions = probe.observation_space.n, probe.action_space.n
    pairs = num_states * num_actions
    repeats = 300_000 // pairs
    pair = np.arange(pairs).repeat(repeats)
    envs = started(env_id, len(pair), **arguments)
    envs.engine.set_field("state", pair // num_actions)
    state, reward, terminated, _, info = envs.step(pair % num_actions)
    assert info["prob"].dtype == np.float64
    results = np.column_stack([info["prob"], state, reward, terminated]).reshape(pairs, repeats, 4)

    counts, probabilities = np.zeros((2, pairs, 3))
    for row in range(pairs):
        merged = Counter()
        for entry in envs.unwrapped.P[row // num_actions][row % num_actions]:
            merged[entry] += entry[0]
        for column, (entry, probability) in enumerate(merged.items()):
            counts[row, column], probabilities[row, column] = (results[row] == entry).all(axis=1).sum(), probability
    assert (counts.sum(axis=1) == repeats).all()
    if (env_id, arguments) == RANDOM_LAKE:
        assert ((counts > 0) == (probabilities > 0)).all()
        return
    assert_follows(counts, probabilities)
    for kind in np.unique(probabilities, axis=0):  # pooled, so that a slight bias shows too
        assert_follows(counts[(probabilities == kind).all(axis=1)].sum(axis=0), kind)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "arguments", "state", "action"),
    [
        ("FrozenLake-v1", {}, 6, 1),
        ("FrozenLake-v1", {"success_rate": 0.7}, 14, 2),
        ("CliffWalkingSlippery-v1", {}, 26, 1),
        ("Taxi-v4", {"is_rainy": True}, 241, 0),
        (*FICKLE_TAXI, 257, 2),
        ("Taxi-v4", {"fickle_passenger": True}, 258, 1),
    ],
)
def test_steps_are_distributed_as_gymnasiums(env_id, arguments, state, action):
    envs = started(env_id, 50_000, **arguments)
    envs.engine.set_field("state", state)
    reference, sample = theirs(env_id, **arguments).unwrapped, []
    reference.reset(seed=0)
    for _ in range(5000):
        reference.reset()
        reference.s = state
        sample.append(reference.step(action)[0])
    assert len(set(sample)) >= 3
    assert_alike(envs.step(np.full(envs.num_envs, action))[0], sample)


@pytest.mark.slow
@for_each([GRID_CASES[0], GRID_CASES[6], ("CliffWalking-v1", {}), ("Taxi-v4", {}), FICKLE_TAXI])
def test_starts_are_distributed_as_gymnasiums(env_id, arguments):
    envs = operant.make(env_id, 200_000, seed=0, **arguments)
    states, info = envs.reset()
    assert (info["prob"] == 1).all()
    probabilities = envs.unwrapped.initial_state_distrib
    assert_follows(np.bincount(states, minlength=len(probabilities)), probabilities)
    reference = theirs(env_id, **arguments)
    reference.reset(seed=0)
    assert_alike(states[:30_000], [reference.reset()[0] for _ in range(6000)])


@pytest.mark.slow
@for_each([*GRID_CASES[:4], *GRID_CASES[6:11]])
def test_the_optimal_policy_earns_its_value(env_id, arguments):
    discount = 0.97
    envs = operant.make(env_id, 10_000, seed=0, max_episode_steps=-1, **arguments)
    values, policy = solve(envs.unwrapped.P, discount)
    states, _ = envs.reset()
    returns, weights = np.zeros(envs.num_envs), np.ones(envs.num_envs)
    while weights.max() > 1e-7:
        states, rewards, terminated, _, _ = envs.step(policy[states])
        returns += weights * rewards
        weights *= discount * ~terminated
    value = envs.unwrapped.initial_state_distrib @ values
    error = returns.std() / np.sqrt(envs.num_envs)
    assert abs(returns.mean() - value) <= 4 * error + 1e-6
    assert error < 0.01 * np.ptp(values)  # or the test would show little


@for_each([GRID_CASES[2], GRID_CASES[5], ("CliffWalking-v1", {})])
def test_nothing_is_drawn_where_nothing_is_random(env_id, arguments):
    envs = operant.make(env_id, 64, seed=0, **arguments)
    envs.reset()
    streams = envs.engine.get_state()["engine/stream"]
    for actions in np.random.default_rng(0).integers(4, size=(50, 64)):
        envs.step(actions)
    assert (envs.engine.get_state()["engine/stream"] == streams).all()


def test_thresholds_are_exact():
    whole = 2**53
    assert thresholds([0.5, 0, 0.5]) == [whole // 2, whole // 2, whole]
    assert thresholds([0, 0.3, 0]) == [0, whole, whole]
    assert thresholds([1 / 3, 1 / 3, 1 / 3]) == [whole // 3, 2 * whole // 3, whole]


DICT_EDITS = [
    lambda d: operator.setitem(d, 0, None),
    lambda d: operator.delitem(d, 0),
    lambda d: operator.ior(d, {0: None}),
    lambda d: d.clear(),
    lambda d: d.pop(0),
    lambda d: d.popitem(),
    lambda d: d.setdefault(-1),
    lambda d: d.update({0: None}),
]
LIST_EDITS = [
    lambda entries: operator.setitem(entries, 0, None),
    lambda entries: operator.delitem(entries, slice(None)),
    lambda entries: operator.iadd(entries, [None]),
    lambda entries: operator.imul(entries, 2),
    lambda entries: entries.append(None),
    lambda entries: entries.clear(),
    lambda entries: entries.extend([None]),
    lambda entries: entries.insert(0, None),
    lambda entries: entries.pop(),
    lambda entries: entries.remove(entries[0]),
    lambda entries: entries.reverse(),
    lambda entries: entries.sort(),
]


def test_the_model_cannot_be_edited():
    env = ours("FrozenLake-v1").unwrapped
    for part, edits in (env.P, DICT_EDITS), (env.P[0], DICT_EDITS), (env.P[0][0], LIST_EDITS):
        for edit in edits:
            with pytest.raises(TypeError, match="P is read-only.*deepcopy"):
                edit(part)
    assert env.P is env.P
    assert env.P == ours("FrozenLake-v1").unwrapped.P
    with pytest.raises(AttributeError):
        env.P = {}
    for array in env.initial_state_distrib, env.desc:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = array[1]
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True


def test_copies_of_p_are_plain():
    P = ours("FrozenLake-v1").unwrapped.P
    for part, kind in (P, dict), (P[0], dict), (P[0][0], list):
        for shallow in copy.copy(part), part.copy():
            assert type(shallow) is kind and shallow == part
    for deep in copy.deepcopy(P), pickle.loads(pickle.dumps(P)), pickle.loads(pickle.dumps(P, protocol=0)):
        assert (type(deep), type(deep[3]), type(deep[3][1])) == (dict, dict, list)
        assert deep == P
        deep[3][1].clear()
        assert deep != P
    assert b"operant" not in pickle.dumps(P)
