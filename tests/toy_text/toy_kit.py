"""What the tests of the toy text tasks share. Gymnasium is only ever run, and handed its draws."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import operant

SIGNIFICANCE = 1e-4
OWN_MAP = ["SFFHG", "FHSFF", "GFFHS"]

GRID_CASES = [
    ("FrozenLake-v1", {}),
    ("FrozenLake8x8-v1", {}),
    ("FrozenLake-v1", {"is_slippery": False}),
    ("FrozenLake-v1", {"map_name": "8x8", "success_rate": 0.75}),
    ("FrozenLake-v1", {"success_rate": 0.0}),
    ("FrozenLake-v1", {"success_rate": 1.0}),
    ("FrozenLake-v1", {"desc": OWN_MAP, "success_rate": 0.6, "reward_schedule": (10, -2.5, -0.125)}),
    ("CliffWalking-v1", {}),
    ("CliffWalkingSlippery-v1", {}),
    ("Taxi-v4", {}),
    ("Taxi-v4", {"is_rainy": True}),
    ("Taxi-v4", {"is_rainy": True, "rainy_probability": 0.35}),
    ("Taxi-v4", {"is_rainy": True, "rainy_probability": 0.0}),
]
RANDOM_LAKE = "FrozenLake-v1", {"map_name": None, "reward_schedule": (5, -3, -0.5)}
FICKLE_TAXI = "Taxi-v4", {"is_rainy": True, "fickle_passenger": True, "fickle_probability": 0.6}


def for_each(cases):
    labels = ["-".join([env_id, *(f"{key}={value}" for key, value in given.items())]) for env_id, given in cases]
    return pytest.mark.parametrize(("env_id", "arguments"), cases, ids=labels)


def ours(env_id, **arguments):
    return gym.make(f"operant/{env_id}", **arguments)


def theirs(env_id, **arguments):
    if tuple(map(int, gym.__version__.split(".")[:2])) < (1, 4):
        pytest.skip("the reference is Gymnasium 1.4")
    env = gym.make(env_id, disable_env_checker=True, **arguments)
    assert type(env.unwrapped).__module__.startswith("gymnasium.")
    return env


def started(env_id, num_envs, seed=0, **arguments):
    """A batch that has been reset, and in which an ended world waits a step, so that its last state can be read."""
    envs = operant.make(env_id, num_envs, seed=seed, autoreset_mode=gym.vector.AutoresetMode.NEXT_STEP, **arguments)
    envs.reset()
    return envs


def through_a_pickle(env):
    return pickle.loads(pickle.dumps(env))


def assert_same(actual, expected):
    """The results of a reset or a step are equal, and the observation and flags are of the same Python types."""
    (observation, *rest, info), (their_observation, *their_rest, their_info) = actual, expected
    assert (observation, rest) == (their_observation, their_rest)
    assert type(observation) is type(their_observation)
    if isinstance(observation, tuple):
        assert list(map(type, observation)) == list(map(type, their_observation))
    assert all(type(flag) is bool for flag in rest[1:])
    assert info.keys() == their_info.keys()
    assert info.get("prob") == their_info.get("prob")
    if "action_mask" in info:
        assert info["action_mask"].tolist() == their_info["action_mask"].tolist()
        assert info["action_mask"].dtype == their_info["action_mask"].dtype


def assert_follows(counts, probabilities):
    """Counts fit their probabilities. Each row, if there are several, is a sample of its own."""
    counts, probabilities = np.atleast_2d(counts), np.atleast_2d(probabilities)
    possible = probabilities > 0
    assert not counts[~possible].any()
    expected = (probabilities * counts.sum(axis=1, keepdims=True))[possible]
    assert expected.min() >= 5
    if freedom := possible.sum() - len(counts):
        assert stats.chi2.sf(((counts[possible] - expected) ** 2 / expected).sum(), freedom) > SIGNIFICANCE


def assert_alike(sample, other):
    """Two samples, of values or of rows, come from one distribution."""
    _, kinds = np.unique(np.concatenate([sample, other]), axis=0, return_inverse=True)
    parts = np.split(kinds.ravel(), [len(sample)])
    counts = np.array([np.bincount(part, minlength=kinds.max() + 1) for part in parts])
    rare = counts.sum(axis=0) * counts.sum(axis=1).min() / counts.sum() < 5
    if rare.any():
        counts = np.column_stack([counts[:, ~rare], counts[:, rare].sum(axis=1)])
    assert stats.chi2_contingency(counts).pvalue > SIGNIFICANCE


def solve(P, discount):
    """The optimal values and policy, by value iteration."""
    width = max(len(entries) for actions in P.values() for entries in actions.values())
    table = np.zeros((len(P), len(P[0]), width, 4))
    for state, actions in P.items():
        for action, entries in actions.items():
            table[state, action, : len(entries)] = entries
    probability, next_state, reward, terminated = np.moveaxis(table, -1, 0)
    next_state, values = next_state.astype(int), np.zeros(len(P))
    while True:
        q = (probability * (reward + discount * (1 - terminated) * values[next_state])).sum(axis=2)
        if np.abs(q.max(axis=1) - values).max() < 1e-10:
            return values, q.argmax(axis=1)
        values = q.max(axis=1)
